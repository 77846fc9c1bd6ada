"""What the gateway node passes to a floating IP's node, whose conntrack must see all of its traffic."""

from collections.abc import Iterator

from controller.apps.routing.flows import tables as own
from controller.apps.routing.flows.floating import floating_zone, gateway_of
from controller.apps.routing.flows.gateways import Way
from controller.apps.routing.flows.inbound import admit, is_called_directly, rewritten, track_direct
from controller.apps.routing.flows.indexes import FORWARDERS
from controller.model.floatingip import FloatingIp
from controller.model.network import PROVIDER_TYPES, Network
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.model.router_port import Role, RouterPort
from controller.pipeline import tables as t
from controller.pipeline.actions import Action, Resubmit, assign
from controller.pipeline.audience import Parcel, node
from controller.pipeline.fields import Value
from controller.pipeline.flow import Flow, Match
from controller.pipeline.indexes import INTERFACE_NETWORKS, PORTS_BY_NETWORK
from controller.pipeline.program import View, app
from controller.pipeline.table import Priority
from controller.pipeline.values import IPV4, NO_PORT


def _switch(**values: Value) -> tuple[Action, ...]:
    """As a frame that starts on this node."""
    return *assign(**values, from_uplink=False, arrival_port=NO_PORT, stages=0), Resubmit(t.SWITCH)


@app(FloatingIp)
def hand_over(view: View, floating: FloatingIp) -> Iterator[Parcel]:
    if floating.port_id and (fixed := floating.fixed_ip_address):
        yield from _calls_to_fixed_address(view, floating, floating.port_id, fixed)
        yield from _packets_through_next_hop(view, floating, floating.port_id, fixed)


def _calls_to_fixed_address(view: View, floating: FloatingIp, port_id: str, fixed: str) -> Iterator[Parcel]:
    gateway = gateway_of(view, floating)
    if not is_called_directly(view, gateway, port_id, fixed):
        return
    port, zone = view.need(RouterPort, floating.floating_port_id), floating_zone(view, floating)
    called: dict[str, Value] = {"eth_type": IPV4, "ipv4_dst": fixed}
    yield node(view.need(Attachment, gateway.id).node_id).gets(
        Flow(
            t.ROUTER_IN,
            Match(target=gateway.key, **called),
            _switch(eth_src=gateway.mac_address, eth_dst=port.mac_address),
            priority=Priority.EXCEPTION,
        )
    )
    called["target"] = port.key
    yield node(zone.node_id).gets(
        *track_direct(view, called, zone, rewritten()), admit(view, called, port_id, fixed)
    )


def _packets_through_next_hop(view: View, floating: FloatingIp, port_id: str, fixed: str) -> Iterator[Parcel]:
    """What another host forwards for the guest goes to the gateway node, as if it had no floating IP.

    That sends it back to the guest's MAC, where its source tells it from packets for the guest.
    """
    gateway = gateway_of(view, floating)
    if not any(_may_have_forwarder(view, each) for each in view.find(INTERFACE_NETWORKS, gateway.router_id)):
        return
    central, home = view.need(Attachment, gateway.id).node_id, floating_zone(view, floating).node_id
    if central == home:
        return
    guest = view.need(Port, port_id)
    interfaces = view.all(PORTS_BY_NETWORK, (guest.network_id, Role.INTERFACE))
    for interface in [each for each in interfaces if each.router_id == gateway.router_id][:1]:
        if view.need(Attachment, interface.id).node_id != central:
            return
        frame: dict[str, Value] = {
            "network": interface.network_key,
            "eth_src": interface.mac_address,
            "eth_dst": guest.mac_address,
        }
        leaving = Match(exit=gateway.key, eth_type=IPV4, ipv4_src=fixed)
        returned = Match(**frame, eth_type=IPV4, ipv4_src=fixed, from_uplink=True)
        yield node(central).gets(Flow(own.CHOOSE_PATH, leaving, _switch(**frame), priority=Way.FLOATING))
        yield node(home).gets(
            Flow(t.SWITCH, returned, _switch(eth_dst=interface.mac_address), priority=Priority.DETAIL)
        )


def _may_have_forwarder(view: View, network_id: str) -> bool:
    is_wired = view.need(Network, network_id).network_type in PROVIDER_TYPES
    return is_wired or bool(view.find(FORWARDERS, network_id))
