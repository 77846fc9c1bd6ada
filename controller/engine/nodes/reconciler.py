"""Makes one node's bridges hold what is wanted, by sending the difference. Nothing else writes a flow."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from controller.engine.nodes.bridges import OWN_BRIDGES, Links
from controller.engine.passes import PassCounter
from controller.model.derived import Cloud, LocalVlan
from controller.model.network import Network
from controller.model.node import Node
from controller.model.placement import Lease
from controller.model.reports import Switch
from controller.pipeline.audience import Meter, Pool
from controller.pipeline.table import Bridge
from controller.planner.entries import Entry
from controller.planner.wanted import NodeWants
from controller.southbound.openflow import cookies, messages
from controller.southbound.openflow.bridge import BridgeLink, short_name
from controller.southbound.openflow.encoder import DIGEST_KEY, in_our_order
from controller.turns import in_slices, take_turn

# The records whose flows many ports depend on.
_SHARED = frozenset((Cloud, Node, Switch, Network, LocalVlan))
# A change of more flows than this waits its turn among the full loads.
_LARGE_CHANGE = 1000

# Each flow, and why.
_Rejected = list[tuple[Entry, str]]


class Outdated(Exception):
    """The switch has other bridges or port numbers than the flows were made for, or refuses their blocks."""


@dataclass(slots=True)
class Difference:
    deletes: list[bytes] = field(default_factory=list)
    adds: list[Entry] = field(default_factory=list)
    # In place of those, for an empty bridge.
    blocks: list[bytes] | None = None

    @property
    def keys(self) -> set[bytes]:
        return {*self.deletes, *(flow.key for flow in self.adds)}


@dataclass(slots=True)
class Outcome:
    # The pass whose result the bridges now hold, unless a flow was rejected.
    confirmed: int
    released: list[Lease]
    rejected: _Rejected
    # How many flows, groups and meters were not as they had been left.
    drift: int


def compare(wanted: dict[bytes, Entry], dump: list[bytes], difference: Difference) -> Iterator[None]:
    """Fill in what turns a dumped table into the wanted one. It uses `wanted` up."""
    for reply in dump:
        for key, cookie, instructions, _ in messages.cut_into_flows(reply):
            if (flow := wanted.pop(key, None) or wanted.pop(in_our_order(key), None)) is None:
                if cookie & cookies.MARK_MASK != cookies.LEARNED:
                    difference.deletes.append(key)
            elif flow.cookie != cookie or messages.instructions(flow.actions) != instructions:
                difference.adds.append(flow)
        yield
    difference.adds += wanted.values()


class Reconciler:
    def __init__(
        self,
        wants: NodeWants,
        progress: PassCounter,
        full_loads: asyncio.Semaphore,
        reported_ports: Callable[[str], Iterable[tuple[str, int]]],
        current_links: Callable[[], Links],
    ) -> None:
        self._wants, self._progress, self._full_loads = wants, progress, full_loads
        self._reported_ports, self._current_links = reported_ports, current_links
        # The links whose bridge holds exactly what was last taken from `wants`.
        self._known: set[BridgeLink] = set()
        # Not after a rejection: digests are not believed then, and each flow is sent by itself.
        self._takes_shortcuts = True
        self._meters: dict[int, Meter] = {}
        self._leases: dict[str, Lease] = {}

    def knows(self, links: Links) -> bool:
        return self._known.issuperset(links.values())

    def forget(self) -> None:
        """Read the bridges anew next time."""
        self._known.clear()
        for table in self._wants.tables.values():
            table.stop_tracking()

    def forget_leases(self) -> None:
        """Another leader may give their numbers to others."""
        self._leases.clear()

    def note_lease(self, lease: Lease) -> None:
        """A lease that was just given, or that is no longer wanted."""
        self._leases[lease.id] = lease

    async def reconcile(self, links: Links, audit: bool) -> Outcome:
        unknown = {role: link for role, link in links.items() if audit or link not in self._known}
        if not unknown:
            await self._progress.between_passes()
            if sum(self._wants.tables[role].backlog for role in links) < _LARGE_CHANGE:
                return await self._send(links, {}, {}, 0)
            await links[Bridge.INTEGRATION].connection.barrier()
        # Asked first, so that a frozen switch never holds a place in the queue.
        ports = {role: await link.port_numbers() for role, link in unknown.items()}
        await take_turn()
        await self._check_report(links, ports)
        drift = await self._look_beside_flows(unknown)
        unread = {
            role: link for role, link in unknown.items() if audit or not await self._is_intact(role, link)
        }
        async with self._full_loads:
            await take_turn()
            dumps = {
                role: await link.dump(only_ours=role not in OWN_BRIDGES) for role, link in unread.items()
            }
            integration = unread.get(Bridge.INTEGRATION)
            if integration and await integration.delete_unmetered(
                dumps[Bridge.INTEGRATION], self._meters.keys()
            ):
                dumps[Bridge.INTEGRATION] = await integration.dump(only_ours=False)
            return await self._send(links, dumps, ports, drift)

    async def _look_beside_flows(self, links: Links) -> int:
        """Delete groups and read meters. Returns how many of them were not as they had been left."""
        drift = 0
        for role in OWN_BRIDGES.intersection(links):
            if links[role] in self._known:
                drift += len(await links[role].groups())
            links[role].delete_groups()
        if integration := links.get(Bridge.INTEGRATION):
            integration.show_first_fragments()
            left, self._meters = self._meters, await integration.meters()
            self._wants.meters_changed = True
            if integration in self._known:
                drift += len({number for number, _ in left.items() ^ self._meters.items()})
        return drift

    async def _is_intact(self, role: str, link: BridgeLink) -> bool:
        """Whether the bridge holds what is wanted, by its digest and its number of flows.

        If so, only later changes are left to send. A flow that was modified by hand waits for the audit.
        """
        if role not in OWN_BRIDGES or not self._takes_shortcuts or not (digest := await link.digest()):
            return False
        count, table = await link.count_flows(), self._wants.tables[role]
        if not table.was(digest, count):
            async with self._full_loads:
                await take_turn()
                await self._progress.between_passes()
                table.catch_up()
        # A reload of Open vSwitch restores flows without their meters, and from text, which changes some.
        has_meters = all(meter.number in self._meters for meter in self._wants.meters)
        return table.was(digest, count) and has_meters

    async def _send(
        self, links: Links, dumps: dict[str, list[bytes]], ports: dict[str, dict[int, bytes]], drift: int
    ) -> Outcome:
        await self._check_report(links, ports)

        # Everything is taken at one instant, so the bridges agree with each other.
        taken_at, leases = self._progress.passes, list(self._leases.values())
        meters = list(self._wants.meters) if self._wants.meters_changed else None
        self._wants.meters_changed = False
        audited = {
            role: Difference(*self._wants.tables[role].take_changes()).keys
            for role in dumps
            if links[role] in self._known
        }
        differences, whole = {role: Difference() for role in links}, {}
        for role, difference in differences.items():
            table = self._wants.tables[role]
            if role not in dumps:
                difference.deletes, difference.adds = table.take_changes()
                continue
            if self._takes_shortcuts and role not in audited and messages.is_empty(dumps[role]):
                difference.blocks = table.take_blocks()
            if difference.blocks is None:
                whole[role] = table.take_all()
        while whole:
            role, flows = whole.popitem()
            await in_slices(compare(flows, dumps[role], differences[role]))
        for role, unsent in audited.items():
            drift += len(differences[role].keys - unsent - {DIGEST_KEY})

        integration = links[Bridge.INTEGRATION]
        zones = [lease for lease in leases if lease.pool == Pool.ZONE]
        integration.flush_zones(lease.number for lease in zones if lease.active)
        unwanted_meters = [] if meters is None else self._write_meters(integration, meters)
        # A provider bridge floods whatever comes from a patch port that it has no flow for, so it goes first.
        for roles in (links.keys() - OWN_BRIDGES, OWN_BRIDGES):
            if refusals := await _commit([(links[role], differences[role]) for role in roles]):
                self.forget()
                self._takes_shortcuts = False
                if rejected := [each for some in refusals for each in some]:
                    return Outcome(taken_at, [], rejected, 0)
                raise Outdated

        # Only now: deleting a meter deletes the flows that use it, and flows refill a zone.
        for number in unwanted_meters:
            integration.delete_meter(number)
        integration.flush_zones(lease.number for lease in zones if not lease.active)
        if unwanted_meters or any(not lease.active for lease in zones):
            await integration.connection.barrier()
        self._known, self._takes_shortcuts = set(links.values()), True
        for lease in leases:
            if self._leases.get(lease.id) is lease:
                del self._leases[lease.id]
        return Outcome(taken_at, [lease for lease in leases if not lease.active], [], drift)

    async def _check_report(self, links: Links, ports: dict[str, dict[int, bytes]]) -> None:
        """Returns between two passes. Flows for old numbers would join a guest to another's network."""
        await self._progress.between_passes()
        if links != self._current_links():
            raise Outdated
        for role, names in ports.items():
            for name, ofport in self._reported_ports(role):
                if ofport in names and names[ofport] != short_name(name):
                    raise Outdated

    def _write_meters(self, link: BridgeLink, meters: list[Meter]) -> list[int]:
        """Returns the numbers of those that are to go."""
        held, self._meters = self._meters, {meter.number: meter for meter in meters}
        changed = (each for each in meters if (old := held.get(each.number)) is not each and old != each)
        link.write_meters(changed, existing=held)
        return list(held.keys() - self._meters.keys())


async def _commit(work: list[tuple[BridgeLink, Difference]]) -> list[_Rejected]:
    """Returns a list for each bridge that has refused. It is empty if the flows were in blocks."""
    commits = [_commit_one(link, each) for link, each in work if each.adds or each.deletes or each.blocks]
    results = await asyncio.gather(*commits) if len(commits) > 1 else [await each for each in commits]
    return [each for each in results if each is not None]


async def _commit_one(link: BridgeLink, difference: Difference) -> _Rejected | None:
    if difference.blocks:
        return None if await link.load(difference.blocks) else []
    if await link.commit(difference.deletes, difference.adds):
        return None
    # A table that fills up refuses the last flows, and those had better be one port's than everyone's.
    adds = sorted(difference.adds, key=lambda flow: flow.origin.app.model not in _SHARED)
    reasons = await link.commit_with_reasons(difference.deletes, adds)
    return [(adds[index], why) for index, why in reasons.items()] or None
