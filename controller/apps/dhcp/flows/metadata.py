"""A guest's metadata requests. The server knows a guest by its address, so only its owner may use one."""

from collections.abc import Iterator

from controller.apps.dhcp.flows import tables as own
from controller.apps.dhcp.flows.tables import MetadataReason
from controller.model.derived import LivePort, MetadataOnly
from controller.model.network import Network
from controller.model.port import Port, is_interface
from controller.model.shim import NamespaceState, ShimSettings
from controller.pipeline import tables as t
from controller.pipeline.actions import Drop, Resubmit, assign
from controller.pipeline.audience import EVERY_NODE, Parcel, hosts_of, node
from controller.pipeline.flow import Flow, Match
from controller.pipeline.indexes import SUBNETS_BY_NETWORK
from controller.pipeline.program import Index, View, app, rule
from controller.pipeline.shims import GUEST_SERVERS, SERVED, has_live_shim, shim_settings
from controller.pipeline.table import Priority
from controller.pipeline.values import IPV4

_DEVICES = Index(
    Port,
    lambda port: [port.network_id] if port.device_id and (is_interface(port) or not port.trusted) else [],
    lambda port: "router" if port.trusted else "instance",
)


@rule(MetadataOnly, Network)
def need_metadata(view: View, network_id: str) -> MetadataOnly | None:
    """The servers' placement watches this, and so need not look at every instance's port."""
    subnets = view.all(SUBNETS_BY_NETWORK, network_id)
    if any(each.enable_dhcp for each in subnets) or all(each.ip_version == 6 for each in subnets):
        return None
    return MetadataOnly(id=network_id) if view.find(_DEVICES, network_id) == ["instance", "router"] else None


@app(ShimSettings)
def refuse_requests(view: View, settings: ShimSettings) -> Iterator[Parcel]:
    """On every network, or a router could carry a forged request to a server on another."""
    match = Match(eth_type=IPV4, ipv4_dst=settings.metadata_address, from_uplink=False)
    yield EVERY_NODE.gets(Flow(t.METADATA, match, Drop(MetadataReason.NO_METADATA)))


@app(LivePort)
def pass_own_requests(view: View, live: LivePort) -> Iterator[Parcel]:
    if not view.find(SERVED, live.network_id):
        return
    server = shim_settings(view).metadata_address
    for address in view.need(Port, live.id).ipv4_addresses:
        match = Match(source=live.key, eth_type=IPV4, ipv4_src=address, ipv4_dst=server)
        flow = Flow(t.METADATA, match, Resubmit(own.METADATA_SERVER), priority=Priority.EXCEPTION)
        yield node(live.node_id).gets(flow)


@app(Network)
def choose_server(view: View, network: Network) -> Iterator[Parcel]:
    """A request that is not sent to a working server, but to a router say, is turned to one."""
    servers = [each for each in view.all(GUEST_SERVERS, network.id) if "metadata" in each.daemons]
    working = [
        each
        for each in servers
        if has_live_shim(view, each.node_id)
        and not ((state := view.get(NamespaceState, each.id)) and state.problem)
    ]
    hosts, onward = hosts_of(network.id), Resubmit(t.SWITCH)
    for server in working:
        match = Match(network=network.key, eth_dst=server.mac)
        yield hosts.gets(Flow(own.METADATA_SERVER, match, onward, priority=Priority.EXCEPTION))
    # What a dead shim started may well still run.
    for server in (working or servers)[:1]:
        match = Match(network=network.key)
        yield hosts.gets(Flow(own.METADATA_SERVER, match, assign(eth_dst=server.mac), onward))
