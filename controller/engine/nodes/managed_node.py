"""One node's connections, and the task that keeps it up to date."""

import asyncio
import logging
import math
import random
import sys
import time
from collections.abc import Coroutine, Iterator, Mapping
from contextlib import suppress
from operator import attrgetter

from controller import metrics
from controller.engine.ha.leadership import Phase
from controller.engine.ha.standby_cache import StandbyCache
from controller.engine.nodes.backlog import Backlog
from controller.engine.nodes.bridges import Links, close_bridge, port_names
from controller.engine.nodes.health import NodeHealthTracker
from controller.engine.nodes.reconciler import Outdated, Reconciler
from controller.engine.nodes.rejections import another_try, faults_for
from controller.engine.nodes.roster import Roster
from controller.engine.plan_loop import PlanLoop
from controller.model.gateway import DownLinks
from controller.model.node import Node
from controller.model.reports import Interface, LinkMtus, Switch
from controller.pipeline.table import Bridge
from controller.planner.planner import INTERFACES_BY_NODE
from controller.retry import Backoff
from controller.settings import Settings
from controller.southbound.openflow.bridge import BridgeLink
from controller.southbound.openflow.connection import Refused
from controller.southbound.ovsdb.node_database import NodeDatabase
from controller.southbound.ovsdb.ownership import Claimant
from controller.turns import take_turn

log = logging.getLogger(__name__)

# No port's status waits for a node that has owed an answer for longer than this.
RESPONSIVE_SECONDS = 1.0
_STANDBY_LOOK_SECONDS = 0.5
_FLOWS_AUDITED_A_SECOND = 3000
_silence_of = attrgetter("connection.silence")


class NodeUnreachable(Exception):
    """The message names the node and the way out."""


