"""Port forwardings. They share the gateway's conntrack zone, which their replies pass on the way out."""

from collections.abc import Iterator
from functools import partial
from zlib import crc32

from controller.apps.routing.flows import tables as own
from controller.apps.routing.flows.floating import arriving, gateway_of
from controller.apps.routing.flows.gateways import Way, gateway_zone, nat_in, nat_out
from controller.apps.routing.flows.inbound import (
    NEW,
    admit,
    is_called_directly,
    open_connection,
    rewritten,
    track_direct,
)
from controller.apps.routing.flows.tables import RouterReason
from controller.model.derived import Cloud
from controller.model.floatingip import FloatingIp
from controller.model.port import Port
from controller.model.port_forwarding import PortForwarding, is_shifted
from controller.model.router_port import RouterPort
from controller.pipeline import tables as t
from controller.pipeline.actions import Copy, CtClear, Drop, Nat, Resubmit, assign
from controller.pipeline.audience import EVERY_NODE, Parcel, node
from controller.pipeline.conntrack import track
from controller.pipeline.fields import CT_TP_DST, SERVICE, Value
from controller.pipeline.filters import preview
from controller.pipeline.flow import Flow, Match
from controller.pipeline.indexes import FORWARDINGS
from controller.pipeline.packet_ins import PacketInReason, packet_in
from controller.pipeline.program import View, app
from controller.pipeline.table import Priority
from controller.pipeline.values import IPV4, NO_SCOPE, TCP, UDP, ct_state, port_blocks

_UNMARKED = 0
_PROTOCOLS = {"tcp": TCP, "udp": UDP}


class Stale(PacketInReason):
    """Its conntrack entry leads where no forwarding does. `service` holds the port that was called."""

    FORWARDED_CONNECTION = 16


@app(Cloud)
def sort_forwarded(view: View, cloud: Cloud) -> Iterator[Parcel]:
    related = Match(ct_state=ct_state(tracked=True, related=True))
    unforwarded = Match(ct_mark=_UNMARKED)
    report = Copy(CT_TP_DST, SERVICE), *packet_in(Stale.FORWARDED_CONNECTION)
    drop = Drop(RouterReason.FORWARDING_CHANGED)
    yield EVERY_NODE.gets(
        Flow(own.FORWARD_PORT, related, Resubmit(own.AFTER_NAT_IN), priority=Priority.EXCEPTION),
        Flow(own.FORWARD_PORT, unforwarded, CtClear(), Resubmit(own.ROUTER_SELF), priority=Priority.FALLBACK),
    )
    for protocol in _PROTOCOLS.values():
        stale = Match(eth_type=IPV4, ct_state=ct_state(tracked=True, invalid=False), ct_proto=protocol)
        yield EVERY_NODE.gets(Flow(own.FORWARD_PORT, stale, report, drop, priority=Priority.FALLBACK - 1))


@app(FloatingIp)
def track_forwarded(view: View, floating: FloatingIp) -> Iterator[Parcel]:
    if view.find(FORWARDINGS, floating.id):
        port = view.need(RouterPort, floating.floating_port_id)
        zone = gateway_zone(view, gateway_of(view, floating))
        yield node(zone.node_id).gets(nat_in(arriving(port, floating), zone, own.FORWARD_PORT))


def _mappings(forwarding: PortForwarding) -> Iterator[tuple[Value, int | None]]:
    """What is called, and the port that it leads to, unless that is the same. A switch cannot add."""
    outside, inside = forwarding.external_ports, forwarding.internal_ports
    if is_shifted(outside, inside):
        return zip(outside, inside, strict=True)
    service = inside[0] if len(inside) == 1 else None
    return ((block, service) for block in port_blocks(outside[0], outside[-1]))


