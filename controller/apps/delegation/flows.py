"""Which gateway asks for a subnet's prefix, and how the server's answers reach the controller."""

from collections.abc import Iterator
from dataclasses import dataclass

from controller.model.delegation import PrefixDelegation, PrefixLease
from controller.model.network import Network
from controller.model.node import reaches
from controller.model.placement import Attachment
from controller.model.port import Port, is_interface
from controller.model.record import Record
from controller.model.router import Router
from controller.model.router_port import RouterPort
from controller.model.subnet import Subnet
from controller.pipeline.audience import Parcel, node, nodes_on
from controller.pipeline.flow import Flow, Match
from controller.pipeline.indexes import GATEWAY_NODES
from controller.pipeline.packet_ins import PacketInReason, packet_in
from controller.pipeline.program import Index, View, app, rule
from controller.pipeline.stages import TO_ROUTER, stage
from controller.pipeline.table import Bridge, declare
from controller.pipeline.values import IPV6, UDP

CLIENT_PORT = 546

ANSWERS = declare(
    Bridge.INTEGRATION,
    120,
    "dhcpv6_answers",
    "Hand the controller what a DHCPv6 server tells a gateway that asks for prefixes",
    matches="target",
    sets="packet_in",
    leads_to="to_controller",
    miss=TO_ROUTER.name,
)
# Before any other stage, so that no limit on the gateway's traffic costs it a lease.
_STAGE = stage(ANSWERS, before=TO_ROUTER, order=0)

_INTERFACES_AT = Index(
    Port,
    lambda port: [(ip.subnet_id, ip.ip_address) for ip in port.fixed_ips] if is_interface(port) else [],
)


class Dhcpv6(PacketInReason):
    SERVER_ANSWERED = 40


@dataclass(frozen=True, slots=True, kw_only=True)
class PrefixRequest(Record):
    """Who asks for a subnet's prefix. The id is the delegation's."""

    subnet_id: str
    # The router's gateway, if it has one. A lease lasts only while this stays the same.
    port_id: str = ""
    # Why it cannot ask now.
    obstacle: str = ""


@rule(PrefixRequest, PrefixDelegation)
def request_prefix(view: View, id_: str) -> PrefixRequest:
    """The subnet's own router asks. Another project's, with a port on a shared network, has no say."""
    subnet = view.need(Subnet, view.need(PrefixDelegation, id_).subnet_id)
    interfaces = view.all(_INTERFACES_AT, (subnet.id, subnet.gateway_ip))
    router = view.get(Router, interfaces[0].device_id) if interfaces else None
    port_id = (router and router.gw_port_id) or ""
    obstacle = ""
    if router is None:
        obstacle = "no router has the subnet's gateway address"
    elif not port_id:
        obstacle = "its router has no external gateway"
    elif (gateway := view.get(RouterPort, port_id)) is None:
        obstacle = "its router, or that router's gateway, is disabled"
    elif not gateway.address(6):
        obstacle = "its router's gateway has no IPv6 address"
    elif not view.get(Attachment, port_id):
        obstacle = "no gateway node reaches its router's external network"
    return PrefixRequest(id=id_, subnet_id=subnet.id, port_id=port_id, obstacle=obstacle)


@app(PrefixRequest, about=lambda request: request.subnet_id)
def hear_server(view: View, request: PrefixRequest) -> Iterator[Parcel]:
    gateway = view.need(RouterPort, request.port_id)
    if gateway.link_local:
        answer = Match(
            target=gateway.key, eth_type=IPV6, ipv6_dst=gateway.link_local, ip_proto=UDP, udp_dst=CLIENT_PORT
        )
        yield node(view.need(Attachment, gateway.id).node_id).gets(
            *_STAGE.divert(answer),
            Flow(ANSWERS, Match(target=gateway.key), packet_in(Dhcpv6.SERVER_ANSWERED)),
        )


def sending_nodes(view: View, port_id: str, network: Network) -> list[str]:
    """The gateway's own node. To release the prefix of one that is gone, any that has the link will do."""
    if attachment := view.get(Attachment, port_id):
        return [attachment.node_id]
    return [each.id for each in view.all(GATEWAY_NODES, None) if reaches(each, network)]


@app(PrefixLease, about=lambda lease: lease.subnet_id)
def reach_server(view: View, lease: PrefixLease) -> Iterator[Parcel]:
    network = view.need(Network, lease.network_id)
    for node_id in sending_nodes(view, lease.port_id, network):
        yield node(node_id).gets(nodes_on(network.id))
