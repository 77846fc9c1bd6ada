"""Planned tables for thousands of traces. They also tell for which other ports a trace would go the same way.

A look-up meets the flows that fit its packet in all but protocol and ports. Whether each of those fits the
packet's port narrows `alike`, so what is left of it in the end has met the same flows everywhere.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, groupby
from typing import NamedTuple

from controller.debug.installed_flows import InstalledFlow
from controller.debug.trace.packet import Packet
from controller.debug.trace.sources import PlannedFlows, as_dumped
from controller.debug.trace.tables import Tables, Visit, complete, is_clause
from controller.debug.what_if.services import Space, matching
from controller.model.node import Node
from controller.pipeline import fields as f
from controller.pipeline.actions import Conjunction
from controller.pipeline.table import Table
from controller.planner.entries import Entry
from controller.southbound.openflow import decoder
from controller.southbound.openflow.encoder import MATCH_OFFSET, match_tlvs
from controller.turns import paced, take_turn

_PROTOCOLS = f.IP_PROTO, f.CT_PROTO, f.PROTOCOL
_PORTS = f.TCP_SRC, f.TCP_DST, f.UDP_SRC, f.UDP_DST, f.SCTP_SRC, f.SCTP_DST, f.CT_TP_DST, f.SERVICE
_OTHERS = f.CT_TP_SRC, f.MESSAGE_TYPE, f.ICMPV4_TYPE, f.ICMPV4_CODE, f.ICMPV6_TYPE, f.ICMPV6_CODE
_VARIABLE = {Space.PING: (), Space.TCP: _PORTS, Space.UDP: _PORTS, Space.OTHER: _PROTOCOLS}
_SERVICE_FIELDS = {
    oxm: [each for each in (*_PROTOCOLS, *_PORTS, *_OTHERS) if each.oxm == oxm]
    for oxm in {each.oxm for each in (*_PROTOCOLS, *_PORTS, *_OTHERS)}
}
_KEYS_A_STEP = 2000


class _Candidate(NamedTuple):
    flow: InstalledFlow
    # What it asks of protocol and ports: each field with its value and mask.
    conditions: tuple[tuple[f.Field, int, int], ...]


class _Shape:
    """The flows that match the same bits, found by their values as a switch's classifier finds them."""

    def __init__(self, key: bytes) -> None:
        # Of a key read as one number: each field with its mask and its place, but for protocol and ports.
        self.fields: list[tuple[f.Field, int, int]] = []
        self.flows: dict[int, list[Entry]] = defaultdict(list)
        self.values, self.layout = 0, (1 << 8 * (len(key) - MATCH_OFFSET)) - 1
        end = MATCH_OFFSET + 4
        for tlv in match_tlvs(key):
            oxm, (_, mask) = decoder.read_tlv(tlv)
            bits, end = decoder.width(oxm), end + len(tlv)
            place = 8 * (len(key) - end) + bits * (tlv[2] & 1)
            self.layout &= ~((1 << bits) - 1 << place)
            for each in _SERVICE_FIELDS.get(oxm, ()):
                mask &= ~((1 << each.bits) - 1 << each.offset)
            if mask:
                self.fields.append((f.Field(oxm, oxm, bits), mask, place))
                self.values |= mask << place
        self.sample = int.from_bytes(key) & self.layout


@dataclass(slots=True)
class _Index:
    shapes: list[_Shape]
    # All the bits that any shape reads, and by their values the flows that may fit.
    read: list[tuple[f.Field, int]]
    found: dict[tuple[int, ...], list[_Candidate]]


class IndexedTables(Tables):
    def __init__(self, flows: PlannedFlows, twin: "IndexedTables | None" = None) -> None:
        """It uses again what a `twin` has worked out for the flows and tables that both have."""
        super().__init__(flows)
        self._entries = flows.entries
        self._indexes: dict[tuple[str, str, int], _Index] = {}
        self._twin = twin
        self._known: dict[tuple[str, Entry], _Candidate] = twin._known if twin else {}
        self._space, self._number, self.alike = Space.PING, 0, 0

    def begin(self, space: Space, number: int, among: int) -> None:
        self._space, self._number, self.alike, self.ways = space, number, among, 1

    async def drift_along(self, trail: list[Visit]) -> None:
        """Planned flows have none."""

    async def _matching(
        self, node: Node, role: str, table: Table, packet: Packet
    ) -> Iterator[list[InstalledFlow]]:
        index = self._indexes.get((node.id, role, table.number)) or await self._index(node, role, table)
        values = tuple([packet[field] & mask for field, mask in index.read])
        if (candidates := index.found.get(values)) is None:
            candidates = index.found[values] = await self._candidates(node, role, index, packet)
        found = []
        for flow, conditions in candidates:
            if not conditions or self._fits(packet, conditions):
                found.append(flow)
                if not is_clause(flow):
                    return iter([found]) if len(found) == 1 else _by_priority(found)
        return _by_priority(found)

    def _fits(self, packet: Packet, conditions: tuple[tuple[f.Field, int, int], ...]) -> bool:
        """A field that holds the number that is being tried is taken to hold whichever is."""
        numbers = None
        for field, value, mask in conditions:
            if (held := packet[field]) == self._number and field in _VARIABLE[self._space]:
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
        place = node.id, role, table.number
        await take_turn()
        entries, twin = self._entries(node, role, table.number), self._twin
        if twin and place in twin._indexes and entries == twin._entries(node, role, table.number):
            return self._indexes.setdefault(place, twin._indexes[place])
        by_length: dict[int, list[_Shape]] = defaultdict(list)
        async for start in paced(range(0, len(entries), _KEYS_A_STEP)):
            for entry in entries[start : start + _KEYS_A_STEP]:
                number, shapes = int.from_bytes(entry.key), by_length[len(entry.key)]
                for shape in shapes:
                    if number & shape.layout == shape.sample:
                        break
                else:
                    shapes.append(shape := _Shape(entry.key))
                shape.flows[number & shape.values].append(entry)
        shapes, read = list(chain(*by_length.values())), defaultdict[str, int](int)
        for field, mask, _ in chain(*(shape.fields for shape in shapes)):
            read[field.oxm] |= mask
        fields = [(f.Field(oxm, oxm, decoder.width(oxm)), mask) for oxm, mask in read.items()]
        return self._indexes.setdefault(place, _Index(shapes, fields, {}))

    async def _candidates(self, node: Node, role: str, index: _Index, packet: Packet) -> list[_Candidate]:
        """In order of precedence, without the conjunctions that no port could complete."""
        entries = [
            entry
            for shape in index.shapes
            for entry in shape.flows.get(
                sum([(packet[field] & mask) << place for field, mask, place in shape.fields]), ()
            )
        ]
        found = [self._identify(node, role, each) async for each in paced(entries)]
        found.sort(key=lambda each: (-each.flow.priority, is_clause(each.flow)))
        possible = complete([each.flow for each in found if is_clause(each.flow)]).keys()
        kept = []
        for each in found:
            if not is_clause(each.flow):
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
                for field in _SERVICE_FIELDS.get(oxm, ())
                if mask >> field.offset & (own := (1 << field.bits) - 1)
            )
            flow = self._identifier.installed(node, role, as_dumped(entry))
            known = self._known[node.id, entry] = _Candidate(flow, conditions)
        return known


def _by_priority(flows: list[InstalledFlow]) -> Iterator[list[InstalledFlow]]:
    return (list(each) for _, each in groupby(flows, lambda flow: flow.priority))