@app(PortForwarding, about=lambda forwarding: forwarding.floatingip_id)
def forward_port(view: View, forwarding: PortForwarding) -> Iterator[Parcel]:
    """A connection is marked with where it was led, and stops when no forwarding leads there any more."""
    if view.need(Port, forwarding.internal_port_id).refuses_nat:
        return
    floating = view.need(FloatingIp, forwarding.floatingip_id)
    port = view.need(RouterPort, floating.floating_port_id)
    gateway = gateway_of(view, floating)
    zone = gateway_zone(view, gateway)
    here, inside, protocol = (
        node(zone.node_id),
        forwarding.internal_ip_address,
        _PROTOCOLS[forwarding.protocol],
    )
    called = forwarding.external_port or forwarding.external_port_range
    reached = forwarding.internal_port or forwarding.internal_port_range
    mark = crc32(f"{protocol} {called} {inside} {reached}".encode()) | 1
    known = Match(target=port.key, eth_type=IPV4, ct_mark=mark)
    commit_again = track(zone.number, own.FORWARD_PORT, commit=True, nat=Nat(destination=inside))
    yield here.gets(
        Flow(own.FORWARD_PORT, known, Resubmit(own.AFTER_NAT_IN)),
        Flow(own.FORWARD_PORT, Match(known, ct_state=NEW), commit_again, priority=Priority.DETAIL),
    )
    may_clash = (
        protocol == UDP  # the instance may be calling that client from the port on which it listens
        or len(forwarding.external_ports) > len(forwarding.internal_ports)
        or is_called_directly(view, gateway, forwarding.internal_port_id, inside)
    )
    for external, service in _mappings(forwarding):
        match: dict[str, Value] = {
            "target": port.key,
            "eth_type": IPV4,
            "ip_proto": protocol,
            "ct_state": NEW,
            "ct_proto": protocol,
            "ct_tp_dst": external,
        }
        check_rules = preview(view, forwarding.internal_port_id, inside, service)
        rewrite = rewritten(ipv4_dst=inside, **{f"{forwarding.protocol}_dst": service} if service else {})
        yield here.gets(
            Flow(own.FORWARD_PORT, Match(**match, ct_mark=_UNMARKED), check_rules, Resubmit(own.OPEN_NAT)),
            *open_connection(
                match, zone, Nat(destination=inside, port=service), mark, rewrite, may_clash=may_clash
            ),
        )


@app(PortForwarding, about=lambda forwarding: forwarding.floatingip_id)
def return_forwarded(view: View, forwarding: PortForwarding) -> Iterator[Parcel]:
    if view.need(Port, forwarding.internal_port_id).refuses_nat:
        return
    floating = view.need(FloatingIp, forwarding.floatingip_id)
    view.need(RouterPort, floating.floating_port_id)
    gateway = gateway_of(view, floating)
    zone, inside = gateway_zone(view, gateway), forwarding.internal_ip_address
    replying = Match(exit=gateway.key, eth_type=IPV4, ipv4_src=inside)
    untranslated = Match(exit=gateway.key, eth_type=IPV4, ipv4_src=inside, to_translate=False)
    yield node(zone.node_id).gets(
        # Replies are translated back even where the guest's other traffic leaves as it is.
        *nat_out(view, gateway.router_id, replying, zone, Nat(), Priority.FALLBACK),
        # Conntrack has not seen the start of a connection that came to the guest's own address.
        Flow(own.AFTER_NAT_OUT, untranslated, CtClear(), Resubmit(t.ROUTER_OUT), priority=Priority.OVERRIDE),
        Flow(own.CHOOSE_PATH, replying, Resubmit(t.NEXT_HOP), priority=Way.FORWARDED_REPLY),
    )


@app(PortForwarding, about=lambda forwarding: forwarding.floatingip_id)
def track_direct_calls(view: View, forwarding: PortForwarding) -> Iterator[Parcel]:
    """Only calls to the forwarded ports are committed, so what conntrack calls invalid goes on."""
    port_id, inside = forwarding.internal_port_id, forwarding.internal_ip_address
    gateway = gateway_of(view, view.need(FloatingIp, forwarding.floatingip_id))
    if view.need(Port, port_id).refuses_nat or not is_called_directly(view, gateway, port_id, inside):
        return
    zone = gateway_zone(view, gateway)
    called: dict[str, Value] = {"target": gateway.key, "eth_type": IPV4, "ipv4_dst": inside}
    untranslated = partial(ct_state, tracked=True, destination_nat=False)
    # It is routed like any packet from outside, so that the router's ICMP errors have its own address.
    scope = address.scope if (address := gateway.address(4)) else NO_SCOPE
    onward = CtClear(), *assign(translated=False, scope=scope), Resubmit(own.ROUTE)
    protocol, ports = _PROTOCOLS[forwarding.protocol], forwarding.internal_ports
    yield node(zone.node_id).gets(
        *track_direct(view, called, zone, onward),
        *(
            Flow(own.AFTER_NAT_IN, Match(**called, ct_state=state), onward, priority=priority)
            for state, priority in (
                (untranslated(), Priority.NORMAL + 1),
                (untranslated(invalid=True), Priority.OVERRIDE),
            )
        ),
        *(
            admit(view, called | {"ct_proto": protocol, "ct_tp_dst": block}, port_id, inside)
            for block in port_blocks(ports[0], ports[-1])
        ),
    )
