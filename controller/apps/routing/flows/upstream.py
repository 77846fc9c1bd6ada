"""Each gateway node counts the answers to its own probes of an external network's upstream routers."""

from collections.abc import Iterator

from controller.apps.routing.flows.ports import node_mac
from controller.model.gateway import UpstreamWatch
from controller.model.network import PROVIDER_TYPES, Network
from controller.model.node import reaches
from controller.model.router_port import Role, RouterPort
from controller.pipeline import tables as t
from controller.pipeline.actions import Resubmit
from controller.pipeline.audience import Parcel, node, nodes_on
from controller.pipeline.flow import Flow, Match
from controller.pipeline.indexes import GATEWAY_NODES, PORTS_WITH_ADDRESS
from controller.pipeline.program import Index, View, app, rule
from controller.pipeline.table import Bridge, Priority, declare
from controller.pipeline.values import ARP, ARP_REPLY, ICMPV6, IPV6, NEIGHBOUR_ADVERTISEMENT

ANSWERS = declare(
    Bridge.INTEGRATION,
    62,
    "upstream_answers",
    "Count an upstream router's answers to this gateway node's probes",
    matches="network",
)


def _upstream_index(version: int) -> Index[RouterPort]:
    def upstream(port: RouterPort) -> str:
        return ((address := port.address(version)) and address.upstream) or ""

    return Index(RouterPort, lambda port: [port.network_id] if port.role is Role.GATEWAY else [], upstream)


_UPSTREAMS = _upstream_index(4), _upstream_index(6)


@rule(UpstreamWatch, Network)
def watch_upstream(view: View, network_id: str) -> UpstreamWatch | None:
    """An upstream router that is one of the cloud's own ports says nothing of the wire."""
    network = view.need(Network, network_id)
    if not network.external or network.network_type not in PROVIDER_TYPES:
        return None
    addresses = tuple(
        address
        for index in _UPSTREAMS
        for address in filter(None, view.find(index, network_id))
        if not any(port.network_id == network_id for port in view.all(PORTS_WITH_ADDRESS, address))
    )
    if not addresses:
        return None
    nodes = tuple(each.id for each in view.all(GATEWAY_NODES, None) if reaches(each, network))
    return UpstreamWatch(id=network_id, addresses=addresses, node_ids=nodes)


def counting_flow(network: Network) -> Flow:
    return Flow(ANSWERS, Match(network=network.key))


@app(UpstreamWatch)
def count_answers(view: View, watch: UpstreamWatch) -> Iterator[Parcel]:
    network = view.need(Network, watch.id)
    kinds: tuple[dict[str, int], ...] = (
        {"eth_type": ARP, "arp_op": ARP_REPLY},
        {"eth_type": IPV6, "ip_proto": ICMPV6, "icmpv6_type": NEIGHBOUR_ADVERTISEMENT},
    )
    for node_id in watch.node_ids:
        here = node(node_id)
        yield here.gets(nodes_on(network.id), counting_flow(network))
        for kind in kinds:
            answer = Match(network=network.key, from_uplink=True, eth_dst=node_mac(node_id), **kind)
            yield here.gets(Flow(t.ARP_RESPONDER, answer, Resubmit(ANSWERS), priority=Priority.VETO))
