"""A router's packet is tracked once, between the two NATs, and must pass its entry's gate and its exit's."""

from collections.abc import Iterator

from baryon_plugins.firewall.flows.tables import COMMIT, GATE, OUTCOME, ROUTING, TRACK, RuleAction, Stopped
from baryon_plugins.firewall.model import FirewallRouter
from controller.model.derived import Cloud, Zone
from controller.pipeline.actions import Copy, CtClear, Drop, Resubmit, assign
from controller.pipeline.audience import RESERVED, Claim, Parcel, Pool, gateways_of, lease_id, node, users_of
from controller.pipeline.conntrack import commits, screen, track
from controller.pipeline.drops import Reason
from controller.pipeline.fields import EXIT, GUEST, TARGET, ZONE
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import View, app
from controller.pipeline.table import Priority
from controller.pipeline.traffic import ETH_TYPES
from controller.pipeline.values import ANY_FRAGMENT, ct_state

_NO_ZONE = 0


def zone_of(view: View, router: FirewallRouter) -> int:
    zone = view.get(Zone, lease_id(router.node_id, Pool.ZONE, router.id))
    return zone.number if zone else _NO_ZONE


@app(FirewallRouter)
def divert_routed(view: View, router: FirewallRouter) -> Iterator[Parcel]:
    diversion = ROUTING.divert(Match(router=router.key), *assign(zone=zone_of(view, router)))
    yield node(router.node_id).gets(Claim(Pool.ZONE, router.id), *diversion)
    yield gateways_of(router.id).gets(Claim(Pool.ZONE, router.id, RESERVED))


@app(Cloud)
def check_routed(view: View, cloud: Cloud) -> Iterator[Parcel]:
    users, allow = users_of("firewall"), RuleAction.ALLOW
    at_entry = Copy(TARGET, GUEST), *assign(arriving=False, at_router=True)
    at_exit = Copy(EXIT, GUEST), *assign(arriving=True)
    let_pass = *assign(rule_action=allow), Resubmit(OUTCOME)
    # Only the router's own ICMP errors are translated and yet come from inside.
    own_error = Match(translated=True, from_outside=False)
    # The userspace conntrack may hand back the expired fragments of this router's other datagrams.
    for eth_type in ETH_TYPES.values():
        stray = Match(
            at_router=True, eth_type=eth_type, fragment=ANY_FRAGMENT, ct_state=ct_state(invalid=True)
        )
        yield users.gets(Flow(GATE, stray, Drop(Reason.INVALID_CONNECTION), priority=Priority.OVERRIDE))
    yield users.gets(
        Flow(TRACK, own_error, ROUTING.onward, priority=Priority.OVERRIDE),
        Flow(TRACK, Match(zone=_NO_ZONE), Drop(Stopped.FIREWALL_NO_ZONE), priority=Priority.EXCEPTION),
        *(Flow(TRACK, Match(eth_type=each), at_entry, track(ZONE, GATE)) for each in ETH_TYPES.values()),
        # A port without a group stops nothing else.
        Flow(GATE, Match(at_router=True), let_pass, priority=Priority.FALLBACK),
        Flow(OUTCOME, Match(rule_action=allow, at_router=True, arriving=False), at_exit, Resubmit(GATE)),
        Flow(OUTCOME, Match(rule_action=allow, at_router=True, arriving=True), Resubmit(COMMIT)),
        *screen(GATE),
        *_commit(),
    )


def _commit() -> Iterator[Flow]:
    valid = ct_state(tracked=True, invalid=False)
    onward = CtClear(), *assign(at_router=False), ROUTING.onward
    yield Flow(COMMIT, Match(), assign(vetted=False), onward, priority=Priority.FALLBACK)
    yield Flow(COMMIT, Match(ct_state=valid), assign(vetted=True), onward)
    for kind, commit in commits():
        yield Flow(COMMIT, Match(**kind), commit, assign(vetted=True), onward, priority=Priority.EXCEPTION)
