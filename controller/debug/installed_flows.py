"""Flows that a switch holds, recognised by their bytes as the values that apps wrote."""

from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import cache, partial
from typing import Protocol

from controller.engine.nodes.bridges import OWN_BRIDGES
from controller.model.node import Node
from controller.pipeline.actions import Action, Drop
from controller.pipeline.drops import DropReason
from controller.pipeline.flow import Flow
from controller.pipeline.program import Absent, View
from controller.pipeline.table import TABLES, Bridge, Table
from controller.planner.entries import Entry, Origin
from controller.planner.wanted import NodeWants
from controller.southbound.openflow import cookies, decoder, messages
from controller.southbound.openflow.encoder import encode_actions, encode_key, in_our_order, is_conjunction
from controller.southbound.openflow.messages import DumpedFlow

# From one request to the next, since most flows that a packet meets are the same for all packets.
_remembered: dict[tuple[str, str, bytes, bytes], tuple[Action, ...]] = {}
_MOST_REMEMBERED = 1 << 13


class FlowState(StrEnum):
    WANTED = "wanted"
    LEARNED = "learned"
    # Baryon wants a flow with this match, but not this one.
    CHANGED = "changed"
    # It has Baryon's cookie, and nothing wants it.
    STALE = "stale"
    FOREIGN = "foreign"
    # Wanted, and not held at all.
    MISSING = "missing"


@cache
def table_at(role: str, number: int) -> Table:
    bridge = Bridge(role) if role in OWN_BRIDGES else Bridge.PROVIDER
    declared = (each for each in TABLES.values() if (each.bridge, each.number) == (bridge, number))
    return next(declared, None) or Table(bridge, number, f"table{number}", "Not one of Baryon's tables")


@dataclass(frozen=True, slots=True)
class InstalledFlow:
    node: Node
    # A role, or a provider bridge's name.
    role: str
    key: bytes
    cookie: int
    actions: tuple[Action, ...]
    standing: FlowState
    # What the apps that want a flow with this match gave.
    sources: list[Entry]
    statistics: bytes = b""

    @property
    def table(self) -> Table:
        return table_at(self.role, self.key[0])

    @property
    def priority(self) -> int:
        return decoder.priority_of(self.key)

    @property
    def reason(self) -> DropReason | None:
        return next((action.reason for action in self.actions if isinstance(action, Drop)), None)

    @property
    def is_drift(self) -> bool:
        if self.standing is FlowState.FOREIGN:
            return self.role in OWN_BRIDGES
        return self.standing not in (FlowState.WANTED, FlowState.LEARNED)


class Plan(Protocol):
    @property
    def view(self) -> View: ...

    def wants(self, node: Node) -> NodeWants: ...


class FlowIdentifier:
    """Runs each app again at most once for a record, so one serves a single request."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._written: dict[Origin, dict[tuple[str, bytes, bytes], Flow]] = {}

    def installed(self, node: Node, role: str, dumped: DumpedFlow) -> InstalledFlow:
        table = self._plan.wants(node).tables[role]
        wanted = table.flow(dumped.key) or table.flow(in_our_order(dumped.key))
        same = wanted is not None and messages.instructions(wanted.actions) == dumped.instructions
        actions = self._actions(wanted) if wanted and same else _parse(role, dumped.instructions)
        if wanted:
            standing = FlowState.WANTED if same and wanted.cookie == dumped.cookie else FlowState.CHANGED
        else:
            marks = {cookies.LEARNED: FlowState.LEARNED, cookies.OURS: FlowState.STALE}
            standing = marks.get(dumped.cookie & cookies.MARK_MASK, FlowState.FOREIGN)
        sources = list(table.sources(wanted.key)) if wanted else []
        return InstalledFlow(
            node, role, dumped.key, dumped.cookie, actions, standing, sources, dumped.statistics
        )

    def missing(self, node: Node, wanted: Entry) -> InstalledFlow:
        actions = self._actions(wanted)
        return InstalledFlow(
            node, wanted.bridge, wanted.key, wanted.cookie, actions, FlowState.MISSING, [wanted]
        )

    def _actions(self, entry: Entry) -> tuple[Action, ...]:
        """Conjunctions are parsed: they may join several apps', and one app can give thousands."""
        if is_conjunction(entry.actions):
            return _parse(entry.bridge, messages.instructions(entry.actions))
        if actions := _remembered.get(
            identity := (entry.origin.app.name, entry.bridge, entry.key, entry.actions)
        ):
            return actions
        origin, view = entry.origin, self._plan.view
        if origin not in self._written:
            written = self._written[origin] = {}
            with suppress(Absent):
                for parcel in origin.app.function(view, view.need(origin.app.model, origin.record_id)):
                    for flow in (item for item in parcel.items if isinstance(item, Flow)):
                        written[flow.bridge, encode_key(flow), encode_actions(flow.actions)] = flow
        known = self._written[origin].get((entry.bridge, entry.key, entry.actions))
        if known and not entry.cookie & cookies.DROPS:  # a drop's bytes do not tell its reason
            if len(_remembered) == _MOST_REMEMBERED:
                _remembered.clear()
            _remembered[identity] = known.actions
        return known.actions if known else _parse(entry.bridge, messages.instructions(entry.actions))


def _parse(role: str, instructions: bytes) -> tuple[Action, ...]:
    return decoder.read_actions(instructions, partial(table_at, role))
