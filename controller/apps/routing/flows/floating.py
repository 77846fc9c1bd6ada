"""Floating IPs and port forwarding, each on the one node that answers for the address."""

from collections.abc import Iterator, Mapping
from zlib import crc32

from controller.apps.routing.flows import tables as own
from controller.apps.routing.flows.gateways import TRANSLATE, Way, gateway_zone, nat_in, nat_out
from controller.model.derived import Cloud, Zone
from controller.model.floatingip import FloatingIp
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.model.port_forwarding import PortForwarding
from controller.model.router import Router
from controller.model.router_port import RouterPort
from controller.pipeline import tables as t
from controller.pipeline.actions import Action, Ct, CtClear, Drop, Nat, Resubmit, assign
from controller.pipeline.audience import EVERY_NODE, Claim, Parcel, Pool, lease_id, node
from controller.pipeline.conntrack import track
from controller.pipeline.drops import Reason
from controller.pipeline.fields import Value
from controller.pipeline.filters import ACCEPTED, preview
from controller.pipeline.flow import Flow, Match
from controller.pipeline.indexes import FORWARDINGS
from controller.pipeline.program import View, app
from controller.pipeline.table import Priority
from controller.pipeline.values import ANY_FRAGMENT, IPV4, TCP, UDP, ct_state

_UNMARKED = 0
_NEW = ct_state(tracked=True, invalid=False, related=False, new=True)


def _zone_owner(floating: FloatingIp) -> str:
    """Re-pointed, the address gets a fresh zone, so that running traffic follows at once."""
    return f"{floating.id}/{floating.fixed_ip_address}"


def _zone(view: View, floating: FloatingIp) -> Zone:
    node_id = view.need(Attachment, floating.floating_port_id).node_id
    return view.need(Zone, lease_id(node_id, Pool.ZONE, _zone_owner(floating)))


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
    zone, leaving = _zone(view, floating), Match(exit=port.key, eth_type=IPV4)
    from_fixed = Match(exit=gateway.key, eth_type=IPV4, ipv4_src=fixed)
    yield node(zone.node_id).gets(
        nat_in(_arriving(port, floating), zone, own.AFTER_NAT_IN),
        Flow(own.CHOOSE_PATH, from_fixed, assign(exit=port.key), Resubmit(t.NEXT_HOP), priority=Way.FLOATING),
        *nat_out(view, port.router_id, leaving, zone, Nat(source=floating.floating_ip_address)),
    )


def _open(
    service_match: Mapping[str, Value], zone: Zone, nat: Nat, mark: int | None, *rewrite: Action
) -> list[Flow]:
    """The flow itself rewrites a connection's first packet, which saves a recirculation.

    One that is refused goes on as well, to be dropped and counted at its port. Fragments are left to
    conntrack: the userspace datapath would take part of a later one's data for a checksum, and correct it.
    """
    onward = *rewrite, CtClear(), *assign(translated=True), Resubmit(own.ROUTE)
    commit = Ct(zone.number, commit=True, nat=nat, mark=mark, on_copy=True)
    return [
        Flow(own.OPEN_NAT, Match(**service_match), onward),
        Flow(own.OPEN_NAT, Match(**service_match, outlet=ACCEPTED), commit, onward, priority=Priority.DETAIL),
        Flow(
            own.OPEN_NAT,
            Match(**service_match, outlet=ACCEPTED, fragment=ANY_FRAGMENT),
            track(zone.number, own.AFTER_NAT_IN, commit=True, nat=nat, mark=mark),
            priority=Priority.EXCEPTION,
        ),
    ]


@app(FloatingIp)
def open_floating(view: View, floating: FloatingIp) -> Iterator[Parcel]:
    if not (floating.port_id and (fixed := floating.fixed_ip_address)):
        return
    port, zone = view.need(RouterPort, floating.floating_port_id), _zone(view, floating)
    check_rules = preview(view, floating.port_id, fixed)
    service_match: dict[str, Value] = {"target": port.key, "eth_type": IPV4}
    opening = Match(**service_match, ipv4_dst=floating.floating_ip_address, ct_state=_NEW)
    yield node(zone.node_id).gets(
        Flow(own.AFTER_NAT_IN, opening, check_rules, Resubmit(own.OPEN_NAT), priority=Priority.DETAIL),
        *_open(service_match, zone, Nat(destination=fixed), None, *assign(ipv4_dst=fixed)),
    )


