"""What gets from one class of ends to another, before and after, for every port and protocol."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from controller.debug.trace import hosts
from controller.debug.trace.packet import DESTINATION_PORT, SOURCE
from controller.debug.trace.paths import TracedPath
from controller.debug.trace.request import TraceRequest
from controller.debug.trace.tracer import follow_ways
from controller.debug.trace.traffic import first_packet
from controller.debug.what_if.ends import EndClass, Member, is_service
from controller.debug.what_if.scope import Scope, leaves
from controller.debug.what_if.services import Services, Space, lowest
from controller.debug.what_if.worlds import World, Worlds
from controller.model.floatingip import FloatingIp
from controller.model.network import Network
from controller.model.port import Port
from controller.pipeline.indexes import PORTS_WITH_ADDRESS
from controller.turns import take_turn

_SIZE = 68
_MOST_WAYS = 500
# How well something gets through: one way or both, and by some of a service's members or by all.
_NOT, _ONE_WAY, _BOTH_WAYS = range(3)


class Effect(NamedTuple):
    is_lost: bool
    # It concerns one direction only, or some of a service's members.
    is_partial: bool
    # The port that gets it, or nothing for the outside.
    receiver_id: str
    # The ids of the changed resources that have a flow on its way.
    causes: frozenset[str]


@dataclass(slots=True)
class Finding:
    source: EndClass
    target: EndClass
    # The member of `target` that was traced.
    tried: Member
    effect: Effect
    services: dict[Space, int] = field(default_factory=lambda: defaultdict(int))
    # As the receiver sees them today, or None if NAT hides the sender or a member is chosen for it.
    arriving: dict[Space, int] | None = field(default_factory=lambda: defaultdict(int))


@dataclass(slots=True)
class _Outcome:
    # By receiver.
    grades: dict[str, int]
    paths: list[TracedPath]


class Pair:
    def __init__(
        self, worlds: Worlds, scope: Scope, source: EndClass, target: EndClass, changed: set[str]
    ) -> None:
        self._worlds, self._scope, self._changed = worlds, scope, changed
        self._source, self._target, self.findings = source, target, dict[Effect, Finding]()
        self._sender = source.members[0]
        others = (each for each in target.members if each.port_id != self._sender.port_id or not each.port_id)
        self._tried = next(others, None)

    async def explore(self, services: Services, wire: str) -> AsyncIterator[None]:
        """It yields after each class of packets. `wire` is where the outside sends."""
        if (tried := self._tried) is None:
            return
        for space, part in self._parts(tried):
            left = part & services[space]
            while left:
                number, alike, outcomes = lowest(left), left, []
                for world in self._worlds:
                    await take_turn()
                    world.tables.begin(space, number, alike)
                    outcomes.append(await self._trace(world, tried, wire, space, number))
                    alike = world.tables.alike
                self._compare(tried, space, number, alike, *outcomes)
                left ^= alike
                yield

    def _parts(self, tried: Member) -> Iterator[tuple[Space, int]]:
        """A daemon tells apart ports that no flow does, and as a client it calls only those."""
        sending = [
            it for world in self._worlds if is_service(it := world.view.get(Port, self._sender.port_id))
        ]
        if sending:
            yield from ((Space.TCP, each) for each in self._ports_of(sending) if not self._target.region)
            return
        served = self._ports_of(self._service_at(world, tried) for world in self._worlds)
        for space in Space:
            own = served if space is Space.TCP else []
            yield from ((space, each) for each in (*own, space.whole(self._source.version) - sum(own)))

    def _ports_of(self, services: Iterable[Port | None]) -> list[int]:
        """The numbers that their parts name, each as a set."""
        parts = [each for port in services if port for each in self._scope.parts_of(port.device_id)]
        named = {it for each in parts for name, _, it in leaves(each) if name.endswith("_port")}
        return [1 << each for each in sorted(named)]

    def _service_at(self, world: World, tried: Member) -> Port | None:
        view, port_id = world.view, tried.port_id
        for holder in () if port_id or self._target.region else view.all(PORTS_WITH_ADDRESS, tried.address):
            if holder.device_id in self._scope.keys and (floating := view.get(FloatingIp, holder.device_id)):
                port_id = floating.port_id or ""
        return port if is_service(port := view.get(Port, port_id)) else None

    async def _trace(self, world: World, tried: Member, wire: str, space: Space, number: int) -> _Outcome:
        view, address = world.view, self._sender.address
        meant = view.get(Port, tried.port_id) if self._target.sends else None
        if port := view.get(Port, self._sender.port_id):
            sender = hosts.on_port(view, port, address)
        elif network := view.get(Network, wire):
            # Other projects may use the same addresses.
            towards = frozenset([meant.network_id] if meant else ())
            sender = replace(hosts.stranger(view, network, address), towards=towards)
        else:
            return _Outcome({}, [])
        packet = first_packet(address, tried.address, space.traffic(number), _SIZE)
        request = TraceRequest(sender, tried.address, meant, space.value, packet)
        ways = await follow_ways(world.flows, world.names, request, world.fabric, _MOST_WAYS)
        service, levels = self._service_at(world, tried), defaultdict[str | None, list[int]](list)
        for out, back in ways:
            level = _NOT if out[-1].why else _ONE_WAY if back and back[-1].why else _BOTH_WAYS
            if level == _ONE_WAY and space in (Space.PING, Space.TCP):
                level = _NOT
            levels[service.id if service else self._receiver(out[0], tried)].append(level)
        grades = {key: min(each) + max(each) for key, each in levels.items() if key is not None}
        return _Outcome(grades, [path for way in ways for paths in way for path in paths])

    def _receiver(self, path: TracedPath, tried: Member) -> str | None:
        """None if it is not what the address stands for: a router, say, or the wire for a deleted address."""
        if (host := path.receiver) is None or path.packet.is_echo_reply:
            return None
        port_id = host.port.id if host.port and host.port.id in self._scope.keys else ""
        if port_id and port_id == self._sender.port_id and not self._source.members[1:]:
            return None
        if self._target.region:
            return port_id if (port_id and host.forwards) or (not port_id and self._sender.port_id) else None
        return port_id if port_id and not host.forwards and tried.port_id in ("", port_id) else None

    def _compare(
        self, tried: Member, space: Space, number: int, alike: int, old: _Outcome, new: _Outcome
    ) -> None:
        for receiver_id in old.grades.keys() | new.grades.keys():
            before, after = old.grades.get(receiver_id, _NOT), new.grades.get(receiver_id, _NOT)
            if before == after:
                continue
            effect = Effect(
                after < before, abs(before - after) < 2 * _BOTH_WAYS, receiver_id, self._causes(old, new)
            )
            finding = self.findings.setdefault(effect, Finding(self._source, self._target, tried, effect))
            finding.services[space] |= alike
            if finding.arriving is None or not effect.is_lost:
                continue
            arrival = old.paths[0]
            is_direct = arrival.receiver and arrival.receiver.port and arrival.receiver.port.id == receiver_id
            if arrival.packet.address(SOURCE) != self._sender.address:
                finding.arriving = None
            elif is_direct and space in (Space.TCP, Space.UDP) and arrival.packet[DESTINATION_PORT] != number:
                finding.arriving[space] |= 1 << arrival.packet[DESTINATION_PORT]
            else:
                finding.arriving[space] |= alike

    def _causes(self, *outcomes: _Outcome) -> frozenset[str]:
        if len(self._changed) == 1:
            return frozenset(self._changed)
        visits = [visit for outcome in outcomes for path in outcome.paths for visit in path.visits]
        entries = [each for visit in visits if visit.flow for each in (*visit.flow.sources, *visit.grounds)]
        met = {id_ for each in entries for id_ in (each.origin.record_id, each.origin.resource_id)}
        return frozenset(met & self._changed or self._changed)
