"""A router's ports: what they are, who needs them, and how frames enter and leave by them."""

from collections.abc import Iterator

from controller.apps.routing.flows.audiences import nodes_routing
from controller.model.address_scope import AddressScope
from controller.model.derived import Cloud, LocalVlan
from controller.model.floatingip import FloatingIp
from controller.model.network import PROVIDER_TYPES, TUNNEL_TYPES, Network
from controller.model.node import Node, reaches
from controller.model.placement import Attachment
from controller.model.port import FixedIp, Port
from controller.model.router import Router
from controller.model.router_port import Role, RouterAddress, RouterPort, role_of
from controller.model.subnet import Subnet
from controller.model.subnetpool import SubnetPool
from controller.pipeline import tables as t
from controller.pipeline.actions import Copy, DecrementTtl, Drop, Resubmit, assign
from controller.pipeline.addresses import link_local
from controller.pipeline.audience import EVERY_NODE, Parcel, hosts_of, node, nodes_on
from controller.pipeline.drops import Reason
from controller.pipeline.fields import ETH_DST, MAC
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import View, app, rule
from controller.pipeline.router_indexes import CENTRALISED, PORTS_BY_NETWORK
from controller.pipeline.table import Priority
from controller.pipeline.values import IPV4, IPV6, NO_PORT, NO_SCOPE, NOWHERE, UNKNOWN


def _address(view: View, fixed: FixedIp, role: Role) -> RouterAddress:
    subnet = view.need(Subnet, fixed.subnet_id)
    scope_id = subnet.subnetpool_id and view.need(SubnetPool, subnet.subnetpool_id).address_scope_id
    has_upstream = role is Role.GATEWAY and subnet.gateway_ip != fixed.ip_address
    return RouterAddress(
        ip_address=fixed.ip_address,
        version=subnet.ip_version,
        cidr=subnet.cidr,
        subnet_id=subnet.id,
        upstream=subnet.gateway_ip if has_upstream else None,
        scope=view.need(AddressScope, scope_id).key if scope_id else NO_SCOPE,
    )


@rule(RouterPort, Port)
def router_port(view: View, port_id: str) -> RouterPort | None:
    port = view.need(Port, port_id)
    if (role := role_of(port.device_owner)) is None:
        return None
    floating = view.need(FloatingIp, port.device_id) if role is Role.FLOATING else None
    router = view.need(Router, (floating.router_id or "") if floating else port.device_id)
    network = view.need(Network, port.network_id)
    if not (router.admin_state_up and port.admin_state_up and network.admin_state_up):
        return None
    if floating and floating.port_id and view.need(Port, floating.port_id).refuses_nat:
        return None
    addresses = [_address(view, fixed, role) for fixed in port.fixed_ips]
    if any(address.version == 6 for address in addresses):
        addresses.append(RouterAddress(ip_address=link_local(port.mac_address), version=6, cidr="fe80::/64"))
    return RouterPort(
        id=port.id,
        role=role,
        key=port.key,
        router_id=router.id,
        router_key=router.key,
        network_id=network.id,
        network_key=network.key,
        mtu=network.mtu,
        mac_address=port.mac_address,
        addresses=tuple(addresses),
        floatingip_id=floating.id if floating else "",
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
    if network.network_type in TUNNEL_TYPES and not view.get(Attachment, port.id):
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
    for eth_type in (IPV4, IPV6):
        yield EVERY_NODE.gets(
            Flow(
                t.FORWARD,
                Match(eth_type=eth_type),
                DecrementTtl(),
                Copy(MAC, ETH_DST),
                afresh,
                Resubmit(t.SWITCH),
            )
        )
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
    if not reaches(view.need(Node, local.node_id), network):
        yield here.gets(
            *(Flow(t.CHOOSE_PATH, Match(exit=port.key), Resubmit(t.TO_GATEWAY)) for port in interfaces)
        )
    elif interfaces:
        yield here.gets(
            Flow(
                t.UPLINK,
                Match(network=network.key, borrowed_mac=True),
                assign(eth_src=node_mac(local.node_id), borrowed_mac=False),
                Resubmit(t.UPLINK),
                priority=Priority.EXCEPTION,
            )
        )