@app(FloatingIp)
def hairpin(view: View, floating: FloatingIp) -> Iterator[Parcel]:
    """A caller behind the same router is always translated, or the reply would bypass the floating IP."""
    gateway = _gateway(view, floating)
    address = gateway.address(4)
    if address and (address.scope or not view.need(Router, gateway.router_id).enable_snat):
        match = Match(exit=gateway.key, eth_type=IPV4, ipv4_dst=floating.floating_ip_address)
        yield node(view.need(Attachment, gateway.id).node_id).gets(
            Flow(own.CHOOSE_PATH, match, TRANSLATE, priority=Way.HAIRPIN)
        )


@app(Cloud)
def sort_forwarded(view: View, cloud: Cloud) -> Iterator[Parcel]:
    related = Match(ct_state=ct_state(tracked=True, related=True))
    unforwarded = Match(ct_mark=_UNMARKED)
    yield EVERY_NODE.gets(
        Flow(own.FORWARD_PORT, related, Resubmit(own.AFTER_NAT_IN), priority=Priority.EXCEPTION),
        Flow(own.FORWARD_PORT, unforwarded, CtClear(), Resubmit(own.ROUTER_SELF), priority=Priority.FALLBACK),
    )


@app(FloatingIp)
def track_forwarded(view: View, floating: FloatingIp) -> Iterator[Parcel]:
    """Forwardings share the gateway's zone, which their replies pass on the way out."""
    if view.find(FORWARDINGS, floating.id):
        port = view.need(RouterPort, floating.floating_port_id)
        zone = gateway_zone(view, _gateway(view, floating))
        yield node(zone.node_id).gets(nat_in(_arriving(port, floating), zone, own.FORWARD_PORT))


@app(PortForwarding, about=lambda forwarding: forwarding.floatingip_id)
def forward_port(view: View, forwarding: PortForwarding) -> Iterator[Parcel]:
    """A connection is marked with where it was led, and stops when no forwarding leads there any more."""
    if view.need(Port, forwarding.internal_port_id).refuses_nat:
        return
    floating = view.need(FloatingIp, forwarding.floatingip_id)
    port = view.need(RouterPort, floating.floating_port_id)
    zone = gateway_zone(view, _gateway(view, floating))
    inside, service = forwarding.internal_ip_address, forwarding.internal_port
    protocol = TCP if forwarding.protocol == "tcp" else UDP
    mark = crc32(f"{protocol} {forwarding.external_port} {inside} {service}".encode()) | 1
    service_match: dict[str, Value] = {
        "target": port.key,
        "eth_type": IPV4,
        "ip_proto": protocol,
        "ct_state": _NEW,
        "ct_proto": protocol,
        "ct_tp_dst": forwarding.external_port,
    }
    check_rules = preview(view, forwarding.internal_port_id, inside, service)
    rewrite = assign(ipv4_dst=inside, **{f"{forwarding.protocol}_dst": service})
    yield node(zone.node_id).gets(
        Flow(
            own.FORWARD_PORT, Match(**service_match, ct_mark=_UNMARKED), check_rules, Resubmit(own.OPEN_NAT)
        ),
        *_open(service_match, zone, Nat(destination=inside, port=service), mark, *rewrite),
        Flow(own.FORWARD_PORT, Match(target=port.key, ct_mark=mark), Resubmit(own.AFTER_NAT_IN)),
    )


@app(PortForwarding, about=lambda forwarding: forwarding.floatingip_id)
def return_forwarded(view: View, forwarding: PortForwarding) -> Iterator[Parcel]:
    if view.need(Port, forwarding.internal_port_id).refuses_nat:
        return
    floating = view.need(FloatingIp, forwarding.floatingip_id)
    view.need(RouterPort, floating.floating_port_id)
    gateway = _gateway(view, floating)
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
