"""Unicast that needs no rule: DHCP with the network's servers, and neighbour discovery on its subnets."""

from collections.abc import Iterator

from controller.apps.security.flows import tables as own
from controller.model.network import Network
from controller.model.port import DHCP_OWNER, Port
from controller.model.subnet import Subnet
from controller.pipeline import tables as t
from controller.pipeline.actions import Drop, OutputTo, Resubmit
from controller.pipeline.audience import Parcel, hosts_of, nodes_on
from controller.pipeline.drops import Reason
from controller.pipeline.fields import OUTLET
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import Index, View, app
from controller.pipeline.table import Priority
from controller.pipeline.traffic import DHCP_REPLY, DHCP_REQUEST, NEIGHBOUR_DISCOVERY, Kind

_DHCP_PORTS = Index(
    Port,
    lambda port: [fixed.subnet_id for fixed in port.fixed_ips] if port.device_owner == DHCP_OWNER else [],
)


@app(Subnet)
def exempt_unicast(view: View, subnet: Subnet) -> Iterator[Parcel]:
    network = view.need(Network, subnet.network_id)

    def out(kind: Kind, **to: str) -> Flow:
        match = Match(network=network.key, **kind, **to)
        return Flow(own.EGRESS, match, Resubmit(t.FIND_SOURCE), priority=Priority.OVERRIDE)

    def offer(source: str) -> Match:
        return Match(network=network.key, ipv4_src=source, **DHCP_REPLY)

    hosts = hosts_of(network.id)
    if subnet.ip_version == 6:
        yield hosts.gets(*(out(kind, ipv6_dst=subnet.cidr) for kind in NEIGHBOUR_DISCOVERY))
        return
    servers = {
        fixed.ip_address: port.mac_address
        for port in view.all(_DHCP_PORTS, subnet.id)
        for fixed in port.fixed_ips
        if fixed.subnet_id == subnet.id
    }
    yield hosts.gets(*(out(DHCP_REQUEST, eth_dst=mac, ipv4_dst=address) for address, mac in servers.items()))
    # Someone else's server, or its relay, may have any address of the subnet.
    for source in servers or [subnet.cidr]:
        yield hosts.gets(Flow(t.INGRESS, offer(source), OutputTo(OUTLET), priority=Priority.OVERRIDE))
    forged = Flow(t.FORWARD, offer(subnet.cidr), Drop(Reason.NOT_ROUTABLE), priority=Priority.EXCEPTION)
    yield nodes_on(network.id).gets(forged)
