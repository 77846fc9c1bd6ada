"""Connections that the outside opens to an instance. Each is committed only if its port's groups allow it.

A client may use one source port for two that the instance would see as one. Conntrack then gives the later
another source port, so both must be in one zone, and their first packets must pass it.
"""

from collections.abc import Iterator, Mapping

from controller.apps.routing.flows import tables as own
from controller.apps.routing.flows.gateways import nat_in
from controller.model.derived import Zone
from controller.model.port import Port
from controller.model.reports import Switch
from controller.model.router import Router
from controller.model.router_port import RouterPort
from controller.model.subnet import Subnet
from controller.pipeline.actions import NULL_SNAT, Action, Ct, CtClear, Nat, Resubmit, assign
from controller.pipeline.conntrack import track
from controller.pipeline.fields import Value
from controller.pipeline.filters import ACCEPTED, preview
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import View
from controller.pipeline.router_ports import scope_of
from controller.pipeline.table import Priority
from controller.pipeline.values import ANY_FRAGMENT, NO_SCOPE, ct_state

# Until a connection has had a reply, the kernel translates its packets only as they are committed.
NEW = ct_state(tracked=True, invalid=False, related=False, new=True, source_nat=False, destination_nat=False)


def admit(view: View, service_match: Mapping[str, Value], port_id: str, fixed: str) -> Flow:
    """Ask the port's groups about a new connection. It may come back here, once it is committed."""
    opening = Match(**service_match, ct_state=NEW, translated=False)
    check_rules = preview(view, port_id, fixed)
    return Flow(own.AFTER_NAT_IN, opening, check_rules, Resubmit(own.OPEN_NAT), priority=Priority.DETAIL)


def rewritten(**values: Value) -> tuple[Action, ...]:
    return *assign(**values), CtClear(), *assign(translated=True), Resubmit(own.ROUTE)


def open_connection(
    service_match: Mapping[str, Value],
    zone: Zone,
    nat: Nat | None,
    mark: int | None,
    onward: tuple[Action, ...],
    *,
    may_clash: bool,
) -> Iterator[Flow]:
    """Unless its source port may clash, a first packet takes `onward`, which saves a recirculation.

    One that is refused goes on as well, to be dropped and counted at its port. Fragments are left to
    conntrack: the userspace datapath would take part of a later one's data for a checksum, and correct it.
    """
    accepted = Match(**service_match, outlet=ACCEPTED)
    yield Flow(own.OPEN_NAT, Match(**service_match), onward)
    if not may_clash:
        commit = Ct(zone.number, commit=True, nat=nat, mark=mark, on_copy=True)
        yield Flow(own.OPEN_NAT, accepted, commit, onward, priority=Priority.DETAIL)
    yield Flow(
        own.OPEN_NAT,
        accepted if may_clash else Match(accepted, fragment=ANY_FRAGMENT),
        assign(translated=True),
        track(zone.number, own.AFTER_NAT_IN, commit=True, nat=nat, mark=mark),
        priority=Priority.EXCEPTION,
    )


def is_called_directly(view: View, gateway: RouterPort, port_id: str, fixed: str) -> bool:
    """Whether the outside may call the instance's own address."""
    outside = gateway.address(4)
    if not outside or (outside.scope == NO_SCOPE and view.need(Router, gateway.router_id).enable_snat):
        return False
    held = (each.subnet_id for each in view.need(Port, port_id).fixed_ips if each.ip_address == fixed)
    subnet = view.get(Subnet, next(held, ""))
    return subnet is not None and scope_of(view, subnet) == outside.scope


def track_direct(
    view: View, called: Mapping[str, Value], zone: Zone, onward: tuple[Action, ...]
) -> Iterator[Flow]:
    """Calls to the instance's own address. Their replies find the entries that `admit` makes of them."""
    switch = view.get(Switch, zone.node_id)
    nat = NULL_SNAT if switch and switch.has_null_snat else None
    yield nat_in(Match(**called), zone, own.AFTER_NAT_IN)
    yield from open_connection(called, zone, nat, None, onward, may_clash=nat is not None)
