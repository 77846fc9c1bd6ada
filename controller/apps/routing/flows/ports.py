"""A router's ports: what they are, who needs them, and how frames enter and leave by them."""

from collections.abc import Iterator

from controller.apps.routing.flows import tables as own
from controller.model.derived import Cloud, LocalVlan
from controller.model.network import PROVIDER_TYPES, TUNNEL_TYPES, Network
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.model.router_port import Role, RouterPort, role_of
from controller.pipeline import tables as t
from controller.pipeline.actions import Copy, DecrementTtl, Drop, Resubmit, assign
from controller.pipeline.audience import EVERY_NODE, Parcel, hosts_of, node, nodes_on, nodes_routing
from controller.pipeline.drops import Reason
from controller.pipeline.fields import ETH_DST, MAC
from controller.pipeline.flow import Flow, Match
from controller.pipeline.indexes import CENTRALISED, PORTS_BY_NETWORK
from controller.pipeline.program import Index, View, app, rule
from controller.pipeline.router_ports import router_port
from controller.pipeline.segments import provider_patch
from controller.pipeline.table import Priority
from controller.pipeline.values import IPV4, IPV6, NO_PORT, NO_SCOPE, NOWHERE, UNKNOWN

ROUTER_PORTS = rule(RouterPort, Port)(router_port)
# A move changes nothing here.
_ATTACHED_INTERFACES = Index(
    Attachment, lambda at: [at.id] if role_of(at.device_owner) is Role.INTERFACE else []
)


def _list_mac(port: RouterPort) -> Flow:
    return Flow(t.FDB, Match(network=port.network_key, mac=port.mac_address), assign(target=port.key))


def _list_addresses(port: RouterPort) -> Iterator[Flow]:
    for address in port.addresses:
        match = Match(network=port.network_key, address=address.ip_address)
        yield Flow(t.NEIGHBOUR, match, assign(mac=port.mac_address))


def _enter(port: RouterPort, **match: bool) -> Flow:
    registers = assign(router=port.router_key, from_outside=port.role is not Role.INTERFACE)
    return Flow(t.DELIVER, Match(target=port.key, **match), registers, Resubmit(t.ROUTER_IN))


def _find_next_hop(port: RouterPort) -> Flow:
    return Flow(
        t.NEXT_HOP,
        Match(exit=port.key),
        assign(network=port.network_key, mac=UNKNOWN),
        Resubmit(t.LEARNED_NEIGHBOUR),
        Resubmit(t.NEIGHBOUR),
        Resubmit(t.NAT_OUT),
    )


def _leave(port: RouterPort, at_its_node: bool) -> Flow:
    return Flow(
        t.ROUTER_OUT,
        Match(exit=port.key),
        assign(eth_src=port.mac_address, borrowed_mac=not at_its_node),
        Resubmit(t.FORWARD),
        priority=Priority.EXCEPTION if at_its_node else Priority.NORMAL,
    )


@app(RouterPort)
def distribute_port(view: View, port: RouterPort) -> Iterator[Parcel]:
    """An interface works on every node that routes. Of a port outside, those nodes know only the address."""
    routing = nodes_routing(port.router_id)
    if port.role is not Role.INTERFACE:
        yield routing.gets(*_list_addresses(port))
        return
    network = view.need(Network, port.network_id)
    yield hosts_of(network.id).gets(routing)
    yield routing.gets(nodes_on(network.id), _find_next_hop(port), _leave(port, at_its_node=False))
    # Elsewhere, a centralised router's MAC is switched to its node like any other.
    if not view.find(CENTRALISED, port.router_id):
        yield routing.gets(_enter(port, from_uplink=False))
    elif attachment := view.get(Attachment, port.id):
        yield node(attachment.node_id).gets(_enter(port, from_uplink=False))
    yield nodes_on(network.id).gets(_list_mac(port), *_list_addresses(port))
    if network.network_type in TUNNEL_TYPES and not view.find(_ATTACHED_INTERFACES, port.id):
        # Listed all the same, or br-tun would learn it anew from each node that routes.
        match = Match(network=network.key, mac=port.mac_address)
        yield nodes_on(network.id).gets(Flow(t.TUNNEL_FDB, match, assign(target=NOWHERE)))


@app(RouterPort)
def attach_port(view: View, port: RouterPort) -> Iterator[Parcel]:
    """Only its own node takes a port's frames from other nodes and the wire, or puts its MAC on the wire."""
    here = node(view.need(Attachment, port.id).node_id)
    yield here.gets(nodes_routing(port.router_id), nodes_on(port.network_id), _leave(port, at_its_node=True))
    if port.role is Role.INTERFACE:
        yield here.gets(_enter(port, from_uplink=True))
    else:
        yield here.gets(_list_mac(port), _enter(port), _find_next_hop(port))


@app(Cloud)
def forward(view: View, cloud: Cloud) -> Iterator[Parcel]:
    """The routed frame starts afresh on its new network, and may be routed again there."""
    afresh = assign(
        arrival_port=NO_PORT,
        from_uplink=False,
        translated=False,
        to_translate=False,
        scope=NO_SCOPE,
        stages=0,
    )
    route = DecrementTtl(), Copy(MAC, ETH_DST), *afresh, Resubmit(t.SWITCH)
    for eth_type in (IPV4, IPV6):
        yield EVERY_NODE.gets(Flow(t.FORWARD, Match(eth_type=eth_type), route))
    yield EVERY_NODE.gets(
        Flow(t.TO_ENDPOINT, Match(target=NOWHERE), Drop(Reason.NO_GATEWAY), priority=Priority.EXCEPTION)
    )


def node_mac(node_id: str) -> str:
    """Locally administered, and as unique as the node's id."""
    return "0e:" + bytes.fromhex(node_id.replace("-", ""))[-5:].hex(":")


@app(LocalVlan, about=lambda local: local.network_id)
def route_onto_wire(view: View, local: LocalVlan) -> Iterator[Parcel]:
    """The node's own MAC stands in for the router's, which a physical switch must see in one place only.

    A node that has no bridge to the network leaves the routing to the gateway node.
    """
    network, here = view.need(Network, local.network_id), node(local.node_id)
    if network.network_type not in PROVIDER_TYPES:
        return
    interfaces = view.all(PORTS_BY_NETWORK, (network.id, Role.INTERFACE))
    if not provider_patch(view, local.node_id, network):
        yield here.gets(
            *(Flow(own.CHOOSE_PATH, Match(exit=port.key), Resubmit(own.TO_GATEWAY)) for port in interfaces)
        )
    elif interfaces:
        borrowed = Match(network=network.key, borrowed_mac=True)
        use_own = assign(eth_src=node_mac(local.node_id), borrowed_mac=False)
        yield here.gets(Flow(t.UPLINK, borrowed, use_own, Resubmit(t.UPLINK), priority=Priority.EXCEPTION))
