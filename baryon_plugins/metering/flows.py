"""Puts a router's external packets to each of its labels, on the one node that routes them.

A label's counters are flows of their own, which no change of its rules or its routers rewrites.
"""

from collections.abc import Iterator
from functools import partial

from baryon_plugins.metering.model import DIRECTIONS, EGRESS, MeteringLabel, MeteringLabelRule, Reading
from controller.apps.routing.families import family_of
from controller.model.router import Router
from controller.pipeline.actions import Action, Resubmit, assign
from controller.pipeline.audience import Audience, Parcel, node, nodes_routing, users_of
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import Index, View, app
from controller.pipeline.stages import ROUTED, stage
from controller.pipeline.table import Bridge, Priority, declare
from controller.pipeline.values import UNKNOWN

PLUGIN = "metering"
_table = partial(declare, Bridge.INTEGRATION, plugin=PLUGIN)

# The label's key is in `mac`, which `next_hop` is about to overwrite.
# fmt: off
LABELS = _table(
    185, "metering_labels", "Put the packet to each of its router's labels",
    matches="router", sets="mac", leads_to="metering_rules next_hop", miss=ROUTED.name)
RULES = _table(
    186, "metering_rules", "Look-up: whether the label counts the packet",
    matches="mac to_outside eth_type ipv4_src ipv4_dst ipv6_src ipv6_dst", sets="mac",
    leads_to="metering_count", borrows=("mac", MeteringLabel))
COUNT = _table(
    187, "metering_count", "Count the packet for the label",
    matches="mac to_outside", sets="mac", borrows=("mac", MeteringLabel))
# fmt: on
STAGE = stage(LABELS, before=ROUTED, order=900)

_EVERY_PROJECT = None
_LABELS = Index(MeteringLabel, lambda label: [_EVERY_PROJECT if label.shared else label.project_id])
_DONE = assign(mac=UNKNOWN)


def _nodes_counting(label_id: str) -> Audience:
    return Audience("metering label", label_id)


def _of(label: MeteringLabel, direction: str, **more: int | str) -> Match:
    return Match(mac=label.key, to_outside=direction == EGRESS, **more)


def counter(label: MeteringLabel, direction: str) -> Flow:
    return Flow(COUNT, _of(label, direction), _DONE)


@app(Router)
def meter_router(view: View, router: Router) -> Iterator[Parcel]:
    if not router.gw_port_id:
        return
    if not (labels := view.all(_LABELS, router.project_id) + view.all(_LABELS, _EVERY_PROJECT)):
        return
    each_label: list[tuple[Action, ...]] = [(*assign(mac=label.key), Resubmit(RULES)) for label in labels]
    yield nodes_routing(router.id).gets(
        *STAGE.divert(Match(router=router.key, from_outside=True, to_outside=False)),
        *STAGE.divert(Match(router=router.key, from_outside=False, to_outside=True)),
        Flow(LABELS, Match(router=router.key), *each_label, STAGE.onward),
        *(_nodes_counting(label.id) for label in labels),
    )


@app(MeteringLabelRule)
def choose_packets(view: View, rule: MeteringLabelRule) -> Iterator[Parcel]:
    label = view.need(MeteringLabel, rule.metering_label_id)
    family = family_of(rule.source or rule.destination or "")
    ends = {family.source.name: rule.source, family.destination.name: rule.destination}
    match = _of(
        label, rule.direction, eth_type=family.eth_type, **{end: each for end, each in ends.items() if each}
    )
    yield _nodes_counting(label.id).gets(
        Flow(RULES, match, _DONE, priority=Priority.EXCEPTION)
        if rule.excluded
        else Flow(RULES, match, Resubmit(COUNT))
    )


@app(MeteringLabel)
def count(view: View, label: MeteringLabel) -> Iterator[Parcel]:
    yield _nodes_counting(label.id).gets(*(counter(label, direction) for direction in DIRECTIONS))


@app(Reading, about=lambda reading: reading.label_id)
def keep_counters(view: View, reading: Reading) -> Iterator[Parcel]:
    """A node that stops routing keeps its counters, or what they have not yet told would go with them."""
    yield node(reading.node_id).gets(users_of(PLUGIN), _nodes_counting(reading.label_id))
