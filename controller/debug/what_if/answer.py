"""The findings, grouped and put into the reader's names."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from controller.debug.names import label
from controller.debug.what_if.changes import Change
from controller.debug.what_if.ends import EndClass, Member, is_service
from controller.debug.what_if.mentions import EVERYWHERE, Region
from controller.debug.what_if.reach import Finding
from controller.debug.what_if.services import Space, in_words
from controller.debug.what_if.worlds import Worlds
from controller.model.network import Network
from controller.model.port import Port
from controller.model.resource import Resource
from controller.model.subnet import Subnet

_MOST_NAMED = 3
_OUTSIDE = "the outside"


@dataclass(frozen=True, slots=True)
class TrafficEnd:
    # None for the outside.
    port_id: str | None
    name: str
    # A port's address or pair, or the floating IP that leads to it. For the outside, its narrowest prefixes.
    addresses: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class AffectedTraffic:
    """From each source to each target but itself."""

    sources: list[TrafficEnd]
    targets: list[TrafficEnd]
    traffic: list[str]
    ip_version: int
    # Whether it concerns one direction only, or some of a load balancer's members.
    partial: bool
    because: str
    # Of lost traffic, whether some passed while Baryon listened. None if it could not tell.
    flowing: bool | None
    text: str


class _Kind(NamedTuple):
    is_lost: bool
    version: int
    traffic: tuple[str, ...]
    exceptions: tuple[str, ...]
    is_partial: bool
    causes: frozenset[str]
    flowing: bool | None


def targets_of(finding: Finding) -> list[Member]:
    """All of its class, unless the packet went to some other port."""
    receiver_id, tried = finding.effect.receiver_id, finding.tried
    return finding.target.members if receiver_id == tried.port_id else [Member(receiver_id, tried.address)]


class Wording:
    def __init__(self, worlds: Worlds, classes: Sequence[EndClass], changes: Sequence[Change]) -> None:
        self._worlds, self._changes = worlds, {each.record.id: each for each in changes}
        self._ends: dict[EndClass, frozenset[TrafficEnd]] = {}
        self._outside: dict[int, set[TrafficEnd]] = defaultdict(set)
        for each in classes:
            self._outside[each.version].update([self._region(each.region)] if each.region else [])

    def group(
        self, findings: Sequence[Finding], flowing: Mapping[int, bool]
    ) -> tuple[list[AffectedTraffic], list[AffectedTraffic]]:
        """The lost and the gained. `flowing` is by position."""
        by_target: dict[tuple[_Kind, frozenset[TrafficEnd]], set[TrafficEnd]] = defaultdict(set)
        for position, each in enumerate(findings):
            effect, version = each.effect, each.source.version
            traffic = tuple(in_words(each.services, version))
            rest = {space: space.whole(version) ^ each.services.get(space, 0) for space in Space}
            few = sum(map(int.bit_count, rest.values())) <= _MOST_NAMED and not rest[Space.PING]
            exceptions = tuple(in_words(rest, version)) if few else ()
            kind = _Kind(
                effect.is_lost,
                version,
                traffic,
                exceptions,
                effect.is_partial,
                effect.causes,
                flowing.get(position),
            )
            by_target[kind, self._targets(each)] |= self._named(each.source, each.source.members)
        by_sources: dict[tuple[_Kind, frozenset[TrafficEnd]], set[TrafficEnd]] = defaultdict(set)
        for (kind, targets), sources in by_target.items():
            by_sources[kind, frozenset(sources)] |= targets
        told: dict[bool, list[AffectedTraffic]] = {True: [], False: []}
        for (kind, senders), receivers in by_sources.items():
            told[kind.is_lost].append(self._tell(kind, senders, receivers))
        lost, gained = (
            sorted(each, key=lambda item: (not item.flowing, item.text)) for each in told.values()
        )
        return lost, gained

    def _targets(self, finding: Finding) -> frozenset[TrafficEnd]:
        if (region := finding.target.region) and (hop := finding.effect.receiver_id):
            end = self._region(region)
            return frozenset([TrafficEnd(hop, f"{end.name} through {self._name(hop)}", end.addresses)])
        members = targets_of(finding)
        return (
            self._named(finding.target, members)
            if members is finding.target.members
            else frozenset(map(self._port, members))
        )

    def _named(self, ends: EndClass, members: list[Member]) -> frozenset[TrafficEnd]:
        if ends not in self._ends:
            named = [self._region(ends.region)] if ends.region else map(self._port, members)
            self._ends[ends] = frozenset(named)
        return self._ends[ends]

    def _name(self, port_id: str) -> str:
        world = next(each for each in self._worlds if each.view.get(Port, port_id))
        port = world.view.need(Port, port_id)
        return world.names.of(port) if is_service(port) or not world.names.sees(port) else label(port)

    def _port(self, member: Member) -> TrafficEnd:
        versions = self._worlds.versions(Port, member.port_id)
        own = {each.ip_address for port in versions if isinstance(port, Port) for each in port.fixed_ips}
        is_plain = {each for each in own if (":" in each) == (":" in member.address)} == {member.address}
        name, address = self._name(member.port_id), member.prefix or member.address
        return TrafficEnd(member.port_id, name if is_plain else f"{name} at {address}", (address,))

    def _region(self, region: Region) -> TrafficEnd:
        names = self._worlds.after.names
        seen = [
            str(prefix).removesuffix(f"/{prefix.max_prefixlen}")
            for prefix, records in region.narrowest.items()
            if any(self._sees(each) for each in records if isinstance(each, Resource))
        ]
        subnets = [it for each in region.narrowest.values() for it in each if isinstance(it, Subnet)]
        if EVERYWHERE[region.version] in region.narrowest:
            return TrafficEnd(None, "the rest of the outside", (str(EVERYWHERE[region.version]),))
        if subnets:
            return TrafficEnd(
                None,
                f"other hosts on {names.of(names.view.get(Network, subnets[0].network_id))}",
                tuple(seen),
            )
        return TrafficEnd(None, _listing(seen) if seen else "a part of the outside", tuple(seen))

    def _sees(self, resource: Resource) -> bool:
        return any(
            each.names.sees(resource) for each in self._worlds if each.view.get(type(resource), resource.id)
        )

    def _collapsed(self, ends: Iterable[TrafficEnd], version: int) -> list[TrafficEnd]:
        ends, outside = set(ends), self._outside[version]
        if outside and outside <= ends:
            ends = ends - outside | {TrafficEnd(None, _OUTSIDE, (str(EVERYWHERE[version]),))}
        return sorted(ends, key=lambda end: (end.port_id is not None, len(end.name), end.name, end.addresses))

    def _tell(
        self, kind: _Kind, senders: Iterable[TrafficEnd], receivers: Iterable[TrafficEnd]
    ) -> AffectedTraffic:
        sources, targets = self._collapsed(senders, kind.version), self._collapsed(receivers, kind.version)
        because = _listing(sorted(str(self._changes[each]) for each in kind.causes))
        ends = " to ".join(_listing([end.name for end in each]) for each in (sources, targets))
        traffic = "all traffic" if kind.traffic == ("all",) else _listing(kind.traffic, 2 * _MOST_NAMED)
        traffic = f"all traffic but {_listing(kind.exceptions)}" if kind.exceptions else traffic
        verdict = ("lost" if kind.is_lost else "gained") + " in part" * kind.is_partial
        text = f"{ends}, {traffic}{' over IPv6' * (kind.version == 6)}: {verdict}, because {because}."
        text += " Some of it is flowing now." * bool(kind.flowing)
        return AffectedTraffic(
            sources, targets, [*kind.traffic], kind.version, kind.is_partial, because, kind.flowing, text
        )


def _listing(words: Sequence[str], most: int = _MOST_NAMED) -> str:
    *first, last = [*words[:most], f"{len(words) - most} more"] if len(words) > most + 1 else words
    return f"{', '.join(first)} and {last}" if first else last