class ManagedNode:
    def __init__(
        self,
        node: Node,
        settings: Settings,
        plan_loop: PlanLoop,
        full_loads: asyncio.Semaphore,
        roster: Roster,
    ) -> None:
        self._roster = roster
        self.node, self._settings, self._plan_loop = node, settings, plan_loop
        self._view, self.wants = plan_loop.planner.view, plan_loop.planner.wants[node.id]
        self.reconciler = Reconciler(
            self.wants, plan_loop.progress, full_loads, self._reported_ports, lambda: self.links
        )
        self._leadership = plan_loop.leadership
        self._standby_cache = StandbyCache(self.wants, plan_loop.progress, full_loads)
        self.database = NodeDatabase(node, settings, self)
        # How many packets its routers have handed over as too big.
        self.oversized = 0
        self._connected: dict[str, BridgeLink] = {}
        # The report that `_links` was worked out from.
        self._linked_switch: Switch | None = None
        self._links: Links = {}
        self._health, self._backlog = NodeHealthTracker(settings, plan_loop), Backlog()
        # Set by the first load, which shows how large the cloud is.
        self._audit_at = math.inf
        # When the last finished audit began.
        self._audited_at = 0.0
        self._applied = node
        self._wake = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        self.stirred()
        self.database.start()
        self._task = self._plan_loop.spawn(self._run())

    def stop(self) -> Coroutine[None, None, None]:
        """Nothing is written from this call on. What it returns finishes closing."""
        self._halt()
        self._hang_up()
        return self.database.close()

    async def retire(self) -> None:
        """Stop, because the node was removed, and leave its bridges carrying nothing."""
        self._halt()
        closing = asyncio.create_task(self.database.close())
        for link in list(self._connected.values()) if self.may_write else ():
            with suppress(ConnectionError):
                await close_bridge(link, self._settings)
        await asyncio.gather(closing, self.stop())

    async def clean(self) -> None:
        """Take Baryon off the node, and leave it alone from then on."""
        self._halt()
        try:
            away = self.database.unmapped - self._connected.keys()
            if away or (self._view.get(Switch, self.node.id) and not self.links):
                raise ConnectionError("its bridges are not connected")
            # br-int first: an unguarded provider bridge would flood local VLANs.
            integration = self._settings.integration_bridge
            for link in sorted(self._connected.values(), key=lambda link: link.name != integration):
                await link.delete_our_flows()
            if integration in self._connected:
                link = self._connected[integration]
                for meter in self.wants.meters:
                    link.delete_meter(meter.number)
                await link.connection.barrier()
            await self.database.clean()
        except ConnectionError as error:
            self._halt()  # another call may have failed first
            self.reconciler.forget()
            self.stirred()
            self._task = self._plan_loop.spawn(self._run())
            raise NodeUnreachable(
                f"{self.node.name} cannot be cleaned: {error}. Bring it back, or remove it without cleaning."
            ) from error

    def change_role(self) -> None:
        """A deposed leader hangs up, which discards a half-sent bundle. The bridges dial it again."""
        self._halt()
        if self._leadership.phase is not Phase.LEADING:
            self._hang_up()
            self.reconciler.forget()
            self.reconciler.forget_leases()
        if not self.links:
            self._health.last_seen = time.monotonic()  # while nobody led, it had nobody to connect to
        self.database.update(self._applied)
        self.stirred()
        self._task = self._plan_loop.spawn(self._run())

    @property
    def may_write(self) -> bool:
        return self._leadership.may_write(self.node.id)

    @property
    def claimant(self) -> Claimant:
        return self._leadership.claimant

    @property
    def controllers(self) -> tuple[str, ...] | None:
        return self._leadership.targets if self.may_write else None

    def update(self, node: Node) -> None:
        self.node = node
        self._rouse()

    def stirred(self) -> None:
        self._roster.stirred.add(self)

    def _rouse(self) -> None:
        self._wake.set()
        self.stirred()

    @property
    def is_settled(self) -> bool:
        heard = self.database.connected and self.database.in_sync and not self.is_updating
        return heard and self.has_confirmed(sys.maxsize)

    def note_change(self, pass_number: int) -> None:
        if self._leadership.phase is Phase.LEADING:
            self._backlog.add(pass_number)
        self._rouse()

    @property
    def lag(self) -> float:
        return self._backlog.seconds

    @property
    def _audit_interval(self) -> float:
        """In a large cloud it is stretched, so that audits take about a hundredth of a core."""
        all_flows = sum(map(len, self.wants.tables.values())) * len(self._plan_loop.planner.wants)
        return max(self._settings.audit_interval, all_flows / _FLOWS_AUDITED_A_SECOND)

    def audit_if_due(self) -> None:
        if time.monotonic() >= self._audit_at and self.may_write:
            self._wake.set()

    async def audit(self) -> None:
        """Have the bridges read and mended now, and wait for that."""
        asked_at = self._audit_at = time.monotonic()
        self._rouse()
        await self._plan_loop.progress.until(lambda: self._audited_at >= asked_at)

    def reported(
        self, switch: Switch | None, interfaces: Mapping[str, Interface | None], problems: tuple[str, ...]
    ) -> None:
        """While the database is away, its last report stands."""
        if self.database.is_foreign:
            self._hang_up()
        (self._roster.foreign.add if self.database.is_foreign else self._roster.foreign.discard)(self.node.id)
        self._plan_loop.tell({(Interface, name): interface for name, interface in interfaces.items()})
        if switch:
            self._plan_loop.tell({(Switch, switch.id): switch})
        down = self.database.down_links
        links = DownLinks(id=self.node.id, physical_networks=down) if down else None
        if links != self._plan_loop.latest(DownLinks, self.node.id):
            self._plan_loop.tell({(DownLinks, self.node.id): links})
        smallest = self.database.smallest_links
        mtus = LinkMtus(id=self.node.id, smallest=smallest) if smallest else None
        if mtus != self._plan_loop.latest(LinkMtus, self.node.id):
            self._plan_loop.tell({(LinkMtus, self.node.id): mtus})
        if self.database.unmapped:
            self._rouse()
        if problems != self._health.reported:
            self._health.reported = problems
            self.review_health()

    async def serve(self, link: BridgeLink) -> None:
        """Use a bridge's connection for as long as it lasts."""
        if not self.database.is_foreign:
            await self._take_role(link)
        if self.database.is_foreign:
            return
        if old := self._connected.get(link.name):
            old.connection.close()
        self._connected[link.name], self._linked_switch = link, None
        self._plan_loop.tell(another_try(self._view, self.node))
        self._probe_one_link()
        self._rouse()
        await link.connection.closed.wait()
        if self._connected.get(link.name) is link:
            del self._connected[link.name]
            self._linked_switch = None
            self._health.see(bool(self.links), link.connection.silence)
            self._probe_one_link()
            if link.connection.has_timed_out:
                self._hang_up()
        self._rouse()
        self._plan_loop.progress.announce()

    def _probe_one_link(self) -> None:
        """One process serves all its bridges, so one's silence is that of all."""
        for number, link in enumerate(self._connected.values()):
            link.connection.watch(probes=number == 0, nodes=len(self._roster.nodes))

    async def _take_role(self, link: BridgeLink) -> None:
        with suppress(Refused):
            return await link.take_role(self._leadership.tally.generation, self.may_write)
        # Only a lease that is renewed from now on shows that this generation is not our own successor's.
        generation, asked_at = await link.generation(), time.monotonic()
        await self._plan_loop.progress.until(
            lambda: self._leadership.renewed_at > asked_at or not self.may_write
        )
        if self.may_write and not self.database.is_ours_alone:
            raise ConnectionError(
                f"{self.node.name}: {link.name} may follow a later leader, of another database"
            )
        return await link.take_role(generation, self.may_write)

    @property
    def links(self) -> Links:
        """Empty unless every bridge is connected."""
        if (switch := self._view.records[Switch].get(self.node.id)) is None:
            return {}
        if switch is not self._linked_switch:  # asked thousands of times for each change
            self._linked_switch, self._links = switch, self._links_of(switch)
        return self._links

    def _links_of(self, switch: Switch) -> Links:
        names: dict[str, str] = {patch.bridge: patch.bridge for _, patch in switch.provider_patches}
        names |= {
            Bridge.INTEGRATION: self._settings.integration_bridge,
            Bridge.TUNNEL: self._settings.tunnel_bridge,
        }
        if not all(name in self._connected for name in names.values()):
            return {}
        return {role: self._connected[name] for role, name in names.items()}

    @property
    def connected(self) -> bool:
        return bool(self._connected)

    @property
    def responsive(self) -> bool:
        return bool(self.links) and self._silence < RESPONSIVE_SECONDS

    @property
    def _silence(self) -> float:
        return max([0.0, *map(_silence_of, self._connected.values())])

    def has_confirmed(self, pass_number: int) -> bool:
        if self._leadership.phase is not Phase.LEADING:
            return bool(links := self.links) and self._standby_cache.sees_no_difference(links)
        return (
            self._backlog.covers(pass_number) and bool(links := self.links) and self.reconciler.knows(links)
        )

    @property
    def problems(self) -> tuple[str, ...]:
        return self._health.problems(self.node, online=bool(self.links))

    def review_health(self) -> None:
        online = bool(self.links)
        # After a large cloud's restart, its first report can wait longer than `node_timeout` for its turn.
        unread = (
            self.connected and self.node.id not in self._view.records[Switch] and not self._health.reported
        )
        self._health.see(online or unread, self._silence)
        if self.may_write:
            self._health.record(self.node, online)

    def _halt(self) -> None:
        if self._task:
            self._task.cancel()

    def _hang_up(self) -> None:
        for link in list(self._connected.values()):
            link.connection.close()

    async def _run(self) -> None:
        await (self._lead() if self._leadership.phase is Phase.LEADING else self._stand_by())

    async def _stand_by(self) -> None:
        self._backlog = Backlog()
        self._standby_cache.forget()
        while True:
            # Time for the leader to act, and for a burst to end.
            await asyncio.sleep(_STANDBY_LOOK_SECONDS)
            self._wake.clear()
            if self.is_updating:
                await self._apply_update(self.node)
            if links := self.links:
                with suppress(ConnectionError):
                    await self._standby_cache.look(links)
            else:
                self.reconciler.forget()
                self._standby_cache.forget()
            if not links or self._standby_cache.sees_no_difference(links):
                await self._wake.wait()

    async def _lead(self) -> None:
        while True:
            # A lease can lapse and be renewed with nobody else having led.
            await self._plan_loop.progress.until_milestone(lambda: self.may_write)
            self._wake.clear()
            if self.is_updating:
                await self._apply_update(self.node)
            self.review_health()
            audit = time.monotonic() >= self._audit_at
            if audit:
                self._audit_at = time.monotonic() + self._audit_interval
                self._plan_loop.tell(another_try(self._view, self.node))
            if links := self.links:
                await self._reconcile(links, audit)
            else:
                self.reconciler.forget()
            await self._wake.wait()

    async def _reconcile(self, links: Links, audit: bool) -> None:
        began = time.monotonic()
        try:
            if not self.reconciler.knows(links):
                await take_turn()  # a new leader comes here for every node at once
            await self._take_over(links)
            outcome = await self.reconciler.reconcile(links, audit)
            await self._empty_unmapped(links)
        except Outdated:
            await Backoff(first=0.1).pause()
            self._rouse()
            return
        except ConnectionError as error:
            level = logging.ERROR if isinstance(error, Refused) else logging.INFO
            log.log(level, "%s: %s", self.node.name, error)
            # A bundle may be half sent, and only hanging up discards it.
            for link in links.values():
                link.connection.close()
            self.reconciler.forget()
            return
        if outcome.rejected:
            await self._plan_loop.settle(faults_for(self.node, outcome.rejected))
            self._rouse()
            return
        if audit:
            self._audited_at = began
        if self._audit_at == math.inf:
            # Nodes that were audited together would queue, and their changes with them.
            self._audit_at = time.monotonic() + self._audit_interval * random.uniform(0.5, 1.5)
        if outcome.drift:
            metrics.DRIFT.labels(self.node.name).inc(outcome.drift)
            message = "%s: mended %d flows, groups or meters that were changed by hand"
            log.warning(message, self.node.name, outcome.drift, extra={"resources": [self.node.id]})
        self._backlog.confirm(outcome.confirmed)
        self._plan_loop.release(outcome.released)
        self._plan_loop.progress.announce()

    async def _take_over(self, links: Links) -> None:
        if slaves := [link for link in links.values() if not link.is_master]:
            await asyncio.gather(*map(self._take_role, slaves))
            if not all(link.is_master for link in slaves):
                raise ConnectionError("this controller no longer leads")

    async def _empty_unmapped(self, links: Links) -> None:
        """Only once its patch port is gone: an unguarded bridge would flood local VLANs."""
        for name in self.database.unmapped - links.keys():
            if link := self._connected.get(name):
                await link.delete_our_flows()
                link.connection.close()
                self.database.release(name)

    async def _apply_update(self, node: Node) -> None:
        if node.ovsdb == self._applied.ovsdb:
            self.database.update(node)
        else:
            await self._change_database(node)
        self._applied = node
        self._plan_loop.progress.announce()

    async def _change_database(self, node: Node) -> None:
        """It may be another switch altogether, so nothing that the old one said still counts."""
        await self.database.close()
        self._hang_up()
        await self._plan_loop.settle()
        interfaces = self._view.find(INTERFACES_BY_NODE, node.id)
        self._plan_loop.tell({(Switch, node.id): None} | {(Interface, name): None for name in interfaces})
        old, self.database = self.database, NodeDatabase(node, self._settings, self)
        self.database.succeed(old)
        self.database.start()

    @property
    def is_updating(self) -> bool:
        return self._applied is not self.node

    def _reported_ports(self, role: str) -> Iterator[tuple[str, int]]:
        for ofport, name in port_names(self._view.need(Switch, self.node.id), role).items():
            yield name, ofport
        if role == Bridge.INTEGRATION:
            yield from ((each.name, each.ofport) for each in self._view.all(INTERFACES_BY_NODE, self.node.id))
