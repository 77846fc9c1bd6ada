"""The switches' tables, each fetched when a packet first meets it, and the look-up in one."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, filterfalse, groupby, islice
from typing import NamedTuple

from controller.debug.installed_flows import FlowIdentifier, FlowState, InstalledFlow
from controller.debug.trace.packet import Packet
from controller.debug.trace.sources import FLOWS_A_STEP, FlowSource
from controller.model.node import Node
from controller.pipeline.actions import Action, Conjunction, Learn
from controller.pipeline.fields import CONJUNCTION, FLOODED, GUEST, Field
from controller.pipeline.flow import Flow
from controller.pipeline.table import Table
from controller.pipeline.tables import RULES
from controller.planner.entries import Entry
from controller.southbound.openflow import cookies, decoder
from controller.southbound.openflow.encoder import encode_actions, encode_key, in_our_order
from controller.southbound.openflow.messages import DumpedFlow


class Presumed(NamedTuple):
    """A flow that a switch would have learned by now."""

    # Empty for every node.
    node_id: str
    table: Table
    key: bytes
    actions: tuple[Action, ...]


@dataclass(slots=True)
class Visit:
    """A packet, as it was when it entered a table, and the flow that took it."""

    node: Node
    role: str
    table: Table
    packet: Packet
    flow: InstalledFlow | None
    # If that is a conjunction's flow, those that met its conditions.
    clauses: tuple[InstalledFlow, ...] = ()

    @property
    def grounds(self) -> tuple[Entry, ...]:
        """What their apps gave for it."""
        return tuple(
            source
            for flow in self.clauses
            for action in flow.actions
            if isinstance(action, Conjunction) and action.number == self.packet[CONJUNCTION]
            for source in flow.sources
            if encode_actions([action]) in source.actions
        )


class Tables:
    def __init__(self, flows: FlowSource) -> None:
        self._flows, self._identifier = flows, FlowIdentifier(flows)
        self._dumps: dict[tuple[str, str, int], list[list[DumpedFlow]]] = {}
        # In the order in which they count.
        self.presumed: tuple[Presumed, ...] = ()
        # Which outcome each hash is taken to have, and the most that one has had.
        self._way, self.ways = 0, 1
        # By a port's key, where its rules were asked about a flood.
        self.offers: dict[int, Visit] = {}

    def start_over(self, way: int) -> None:
        self._way = way
        self.presumed = ()

    async def hash_for(self, node: Node, role: str, table: Table, packet: Packet, result: Field) -> int:
        """One of the values of `result` that the table, which is to read it, treats differently."""
        probe, values = packet.copy(), dict[bytes, int]()
        async for part in self._flows.paced(await self._dump(node, role, table.number)):
            for each in part:
                if probe.meet(each.key, result) and probe.matches(each.key):
                    values[each.instructions] = min(
                        probe[result], values.get(each.instructions, probe[result])
                    )
        self.ways = max(self.ways, len(values))
        return sorted(values.values())[self._way % len(values)] if values else 0

    def presume(self, flow: Flow, node_id: str = "") -> None:
        newest_first = Presumed(node_id, flow.table, encode_key(flow), flow.actions), *self.presumed
        self.presumed = tuple(sorted(newest_first, key=lambda each: not each.node_id))

    def count_learned(self, node: Node, learn: Learn) -> int:
        """The packet must have been looked up in that table before."""
        dump = self._dumps.get((node.id, learn.table.bridge, learn.table.number), ())
        return sum(flow.cookie == cookies.learned(learn.owner_key) for part in dump for flow in part)

    def is_fenced(self, node: Node) -> bool:
        return self._flows.is_fenced(node)

    async def look_up(self, node: Node, role: str, table: Table, packet: Packet) -> Visit:
        visit = await self._look_up(node, role, table, packet.copy())
        if table is RULES and packet[FLOODED]:
            self.offers[packet[GUEST]] = visit
        return visit

    async def _look_up(self, node: Node, role: str, table: Table, packet: Packet) -> Visit:
        for node_id, where, key, actions in self.presumed:
            if where is table and node_id in ("", node.id) and packet.matches(key):
                learned = InstalledFlow(node, role, key, 0, actions, FlowState.LEARNED, [])
                return Visit(node, role, table, packet, learned)
        # Conjunctions count only above the best ordinary flow.
        for flows in await self._matching(node, role, table, packet):
            if winner := next(filterfalse(is_clause, flows), None):
                return Visit(node, role, table, packet, winner)
            for number, clauses in complete(flows).items():
                packet[CONJUNCTION] = number
                again = chain.from_iterable(await self._matching(node, role, table, packet))
                if winner := next(filterfalse(is_clause, again), None):
                    return Visit(node, role, table, packet, winner, tuple(clauses))
            packet[CONJUNCTION] = 0
        return Visit(node, role, table, packet, None)

    async def _matching(
        self, node: Node, role: str, table: Table, packet: Packet
    ) -> Iterator[list[InstalledFlow]]:
        """Those of each priority, from the highest. To identify one can run its app, so that is put off."""
        parts = self._flows.paced(await self._dump(node, role, table.number))
        found = [each async for part in parts for each in part if packet.matches(each.key)]
        return (
            [self._identifier.installed(node, role, each) for each in flows]
            for _, flows in groupby(sorted(found, key=_precedence), _precedence)
        )

    async def drift_along(self, trail: list[Visit]) -> InstalledFlow | None:
        """The first flow on a packet's way that is not as Baryon wants it, or that it should have met."""
        absent: dict[tuple[str, str], list[Entry]] = {}
        for visit in trail:
            node, role, flow = visit.node, visit.role, visit.flow
            if (node.id, role) not in absent:
                absent[node.id, role] = await self._absent(node, role)
            for entry in absent[node.id, role]:
                outranked = flow and flow.priority > decoder.priority_of(entry.key)
                if entry.key[0] == visit.table.number and visit.packet.matches(entry.key) and not outranked:
                    return self._identifier.missing(node, entry)
            if flow and flow.is_drift:
                return flow
        return None

    async def _absent(self, node: Node, role: str) -> list[Entry]:
        """Of the tables that were fetched."""
        dumps = {number: dump for (*where, number), dump in self._dumps.items() if where == [node.id, role]}
        table, paced = self._flows.wants(node).tables[role], self._flows.paced
        wanted: dict[bytes, Entry] = {}
        async for flows in paced(table.flows_in_parts(FLOWS_A_STEP)):
            wanted.update((flow.key, flow) for flow in flows if flow.key[0] in dumps)
        async for part in paced(part for dump in dumps.values() for part in dump):
            for each in part:
                if not wanted.pop(each.key, None):
                    wanted.pop(in_our_order(each.key), None)
        return list(wanted.values())

    async def _dump(self, node: Node, role: str, number: int) -> list[list[DumpedFlow]]:
        """In parts, each of which is quick to go through."""
        if (node.id, role, number) not in self._dumps:
            flows = iter(await self._flows.table(node, role, number))
            parts = iter(lambda: list(islice(flows, FLOWS_A_STEP)), [])
            self._dumps[node.id, role, number] = [part async for part in self._flows.paced(parts)]
        return self._dumps[node.id, role, number]


def is_clause(flow: InstalledFlow) -> bool:
    return bool(flow.actions) and isinstance(flow.actions[0], Conjunction)


def _precedence(flow: DumpedFlow) -> int:
    return -decoder.priority_of(flow.key)


def complete(flows: list[InstalledFlow]) -> dict[int, list[InstalledFlow]]:
    """The conjunctions whose every condition one of the flows meets."""
    met: dict[tuple[int, int], dict[int, InstalledFlow]] = defaultdict(dict)
    for flow in flows:
        for action in flow.actions:
            if isinstance(action, Conjunction):
                met[action.number, action.clauses][action.clause] = flow
    return {
        number: list(found.values()) for (number, count), found in sorted(met.items()) if len(found) == count
    }
