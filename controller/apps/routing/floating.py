"""Floating IPs and port forwarding, each on the one node that answers for the address."""

from collections.abc import Iterator
from zlib import crc32

from controller.apps.routing.gateways import TRANSLATE, Way, gateway_zone
from controller.apps.routing.indexes import FORWARDINGS
from controller.apps.security.fragments import track
from controller.model.derived import Cloud, Zone
from controller.model.floatingip import FloatingIp
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.model.port_forwarding import PortForwarding
from controller.model.router import Router
from controller.model.router_port import RouterPort
from controller.pipeline import tables as t
from controller.pipeline.actions import Drop, Jump, Nat, Untrack, assign
from controller.pipeline.audience import EVERY_NODE, Claim, Parcel, Pool, lease_id, node
from controller.pipeline.drops import Reason
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import View, app
from controller.pipeline.table import Priority
from controller.pipeline.values import IPV4, TCP, UDP, ct_state

_UNMARKED = 0


def _zone_owner(floating: FloatingIp) -> str:
    """Re-pointed, the address gets a fresh zone, so that running traffic follows at once."""
    return f"{floating.id}/{floating.fixed_ip_address}"


def _gateway(view: View, floating: FloatingIp) -> RouterPort:
    return view.need(RouterPort, view.need(Router, floating.router_id or "").gw_port_id or "")


def _arriving(port: RouterPort, floating: FloatingIp) -> Match:
    return Match(target=port.key, eth_type=IPV4, ipv4_dst=floating.floating_ip_address)


@app(FloatingIp)
def claim_address(view: View, floating: FloatingIp) -> Iterator[Parcel]:
    port = view.need(RouterPort, floating.floating_port_id)
    here = node(view.need(Attachment, port.id).node_id)
    yield here.gets(Flow(t.ROUTER_IN, Match(target=port.key, eth_type=IPV4), Drop(Reason.NOT_ROUTABLE)))
    if floating.port_id:
        yield here.gets(Claim(Pool.ZONE, _zone_owner(floating)))


@app(FloatingIp)
def translate_floating(view: View, floating: FloatingIp) -> Iterator[Parcel]:
    """Conntrack does the translation because it also translates the packet that an ICMP error quotes."""
    if not (fixed := floating.fixed_ip_address):
        return
    port, gateway = view.need(RouterPort, floating.floating_port_id), _gateway(view, floating)
    node_id = view.need(Attachment, port.id).node_id
    zone = view.need(Zone, lease_id(node_id, Pool.ZONE, _zone_owner(floating))).number
    yield node(node_id).gets(
        Flow(
            t.ROUTER_IN,
            _arriving(port, floating),
            track(zone, t.AFTER_NAT_IN, commit=True, nat=Nat(destination=fixed)),
            priority=Priority.EXCEPTION,
        ),
        Flow(
            t.DETOUR,
            Match(exit=gateway.key, eth_type=IPV4, ipv4_src=fixed),
            assign(exit=port.key),
            Jump(t.NEXT_HOP),
            priority=Way.FLOATING,
        ),
        Flow(
            t.NAT_OUT,
            Match(exit=port.key, eth_type=IPV4),
            track(zone, t.AFTER_NAT_OUT, commit=True, nat=Nat(source=floating.floating_ip_address)),
        ),
    )


@app(FloatingIp)
def hairpin(view: View, floating: FloatingIp) -> Iterator[Parcel]:
    """A caller behind the same router is always translated, or the reply would bypass the floating IP."""
    gateway = _gateway(view, floating)
    address = gateway.address(4)
    if address and (address.scope or not view.need(Router, gateway.router_id).enable_snat):
        match = Match(exit=gateway.key, eth_type=IPV4, ipv4_dst=floating.floating_ip_address)
        yield node(view.need(Attachment, gateway.id).node_id).gets(
            Flow(t.DETOUR, match, TRANSLATE, priority=Way.HAIRPIN)
        )


@app(Cloud)
def sort_forwarded(view: View, cloud: Cloud) -> Iterator[Parcel]:
    related = Match(ct_state=ct_state(tracked=True, related=True))
    yield EVERY_NODE.gets(
        Flow(t.FORWARD_PORT, related, Jump(t.AFTER_NAT_IN), priority=Priority.EXCEPTION),
        Flow(
            t.FORWARD_PORT,
            Match(ct_mark=_UNMARKED),
            Untrack(),
            Jump(t.ROUTER_SELF),
            priority=Priority.FALLBACK,
        ),
    )


@app(FloatingIp)
def track_forwarded(view: View, floating: FloatingIp) -> Iterator[Parcel]:
    """Forwardings share the gateway's zone, which their replies pass on the way out."""
    if view.find(FORWARDINGS, floating.id):
        port = view.need(RouterPort, floating.floating_port_id)
        zone = gateway_zone(view, _gateway(view, floating))
        undo = track(zone.number, t.FORWARD_PORT, nat=Nat())
        yield node(zone.node_id).gets(
            Flow(t.ROUTER_IN, _arriving(port, floating), undo, priority=Priority.EXCEPTION)
        )


@app(PortForwarding, about=lambda forwarding: forwarding.floatingip_id)
def forward_port(view: View, forwarding: PortForwarding) -> Iterator[Parcel]:
    """A connection is marked with where it was led, and stops when no forwarding leads there any more."""
    if view.need(Port, forwarding.internal_port_id).refuses_nat:
        return
    floating = view.need(FloatingIp, forwarding.floatingip_id)
    port, gateway = view.need(RouterPort, floating.floating_port_id), _gateway(view, floating)
    zone, inside = gateway_zone(view, gateway), forwarding.internal_ip_address
    protocol = TCP if forwarding.protocol == "tcp" else UDP
    mark = crc32(f"{protocol} {forwarding.external_port} {inside} {forwarding.internal_port}".encode()) | 1
    opening = Match(
        target=port.key,
        eth_type=IPV4,
        ct_state=ct_state(tracked=True, new=True),
        ct_mark=_UNMARKED,
        ct_proto=protocol,
        ct_tp_dst=forwarding.external_port,
    )
    nat = Nat(destination=inside, port=forwarding.internal_port)
    replying = Match(exit=gateway.key, eth_type=IPV4, ipv4_src=inside)
    untranslated = Match(exit=gateway.key, eth_type=IPV4, ipv4_src=inside, to_translate=False)
    yield node(zone.node_id).gets(
        Flow(t.FORWARD_PORT, opening, track(zone.number, t.AFTER_NAT_IN, commit=True, nat=nat, mark=mark)),
        Flow(t.FORWARD_PORT, Match(target=port.key, ct_mark=mark), Jump(t.AFTER_NAT_IN)),
        # Replies are translated back even where the guest's other traffic leaves as it is.
        Flow(
            t.NAT_OUT,
            replying,
            track(zone.number, t.AFTER_NAT_OUT, nat=Nat()),
            priority=Priority.FALLBACK,
        ),
        # Conntrack has not seen the start of a connection that came to the guest's own address.
        Flow(t.AFTER_NAT_OUT, untranslated, Untrack(), Jump(t.ROUTER_OUT), priority=Priority.OVERRIDE),
        Flow(t.DETOUR, replying, Jump(t.NEXT_HOP), priority=Way.FORWARDED_REPLY),
    )
