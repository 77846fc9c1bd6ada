"""Planned tables for thousands of traces. They also tell for which other ports a trace would go the same way.

A look-up meets the flows that fit its packet in all but protocol and ports. Whether each of those fits the
packet's port narrows `alike`, so what is left of it in the end has met the same flows everywhere.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import groupby
from operator import or_
from typing import NamedTuple

from controller.debug.installed_flows import InstalledFlow
from controller.debug.trace.packet import Packet
from controller.debug.trace.sources import PlannedFlows, as_dumped
from controller.debug.trace.tables import Tables, Visit, complete, is_clause
from controller.debug.what_if.services import Space, matching
from controller.debug.what_if.shapes import PORT_FIELDS, PROTOCOL_FIELDS, SERVICE_FIELDS, BridgeShapes, Shape
from controller.model.node import Node
from controller.pipeline import fields as f
from controller.pipeline.actions import Conjunction
from controller.pipeline.table import Table
from controller.planner.entries import Entry
from controller.southbound.openflow import decoder
from controller.turns import in_slices, paced

_VARIABLE = {Space.PING: (), Space.TCP: PORT_FIELDS, Space.UDP: PORT_FIELDS, Space.OTHER: PROTOCOL_FIELDS}


class _Candidate(NamedTuple):
    flow: InstalledFlow
    # What it asks of protocol and ports: each field with its value and mask.
    conditions: tuple[tuple[f.Field, int, int], ...]
    # If not, it is a conjunction's clause.
    is_ordinary: bool


@dataclass(slots=True)
class _Index:
    """Of one table of one node."""

    shapes: list[Shape]
    # All the bits that any shape reads, and by their values the flows that may fit.
    read: int
    found: dict[int, list[_Candidate]]


class IndexedTables(Tables):
    def __init__(self, flows: PlannedFlows, twin: "IndexedTables | None" = None) -> None:
        """It uses again what a `twin` has worked out for the flows that both have."""
        super().__init__(flows)
        self._planned = flows
        self._indexes: dict[tuple[str, str, Table], _Index] = {}
        self._added: set[tuple[str, str]] = set()
        self._shapes: dict[str, BridgeShapes] = twin._shapes if twin else defaultdict(BridgeShapes)
        self._known: dict[tuple[str, Entry], _Candidate] = twin._known if twin else {}
        self._variable: tuple[f.Field, ...] = ()
        self._number = self.alike = 0

    def begin(self, space: Space, number: int, among: int) -> None:
        self._variable, self._number, self.alike, self.ways = _VARIABLE[space], number, among, 1

    async def look_up(self, node: Node, role: str, table: Table, packet: Packet) -> Visit:
        """Most end at once, at a flow that asks nothing of protocol or ports."""
        index = self._indexes.get((node.id, role, table))
        if index and (candidates := index.found.get(packet.bits & index.read)):
            flow, conditions, is_ordinary = candidates[0]
            if is_ordinary and not conditions and not (self.presumed and self._has_presumed(table)):
                return Visit(node, role, table, packet.copy(), flow)
        return await self._look_up(node, role, table, packet.copy())

    def _has_presumed(self, table: Table) -> bool:
        return table in [each.table for each in self.presumed]

    async def drift_along(self, trail: list[Visit]) -> None:
        """Planned flows have none."""

    async def _matching(
        self, node: Node, role: str, table: Table, packet: Packet
    ) -> Iterator[list[InstalledFlow]]:
        index = self._indexes.get((node.id, role, table)) or await self._index(node, role, table)
        values = packet.bits & index.read
        if (candidates := index.found.get(values)) is None:
            candidates = index.found[values] = await self._candidates(node, role, index, packet)
        found = []
        for flow, conditions, is_ordinary in candidates:
            if not conditions or self._fits(packet, conditions):
                found.append(flow)
                if is_ordinary:
                    return iter([found]) if len(found) == 1 else _by_priority(found)
        return _by_priority(found)

    def _fits(self, packet: Packet, conditions: tuple[tuple[f.Field, int, int], ...]) -> bool:
        """A field that holds the number that is being tried is taken to hold whichever is."""
        numbers = None
        for field, value, mask in conditions:
            if (held := packet[field]) == self._number and field in self._variable:
                taken = matching(value, mask, field.bits)
                numbers = taken if numbers is None else numbers & taken
            elif held & mask != value:
                return False
        if numbers is None:
            return True
        fits = bool(numbers & 1 << self._number)
        self.alike = self.alike & numbers if fits else self.alike ^ self.alike & numbers
        return fits

    async def _index(self, node: Node, role: str, table: Table) -> _Index:
        bridge = self._shapes[role]
        if (node.id, role) not in self._added:
            await in_slices(bridge.add(self._planned.parts(node, role)))
            self._added.add((node.id, role))
        await in_slices(bridge.sort_out(table.number))
        shapes = bridge.of(table.number)
        index = _Index(shapes, reduce(or_, (each.read for each in shapes), 0), {})
        return self._indexes.setdefault((node.id, role, table), index)

    async def _candidates(self, node: Node, role: str, index: _Index, packet: Packet) -> list[_Candidate]:
        """In order of precedence, without the conjunctions that no port could complete."""
        keys = [key for shape in index.shapes for key in shape.keys_for(packet.bits)]
        entries = self._planned.flows_under(node, role, keys)
        found = [self._identify(node, role, each) async for each in paced(entries)]
        found.sort(key=lambda each: (-each.flow.priority, not each.is_ordinary))
        possible = complete([each.flow for each in found if not each.is_ordinary]).keys()
        kept = []
        for each in found:
            if each.is_ordinary:
                kept.append(each)
            elif own := [
                it for it in each.flow.actions if isinstance(it, Conjunction) and it.number in possible
            ]:
                kept.append(each._replace(flow=replace(each.flow, actions=tuple(own))))
        return kept

    def _identify(self, node: Node, role: str, entry: Entry) -> _Candidate:
        if (known := self._known.get((node.id, entry))) is None:
            conditions = tuple(
                (field, value >> field.offset & own, mask >> field.offset & own)
                for oxm, (value, mask) in decoder.read_match(entry.key).items()
                for field in SERVICE_FIELDS.get(oxm, ())
                if mask >> field.offset & (own := (1 << field.bits) - 1)
            )
            flow = self._identifier.installed(node, role, as_dumped(entry))
            known = self._known[node.id, entry] = _Candidate(flow, conditions, not is_clause(flow))
        return known


def _by_priority(flows: list[InstalledFlow]) -> Iterator[list[InstalledFlow]]:
    return (list(each) for _, each in groupby(flows, lambda flow: flow.priority))
