"""Floating IPs, each on the one node that answers for the address."""

from collections.abc import Iterator

from controller.apps.routing.flows import tables as own
from controller.apps.routing.flows.gateways import TRANSLATE, Way, nat_in, nat_out
from controller.apps.routing.flows.inbound import admit, is_called_directly, open_connection, rewritten
from controller.apps.routing.flows.placement import follows_gateway
from controller.model.derived import Zone
from controller.model.floatingip import FloatingIp
from controller.model.placement import Attachment
from controller.model.router import Router
from controller.model.router_port import RouterPort
from controller.pipeline import tables as t
from controller.pipeline.actions import Drop, Nat, Resubmit, assign
from controller.pipeline.audience import RESERVED, Claim, Parcel, Pool, gateways_of, lease_id, node
from controller.pipeline.drops import Reason
from controller.pipeline.fields import Value
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import View, app
from controller.pipeline.values import IPV4


def _zone_owner(floating: FloatingIp) -> str:
    """Re-pointed, the address gets a fresh zone, so that running traffic follows at once."""
    return f"{floating.id}/{floating.fixed_ip_address}"


def floating_zone(view: View, floating: FloatingIp) -> Zone:
    node_id = view.need(Attachment, floating.floating_port_id).node_id
    return view.need(Zone, lease_id(node_id, Pool.ZONE, _zone_owner(floating)))


def gateway_of(view: View, floating: FloatingIp) -> RouterPort:
    return view.need(RouterPort, view.need(Router, floating.router_id or "").gw_port_id or "")


def arriving(port: RouterPort, floating: FloatingIp) -> Match:
    return Match(target=port.key, eth_type=IPV4, ipv4_dst=floating.floating_ip_address)


@app(FloatingIp)
def claim_address(view: View, floating: FloatingIp) -> Iterator[Parcel]:
    port = view.need(RouterPort, floating.floating_port_id)
    here = node(view.need(Attachment, port.id).node_id)
    yield here.gets(Flow(t.ROUTER_IN, Match(target=port.key, eth_type=IPV4), Drop(Reason.NOT_ROUTABLE)))
    if floating.port_id:
        yield here.gets(Claim(Pool.ZONE, _zone_owner(floating)))
        if follows_gateway(view, port):
            yield gateways_of(port.router_id).gets(Claim(Pool.ZONE, _zone_owner(floating), RESERVED))


@app(FloatingIp)
def translate_floating(view: View, floating: FloatingIp) -> Iterator[Parcel]:
    """Conntrack does the translation because it also translates the packet that an ICMP error quotes."""
    if not (fixed := floating.fixed_ip_address):
        return
    port, gateway = view.need(RouterPort, floating.floating_port_id), gateway_of(view, floating)
    zone, leaving = floating_zone(view, floating), Match(exit=port.key, eth_type=IPV4)
    from_fixed = Match(exit=gateway.key, eth_type=IPV4, ipv4_src=fixed)
    yield node(zone.node_id).gets(
        nat_in(arriving(port, floating), zone, own.AFTER_NAT_IN),
        Flow(own.CHOOSE_PATH, from_fixed, assign(exit=port.key), Resubmit(t.NEXT_HOP), priority=Way.FLOATING),
        *nat_out(view, port.router_id, leaving, zone, Nat(source=floating.floating_ip_address)),
    )


@app(FloatingIp)
def open_floating(view: View, floating: FloatingIp) -> Iterator[Parcel]:
    if not (floating.port_id and (fixed := floating.fixed_ip_address)):
        return
    port, zone = view.need(RouterPort, floating.floating_port_id), floating_zone(view, floating)
    service_match: dict[str, Value] = {
        "target": port.key,
        "eth_type": IPV4,
        "ipv4_dst": floating.floating_ip_address,
    }
    nat = Nat(destination=fixed)
    may_clash = is_called_directly(view, gateway_of(view, floating), floating.port_id, fixed)
    yield node(zone.node_id).gets(
        admit(view, service_match, floating.port_id, fixed),
        *open_connection(service_match, zone, nat, None, rewritten(ipv4_dst=fixed), may_clash=may_clash),
    )


@app(FloatingIp)
def hairpin(view: View, floating: FloatingIp) -> Iterator[Parcel]:
    """A caller behind the same router is always translated, or the reply would bypass the floating IP."""
    gateway = gateway_of(view, floating)
    address = gateway.address(4)
    if address and (address.scope or not view.need(Router, gateway.router_id).enable_snat):
        match = Match(exit=gateway.key, eth_type=IPV4, ipv4_dst=floating.floating_ip_address)
        yield node(view.need(Attachment, gateway.id).node_id).gets(
            Flow(own.CHOOSE_PATH, match, TRANSLATE, priority=Way.HAIRPIN)
        )
