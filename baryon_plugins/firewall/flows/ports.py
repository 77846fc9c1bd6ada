"""A port's gate: its policy for each direction, and what becomes of a packet that the policy stops."""

from collections.abc import Iterator, Sequence
from itertools import product

from baryon_plugins.firewall.flows.policies import enforcers
from baryon_plugins.firewall.flows.tables import (
    GATE,
    LEAVING_GUEST,
    OUTCOME,
    REACHING_GUEST,
    RULES,
    RuleAction,
    Stopped,
)
from baryon_plugins.firewall.model import FirewallPolicy, FirewallRouter, Guard
from controller.apps.routing.families import FAMILIES
from controller.model.derived import Cloud, LivePort
from controller.model.placement import Attachment, Lease
from controller.pipeline import tables as t
from controller.pipeline.actions import Action, CtClear, Drop, OutputTo, Resubmit, ToController, assign
from controller.pipeline.audience import (
    LEASED_METERS,
    Claim,
    Item,
    Meter,
    Parcel,
    Pool,
    lease_id,
    node,
    users_of,
)
from controller.pipeline.conntrack import track
from controller.pipeline.drops import Reason
from controller.pipeline.fields import OUTLET, ZONE, Masked
from controller.pipeline.filters import STATELESS
from controller.pipeline.flow import Flow, Match
from controller.pipeline.packet_ins import PORT_RATE, Reject, packet_in
from controller.pipeline.program import View, app
from controller.pipeline.table import Priority
from controller.pipeline.values import MULTICAST, NO_FRAGMENT, NO_PORT, ct_state

_UNICAST = Masked(0, MULTICAST.mask)


@app(Cloud)
def apply_rule_actions(view: View, cloud: Cloud) -> Iterator[Parcel]:
    """Conntrack calls ICMP invalid unless it asks or answers something. A rule may still allow it."""
    users, invalid = users_of("firewall"), ct_state(invalid=True)
    for family in FAMILIES.values():
        stray = Match(eth_type=family.eth_type, ip_proto=family.icmp, fragment=NO_FRAGMENT, ct_state=invalid)
        yield users.gets(Flow(GATE, stray, CtClear(), Resubmit(GATE), priority=Priority.OVERRIDE))
    allowed = Match(rule_action=RuleAction.ALLOW, at_router=False)
    unmatched = Match(rule_action=RuleAction.NONE, ct_state=invalid)
    yield users.gets(
        Flow(OUTCOME, allowed, LEAVING_GUEST.onward, priority=Priority.OVERRIDE),
        Flow(OUTCOME, unmatched, Drop(Reason.INVALID_CONNECTION), priority=Priority.EXCEPTION),
        Flow(RULES, Match(), assign(outlet=NO_PORT), priority=Priority.MISS),
    )


@app(Guard)
def guard_interface(view: View, guard: Guard) -> Iterator[Parcel]:
    if guard.router_id:
        here = node(view.need(FirewallRouter, guard.router_id).node_id)
        yield here.gets(*_gate(view, guard, packet_in(Reject.REJECTED_BY_ROUTER)))


def _meter_owner(guard: Guard) -> str:
    return f"{guard.id}/rejections"


@app(Guard)
def claim_meter(view: View, guard: Guard) -> Iterator[Parcel]:
    """Anyone may send to a guest, so its rejections take from no other meter."""
    if not guard.router_id:
        yield node(view.need(Attachment, guard.id).node_id).gets(Claim(Pool.METER, _meter_owner(guard)))


@app(Guard)
def guard_guest(view: View, guard: Guard) -> Iterator[Parcel]:
    """The firewall follows the security groups, and uses their pass through conntrack if they make one."""
    live = view.need(LivePort, guard.id)
    here = node(live.node_id)
    yield here.gets(
        *LEAVING_GUEST.divert(Match(guest=live.key, arriving=False)),
        *REACHING_GUEST.divert(Match(guest=live.key, arriving=True, flooded=False)),
        flood_gate(view, guard),
    )
    for family in FAMILIES.values():
        untracked = Match(guest=live.key, zone=STATELESS, eth_dst=_UNICAST, eth_type=family.eth_type)
        yield here.gets(
            Flow(GATE, untracked, assign(zone=live.zone), track(ZONE, GATE), priority=Priority.EXCEPTION)
        )
    reject: Sequence[Action] = ()
    if lease := view.get(Lease, lease_id(live.node_id, Pool.METER, _meter_owner(guard))):
        meter = Meter(LEASED_METERS + lease.number, PORT_RATE, burst=PORT_RATE)
        reject = *assign(packet_in=Reject.REJECTED_AT_PORT), ToController(meter.number)
        yield here.gets(meter)
    yield here.gets(*_gate(view, guard, reject))


def flood_gate(view: View, guard: Guard) -> Flow:
    """After every stage, and in one table more, since a flood may visit only three for each port."""
    ask_policy: Sequence[Action] = ()
    if guard.ingress_policy_id and guard.enabled:
        key = view.need(FirewallPolicy, guard.ingress_policy_id).key
        ask_policy = *assign(guest=key), Resubmit(RULES), OutputTo(OUTLET)
    match = Match(guest=guard.key, arriving=True, flooded=True)
    return Flow(t.ALLOWED, match, ask_policy, priority=Priority.STAGE)


def _gate(view: View, guard: Guard, reject: Sequence[Action]) -> Iterator[Item]:
    for arriving, reply in product((False, True), repeat=2):
        ingress = arriving != reply
        policy_id = guard.ingress_policy_id if ingress else guard.egress_policy_id
        consult: Sequence[Action] = ()
        if policy_id and guard.enabled:
            key = view.need(FirewallPolicy, policy_id).key
            consult = *assign(guest=key), Resubmit(RULES), *assign(guest=guard.key)
            yield enforcers(policy_id)
        match = Match(guest=guard.key, arriving=arriving, ct_state=ct_state(reply=reply))
        undecided = assign(ingress=ingress, rule_action=RuleAction.NONE)
        yield Flow(GATE, match, undecided, consult, Resubmit(OUTCOME))

    if not guard.enabled:
        yield Flow(OUTCOME, Match(guest=guard.key), Drop(Stopped.FIREWALL_DISABLED))
        return
    rejected = Drop(Stopped.FIREWALL_REJECTED)
    yield Flow(OUTCOME, Match(guest=guard.key, rule_action=RuleAction.NONE), Drop(Stopped.FIREWALL_NO_RULE))
    yield Flow(OUTCOME, Match(guest=guard.key, rule_action=RuleAction.DENY), Drop(Stopped.FIREWALL_DENIED))
    yield Flow(OUTCOME, Match(guest=guard.key, rule_action=RuleAction.REJECT), reject, rejected)
