"""The way out: by the gateway node, with source NAT unless the address scope is the outside's own."""

from collections.abc import Iterator
from enum import IntEnum, auto

from controller.apps.routing.flows import tables as own
from controller.apps.routing.flows.tables import RouterReason
from controller.model.derived import Cloud, Zone
from controller.model.placement import Attachment
from controller.model.router import Router
from controller.model.router_port import Role, RouterPort
from controller.pipeline import tables as t
from controller.pipeline.actions import Ct, CtClear, Drop, Nat, Resubmit, assign
from controller.pipeline.audience import EVERY_NODE, Claim, Parcel, Pool, lease_id, node, nodes_routing
from controller.pipeline.conntrack import NatShortcut, screen, track
from controller.pipeline.drops import Reason
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import Absent, View, app
from controller.pipeline.table import Priority, Table
from controller.pipeline.values import BEHIND_NAT, IPV4, NO_SCOPE, ct_state


class Way(IntEnum):
    """Priorities in `choose_path`. A later way out wins over an earlier one, and all over plain routing."""

    FORWARDED_REPLY = Priority.NORMAL + 1
    SOURCE_NAT = auto()
    SAME_SCOPE = auto()
    HAIRPIN = auto()
    FLOATING = auto()


TRANSLATE = (*assign(to_translate=True), Resubmit(t.NEXT_HOP))


def _zone_owner(gateway: RouterPort) -> str:
    """Another address gets another zone, so that no connection keeps the old one."""
    if (address := gateway.address(4)) is None:
        raise Absent
    return f"{gateway.id}/{address.ip_address}"


def zone_claim(gateway: RouterPort) -> Claim:
    return Claim(Pool.ZONE, _zone_owner(gateway))


def gateway_zone(view: View, gateway: RouterPort, node_id: str = "") -> Zone:
    """By default, on the router's active node."""
    node_id = node_id or view.need(Attachment, gateway.id).node_id
    return view.need(Zone, lease_id(node_id, Pool.ZONE, _zone_owner(gateway)))


def nat_in(match: Match, zone: Zone, table: Table) -> Flow:
    """Undo a connection's translation, if it has one, and go on to `table`."""
    return Flow(t.ROUTER_IN, match, track(zone.number, table, nat=Nat()), priority=Priority.EXCEPTION)


def nat_out(
    view: View, router_id: str, match: Match, zone: Zone, nat: Nat, priority: int = Priority.NORMAL
) -> Iterator[Flow]:
    """A `nat` that names no address only translates replies back."""
    commit = nat != Nat()
    yield Flow(
        t.NAT_OUT, match, track(zone.number, own.AFTER_NAT_OUT, commit=commit, nat=nat), priority=priority
    )
    if shortcut := view.get(NatShortcut, router_id):
        actions = Ct(zone.number, None, commit, nat), Ct(shortcut.zone_between), Resubmit(own.AFTER_NAT_OUT)
        yield Flow(shortcut.table, match, actions, priority=priority)


@app(Cloud)
def leave_by_gateway(view: View, cloud: Cloud) -> Iterator[Parcel]:
    """A packet for the gateway node goes there unrouted, still addressed to the router's MAC."""
    invalid = Match(ct_state=ct_state(tracked=True, invalid=True))
    transit = Match(from_outside=True, to_outside=True)
    yield EVERY_NODE.gets(
        Flow(own.CHOOSE_PATH, transit, Drop(Reason.NOT_ROUTABLE), priority=Priority.OVERRIDE),
        Flow(own.CHOOSE_PATH, Match(to_outside=True), Resubmit(own.TO_GATEWAY), priority=Priority.FALLBACK),
        Flow(own.TO_GATEWAY, Match(from_uplink=False), Resubmit(t.UPLINK)),
        *(
            flow
            for table in (own.FORWARD_PORT, own.AFTER_NAT_IN, own.AFTER_NAT_OUT)
            for flow in screen(table)
        ),
        Flow(own.AFTER_NAT_IN, invalid, Drop(RouterReason.NOT_TRANSLATABLE), priority=Priority.EXCEPTION),
        Flow(own.AFTER_NAT_OUT, invalid, Drop(RouterReason.NOT_TRANSLATABLE), priority=Priority.EXCEPTION),
    )
    for table, onward in (
        (own.AFTER_NAT_IN, (*assign(translated=True), Resubmit(own.ROUTE))),
        (own.AFTER_NAT_OUT, (Resubmit(t.ROUTER_OUT),)),
    ):
        actions = Resubmit(own.SNAT_SYNC), CtClear(), *onward
        yield EVERY_NODE.gets(Flow(table, Match(), actions))
        # A node that has taken over has not seen how far a connection has come. The kernel does not mind,
        # but the userspace conntrack calls its packets invalid, though it translates them.
        for rank, flag in enumerate(("source_nat", "destination_nat"), 1):
            unseen = Match(ct_state=ct_state(tracked=True, invalid=True, **{flag: True}))
            yield EVERY_NODE.gets(Flow(table, unseen, actions, priority=Priority.EXCEPTION + rank))


@app(RouterPort)
def be_gateway(view: View, port: RouterPort) -> Iterator[Parcel]:
    if port.role is not Role.GATEWAY:
        return
    leaving = Match(exit=port.key)
    if (attachment := view.get(Attachment, port.id)) is None:
        yield nodes_routing(port.router_id).gets(Flow(own.CHOOSE_PATH, leaving, Drop(Reason.NO_GATEWAY)))
        return
    here = node(attachment.node_id)
    yield here.gets(Flow(own.CHOOSE_PATH, leaving, Resubmit(own.CHECK_SCOPE)))
    if not (address := port.address(4)):
        return
    yield here.gets(zone_claim(port))
    if not view.need(Router, port.router_id).enable_snat:
        return
    yield here.gets(
        Flow(own.CHOOSE_PATH, Match(exit=port.key, eth_type=IPV4), TRANSLATE, priority=Way.SOURCE_NAT)
    )
    if address.scope == NO_SCOPE:
        # Guests would answer from the gateway's address, so the outside may not call them by their own.
        entering = Match(target=port.key, eth_type=IPV4)
        yield here.gets(Flow(t.ROUTER_IN, entering, assign(scope=BEHIND_NAT), Resubmit(own.ROUTE)))
    else:
        same_scope = Match(exit=port.key, eth_type=IPV4, scope=address.scope)
        yield here.gets(Flow(own.CHOOSE_PATH, same_scope, Resubmit(t.NEXT_HOP), priority=Way.SAME_SCOPE))


@app(RouterPort)
def translate_source(view: View, port: RouterPort) -> Iterator[Parcel]:
    if port.role is not Role.GATEWAY or not (address := port.address(4)):
        return
    zone = gateway_zone(view, port)
    leaving = Match(exit=port.key, eth_type=IPV4, to_translate=True)
    arriving = Match(target=port.key, eth_type=IPV4, ipv4_dst=address.ip_address)
    yield node(zone.node_id).gets(
        *nat_out(view, port.router_id, leaving, zone, Nat(source=address.ip_address)),
        nat_in(arriving, zone, own.AFTER_NAT_IN),
    )
