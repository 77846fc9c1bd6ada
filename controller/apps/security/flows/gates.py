"""The way out of a port with port security and the way into it: conntrack, the rules, and their verdict."""

from collections.abc import Iterator

from controller.apps.security.flows import tables as own
from controller.apps.security.flows.tables import FilterReason
from controller.model.derived import Cloud, LivePort
from controller.model.port import Port
from controller.pipeline import tables as t
from controller.pipeline import values as v
from controller.pipeline.actions import CtClear, Drop, OutputTo, Resubmit, assign
from controller.pipeline.audience import EVERY_NODE, Parcel, node
from controller.pipeline.conntrack import commits, track
from controller.pipeline.drops import Reason
from controller.pipeline.fields import OUTLET, ZONE
from controller.pipeline.filters import READ_ACL_FIELDS, STATELESS, begin
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import View, app
from controller.pipeline.table import Priority
from controller.pipeline.traffic import ALWAYS_IN, ALWAYS_OUT, ETH_TYPES


def _enter() -> Iterator[Flow]:
    for kind in ALWAYS_OUT:
        yield Flow(own.EGRESS, Match(**kind), Resubmit(t.FIND_SOURCE), priority=Priority.OVERRIDE)
    for kind in ALWAYS_IN:
        yield Flow(t.INGRESS, Match(**kind), OutputTo(OUTLET), priority=Priority.OVERRIDE)
    for eth_type in ETH_TYPES.values():
        for table, start in ((own.EGRESS, ()), (t.INGRESS, begin(arriving=True))):
            yield Flow(table, Match(eth_type=eth_type), start, track(ZONE, own.ACL_VERDICT))
            stateless = Match(eth_type=eth_type, zone=STATELESS)
            yield Flow(table, stateless, start, Resubmit(own.ACL_VERDICT), priority=Priority.EXCEPTION)
        multicast = Match(eth_type=eth_type, eth_dst=v.MULTICAST)
        yield Flow(own.EGRESS, multicast, Resubmit(own.ACL_VERDICT), priority=Priority.DETAIL)


def _evaluate() -> Iterator[Flow]:
    """Conntrack calls ICMP invalid unless it asks or answers something. A rule may still allow it."""
    invalid = v.ct_state(invalid=True)
    to_rules = *READ_ACL_FIELDS, Resubmit(t.RULES)
    yield Flow(own.ACL_VERDICT, Match(), to_rules)
    yield Flow(
        own.ACL_VERDICT, Match(ct_state=invalid), Drop(Reason.INVALID_CONNECTION), priority=Priority.EXCEPTION
    )
    for eth_type, icmp in ((v.IPV4, v.ICMPV4), (v.IPV6, v.ICMPV6)):
        match = Match(eth_type=eth_type, ip_proto=icmp, fragment=v.NO_FRAGMENT, ct_state=invalid)
        yield Flow(own.ACL_VERDICT, match, CtClear(), to_rules, priority=Priority.OVERRIDE)


def _leave() -> Iterator[Flow]:
    for arriving, onward in ((False, Resubmit(t.FIND_SOURCE)), (True, OutputTo(OUTLET))):
        yield Flow(t.ALLOWED, Match(arriving=arriving), CtClear(), onward)
        for kind, commit in commits():
            match = Match(arriving=arriving, **kind)
            yield Flow(t.ALLOWED, match, commit, CtClear(), onward, priority=Priority.EXCEPTION)
    # A later fragment shows no port. Conntrack holds it, so if the first was refused it never comes out.
    valid = v.ct_state(tracked=True, invalid=False)
    for eth_type in ETH_TYPES.values():
        match = Match(arriving=True, eth_type=eth_type, fragment=v.ANY_FRAGMENT, ct_state=valid)
        yield Flow(t.ALLOWED, match, track(ZONE, own.COMMITTED, commit=True), priority=Priority.OVERRIDE)
    yield Flow(own.COMMITTED, Match(ct_state=valid), CtClear(), OutputTo(OUTLET))
    # A flood that passes a port by has lost nothing.
    yield Flow(own.DENIED, Match(flooded=True), assign(outlet=0), priority=Priority.EXCEPTION)


@app(Cloud)
def filter_packets(view: View, cloud: Cloud) -> Iterator[Parcel]:
    forged = Flow(own.EGRESS, Match(forged=True), Resubmit(own.DENIED), priority=Priority.VETO)
    yield EVERY_NODE.gets(forged, *_enter(), *_evaluate(), *_leave())


@app(LivePort)
def count_refusals(view: View, live: LivePort) -> Iterator[Parcel]:
    """The table's miss would drop these too, but could not say whose they were."""
    if view.need(Port, live.id).filtered:
        yield node(live.node_id).gets(
            Flow(own.DENIED, Match(guest=live.key, forged=True), Drop(FilterReason.FORGED_SOURCE)),
            Flow(
                own.DENIED,
                Match(guest=live.key, forged=False, ingress=False),
                Drop(FilterReason.NO_EGRESS_RULE),
            ),
            Flow(
                own.DENIED,
                Match(guest=live.key, forged=False, ingress=True),
                Drop(FilterReason.NO_INGRESS_RULE),
            ),
        )
