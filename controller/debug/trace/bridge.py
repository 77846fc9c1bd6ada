"""One bridge at work on one packet. It knows the actions, and no table in particular."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from controller.debug.installed_flows import table_at
from controller.debug.trace.conntrack import Conntrack
from controller.debug.trace.packet import DESTINATION, DESTINATION_PORT, SOURCE, SOURCE_PORT, Packet
from controller.debug.trace.tables import Tables, Visit
from controller.model.node import Node
from controller.pipeline import actions as a
from controller.pipeline import fields as f
from controller.pipeline.flow import Flow, Match
from controller.pipeline.table import Table
from controller.pipeline.values import NO_PORT, UNTAGGED, tagged
from controller.southbound.openflow.decoder import Foreign

# Open vSwitch gives up on a packet here too.
_MOST_LOOKUPS = 4096
_FIRST_TABLE = 0
_DESTINATIONS = {f.IPV4_DST, f.TCP_DST, f.UDP_DST}


@dataclass(slots=True)
class Translation:
    before: Packet
    after: Packet


@dataclass(slots=True)
class Egress:
    node: Node
    role: str
    ofport: int
    packet: Packet


TraceEvent = Visit | Translation | Egress
Trail = list[TraceEvent]


@dataclass(slots=True)
class _Branch:
    """A packet and its history. Jumps share one, and a recirculation starts another."""

    packet: Packet
    trail: Trail
    # NAT without a recirculation changes the packet, but not what the later tables see.
    unseen: Translation | None = None
    # Where a hash is due. A real client's port is unknown, so the next table's flows tell what it may be.
    hashed: f.Field | None = None

    def real_packet(self) -> Packet:
        packet = self.packet.copy()
        if self.unseen:
            for each in (SOURCE, DESTINATION, SOURCE_PORT, DESTINATION_PORT):
                if self.unseen.after[each] != self.unseen.before[each]:
                    packet[each] = self.unseen.after[each]
        return packet


@dataclass(slots=True)
class BridgeResult:
    # Each trail ends in its `Egress`.
    sent: list[tuple[Egress, Trail]] = field(default_factory=list)
    # Each ends in the visit where the packet stopped, for good or for a reason that cannot be followed.
    stopped: list[Trail] = field(default_factory=list)
    for_controller: list[Packet] = field(default_factory=list)
    looped: bool = False


class SimulatedBridge:
    def __init__(self, tables: Tables, conntrack: Conntrack, node: Node, role: str) -> None:
        self._tables, self._conntrack, self._node, self._role = tables, conntrack, node, role
        self._result = BridgeResult()
        self._calls: list[tuple[_Branch, Iterator[a.Action]]] = []

    async def run(self, packet: Packet, trail: Trail, start: Table | None = None) -> BridgeResult:
        self._call(_Branch(packet, list(trail)), start or table_at(self._role, _FIRST_TABLE))
        lookups, latest = 0, trail
        while self._calls and not self._result.looped:
            branch, actions = self._calls[-1]
            action = next(actions, None)
            if action is None:
                self._calls.pop()
            elif isinstance(action, a.Set) and action.field not in _DESTINATIONS:
                branch.packet[action.field] = action.value
            elif isinstance(action, a.Resubmit):
                place = self._node, self._role, action.table, branch.packet
                if result := branch.hashed:
                    branch.packet[result], branch.hashed = await self._tables.hash_for(*place, result), None
                visit = await self._tables.look_up(*place)
                branch.trail.append(visit)
                self._calls.append((branch, iter(visit.flow.actions if visit.flow else ())))
                lookups, latest = lookups + 1, branch.trail
                self._result.looped = lookups > _MOST_LOOKUPS
            else:
                self._apply(branch, action)
        if not (self._result.sent or self._result.stopped):
            self._result.stopped.append(latest)
        return self._result

    def _call(self, branch: _Branch, table: Table) -> None:
        self._calls.append((branch, iter([a.Resubmit(table)])))

    def _apply(self, branch: _Branch, action: a.Action) -> None:
        packet = branch.packet
        match action:
            case a.Copy():
                source, destination = action.source, action.destination
                packet.write(destination, packet[source], min(source.bits, destination.bits))
            case a.Output():
                self._output(branch, action.ofport)
            case a.OutputTo():
                self._output(branch, packet[action.field])
            case a.Ct():
                self._track(branch, action)
            case a.Set():
                _rewrite(branch, action)
            case a.PushVlan():
                packet[f.VLAN] = tagged(0)
            case a.PopVlan():
                packet[f.VLAN] = UNTAGGED
            case a.DecrementTtl():
                packet[f.TTL] -= 1
            case a.CheckSize(size, result):
                packet[result] = packet.frame_size > size
            case a.FindLive(ofports, result):
                packet[result] = NO_PORT if self._tables.is_fenced(self._node) else ofports[0]
            case a.CtClear():
                packet.untrack()
            case a.Hash(_, result):
                branch.hashed = result
            case a.Learn(table, value):
                learned = Match(**{each.destination.name: packet[each.source] for each in action.matches})
                self._tables.presume(Flow(table, learned, a.Set(action.result, packet[value])), self._node.id)
                if action.succeeded:
                    packet[action.succeeded] = self._tables.count_learned(self._node, action) < action.limit
            case a.ToController():
                self._result.for_controller.append(packet.copy())
            case a.Clone():
                pass  # only other gateways' conntrack gets the copy
            case a.Police():
                pass  # one packet exceeds no rate
            case a.Drop() | Foreign():
                self._result.stopped.append(_up_to(branch.trail, action))
            case _:
                raise TypeError(f"{action!r} cannot be traced")

    def _track(self, branch: _Branch, action: a.Ct) -> None:
        before = branch.real_packet()
        translation = Translation(before, self._conntrack.track(self._node.id, before, action))
        if not action.on_copy:
            branch.packet.untrack()
        if action.table:
            again = translation.after.copy()
            again.recirculations += 1
            self._call(_Branch(again, [*branch.trail, translation]), action.table)
        elif action.nat and not action.on_copy:
            branch.unseen = translation
            branch.trail.append(translation)

    def _output(self, branch: _Branch, ofport: int) -> None:
        arrival = branch.packet[f.IN_PORT]
        if ofport not in (arrival, NO_PORT):
            ofport = arrival if ofport == a.BACK else ofport
            output = Egress(self._node, self._role, ofport, branch.real_packet())
            self._result.sent.append((output, [*branch.trail, output]))


def _rewrite(branch: _Branch, action: a.Set) -> None:
    """An address and a port that one flow sets are one translation."""
    before = branch.packet.copy()
    if isinstance(last := branch.trail[-1], Translation):
        before = last.before
        branch.trail.pop()
    branch.packet[action.field] = action.value
    branch.trail.append(Translation(before, branch.packet.copy()))


def _up_to(trail: Trail, action: a.Action) -> Trail:
    """Without the tables that the action's flow called first."""
    last = max(
        index
        for index, event in enumerate(trail)
        if isinstance(event, Visit) and event.flow and action in event.flow.actions
    )
    return trail[: last + 1]
