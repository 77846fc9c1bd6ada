"""Joins the journal, the planner and the nodes."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice

from controller import heap, tls
from controller.engine.convergence import ConvergenceWait
from controller.engine.ha.leader_transition import LeaderTransition
from controller.engine.ha.leadership import Leadership, Phase
from controller.engine.journal import JournalFollower
from controller.engine.nodes.bfd_monitor import BfdMonitor
from controller.engine.nodes.bridges import close_bridge
from controller.engine.nodes.managed_node import RESPONSIVE_SECONDS, ManagedNode, NodeUnreachable
from controller.engine.nodes.roster import Roster
from controller.engine.nodes.underlay_prober import UnderlayProber
from controller.engine.packet_ins import PacketInDispatcher
from controller.engine.passes import Signal
from controller.engine.plan_loop import PlanLoop, Records
from controller.engine.reports import Convergence, EngineStatus, NodeStatus, controller_statuses
from controller.engine.shims import Shims
from controller.engine.statuses import StatusWriter, errors_in
from controller.engine.supervisor import WorkerSupervisor
from controller.engine.window import Window
from controller.model.derived import Verdict
from controller.model.floatingip import FloatingIp
from controller.model.node import Node, RemovedNode
from controller.model.placement import Lease
from controller.model.port import Port
from controller.model.record import Record, RecordKey
from controller.model.reports import Switch
from controller.pipeline.audience import RESERVED, Pool, resource_of
from controller.planner.planner import Planner
from controller.plugin import Plugins
from controller.settings import Settings
from controller.southbound.openflow.bridge import BridgeLink
from controller.southbound.openflow.connection import Connection
from controller.southbound.openflow.new_taps import NewTaps
from controller.store.store import Store
from controller.turns import paced, take_turn
from controller.workers import Worker

log = logging.getLogger(__name__)

# More at once, and switches miss their probes.
FULL_LOADS_AT_ONCE = 8
# A load mostly waits for its switch, so a cloud that starts with many nodes has more under way.
_NODES_A_FURTHER_LOAD = 100
_TICKS_A_REVIEW = 4
_RECORDS_A_PART = 1000
# The first pass waits for the nodes' reports: this long and a little for each, and not for the last few.
_HEARING_SECONDS, _HEARING_SECONDS_A_NODE, _UNHEARD_SHARE = 0.25, 0.01, 0.005
_GLANCE_SECONDS = 0.02


class Engine:
    def __init__(self, settings: Settings, store: Store, plugins: Plugins) -> None:
        self._settings, self.plugins = settings, plugins
        workers = [each for each in plugins.every(lambda p: p.workers) if each.is_wanted(settings)]
        self._roster = Roster()
        self.nodes = self._roster.nodes
        self.leadership = Leadership(settings, store, self._note_election)
        self.plan_loop = PlanLoop(
            Planner(plugins.functions), store, self.leadership, self._publish, self._hear_nodes
        )
        self._view, self._progress = self.plan_loop.planner.view, self.plan_loop.progress
        self._journal = JournalFollower(store, self.plan_loop)
        self.transition = LeaderTransition(
            store, self.leadership, self.plan_loop, self._journal, self._change_role
        )
        # The ids of the nodes whose flows the last published pass changed.
        self.touched: list[str] = []
        # The ids of the leases whose zones were flushed when they were reserved.
        self._reserved: set[str] = set()
        self.shims = Shims(settings, self.plan_loop, self.nodes)
        self.window = Window(self, settings, store)
        kinds: list[type[Worker]] = [BfdMonitor, StatusWriter, UnderlayProber, *workers]
        self._term_news = Signal()
        self.workers = [
            WorkerSupervisor(each, self.window, self._workers_term, self._term_news) for each in kinds
        ]
        self._packets = PacketInDispatcher(self.window.view, self.workers)
        self._full_loads = asyncio.Semaphore(FULL_LOADS_AT_ONCE)
        self._server: asyncio.Server | None = None
        self._retiring: set[asyncio.Task[None]] = set()
        self._accepted: set[asyncio.Task[None]] = set()

    @property
    def loaded(self) -> bool:
        """Whether it has read the store, and knows who leads."""
        return self._progress.passes > 0 and self.leadership.is_known

    def _workers_term(self) -> int:
        """A clone of a whole disk leads its own database, but finds every node following the original."""
        speaks = self.leadership.leads and (
            not self._roster.foreign or any(node.links for node in self.nodes.values())
        )
        return self.leadership.generation if speaks else 0

    async def listen(self) -> None:
        address = self._settings.openflow
        context = tls.accepting_nodes(self._settings.tls) if self._settings.tls else None
        connect = partial(Connection, self._settings.node_timeout, self._note_connection)
        self._server = await asyncio.get_running_loop().create_server(
            connect, address.host, address.port, backlog=1024, ssl=context
        )

    async def run(self) -> None:
        try:
            async with self.plan_loop.tasks:
                for work in (
                    self.leadership.run(self._journal.wake),
                    self.transition.run(),
                    self._journal.run(),
                    self.plan_loop.run(),
                    heap.keep_trimmed(),
                    *(worker.run() for worker in self.workers),
                ):
                    self.plan_loop.spawn(work)
                for tick in cycle(range(_TICKS_A_REVIEW)):
                    await asyncio.sleep(RESPONSIVE_SECONDS / _TICKS_A_REVIEW)
                    if tick == 0 and self._progress.passes:
                        self._roster.review()
                        if not self._full_loads.locked():
                            self.plan_loop.planner.distribution.common.forget_blocks()
                    # Time alone makes a node unresponsive, and nothing else would say so.
                    self._progress.announce()
                    self._term_news.announce()
        finally:
            if self._server:
                self._server.close()
            await asyncio.gather(*(node.stop() for node in self.nodes.values()))

    async def catch_up(self) -> None:
        """Return once all that was committed before the call has been through a pass."""
        await self._journal.catch_up()
        await self.plan_loop.settle()

    async def converged(self, timeout: float, all_nodes: bool) -> Convergence:
        wait = ConvergenceWait(self.plan_loop, self._roster, self.shims, self.workers, all_nodes)
        reached = await wait.run(self._journal, self.leadership, timeout)
        if self._retiring:
            await asyncio.wait(self._retiring, timeout=RESPONSIVE_SECONDS)
        lagging, disconnected = wait.stragglers()
        return Convergence(reached, self._journal.revision, [] if reached else lagging, disconnected)

    def status(self) -> EngineStatus:
        nodes = [
            NodeStatus(
                name=each.node.name,
                connected=bool(each.links),
                lagging=not each.has_confirmed(self._progress.passes),
                lag_seconds=round(each.lag, 3),
                flows=sum(map(len, each.wants.tables.values())),
                problems=each.problems,
            )
            for each in sorted(self.nodes.values(), key=lambda node: node.node.name)
        ]
        errors = [
            f"{self._kind_of(id_)} {id_}: {reason}" for id_, reason in errors_in(self.window.view).items()
        ]
        controllers = controller_statuses(self.leadership.tally)
        workers = [each.status() for each in self.workers]
        return EngineStatus(self.leadership.role, self._journal.revision, nodes, errors, controllers, workers)

    async def clean(self, node_id: str) -> None:
        await self.catch_up()
        if node_id not in self.nodes:
            raise NodeUnreachable(f"Node {node_id} has just been removed.")
        await self.nodes[node_id].clean()

    def _kind_of(self, resource_id: str) -> str:
        verdict = self.window.view.get(Verdict, resource_id)
        return verdict.model.__name__.lower() if verdict else "resource"

    def _note_connection(self, connection: Connection) -> None:
        self._accepted.add(task := asyncio.create_task(self._accept(connection)))
        task.add_done_callback(self._accepted.discard)

    async def _accept(self, connection: Connection) -> None:
        try:
            link = await BridgeLink.identify(connection)
            await self._progress.until_milestone(lambda: self.loaded or connection.closed.is_set())
            if link and link.node_id in self.nodes:
                if self._settings.tls:
                    tls.require_node(connection.certificate, self.nodes[link.node_id].node.name)
                node = self.nodes[link.node_id]
                connection.peer_name = f"{node.node.name}: {link.name}"
                connection.on_packet = partial(self._packets.take, node)
                connection.on_port_status = NewTaps(link).hear
                await node.serve(link)
            elif link and self._view.get(RemovedNode, link.node_id) and self.leadership.leads:
                await close_bridge(link, self._settings)
        except tls.WrongNode as error:
            log.warning("A switch was refused: %s", error)
        except ConnectionError as error:
            log.info("A switch's connection ended before it was used: %s", error)
        finally:
            connection.close()

    async def _hear_nodes(self) -> None:
        async for node_id in paced(list(self._view.records[Node])):
            self._manage(node_id)
        for _ in range(len(self.nodes) // _NODES_A_FURTHER_LOAD):
            self._full_loads.release()
        unheard = list(self.nodes.values())
        for _ in range(int((_HEARING_SECONDS + _HEARING_SECONDS_A_NODE * len(unheard)) / _GLANCE_SECONDS)):
            if len(unheard) <= _UNHEARD_SHARE * len(self.nodes):
                return
            await asyncio.sleep(_GLANCE_SECONDS)
            await take_turn()  # so the time that goes on reading reports does not count
            unheard = [node for node in unheard if not node.database.in_sync]

    def _note_election(self) -> None:
        """The bridges may have another controller to dial, or a change that waited for the lease."""
        for node in self.nodes.values():
            node.database.update(node.node)
        self._progress.announce_milestone()
        self._term_news.announce()

    def _change_role(self) -> None:
        for node in self.nodes.values():
            node.change_role()
        self.shims.start_afresh()
        self._term_news.announce()

    def _publish(self, changed: set[RecordKey], decided: Records) -> Iterator[None]:
        """No node is written to until the pass is over, so a large one can be told in parts."""
        ids: dict[type[Record], list[str]] = defaultdict(list)
        for part in _in_parts(changed):
            for model, record_id in part:
                ids[model].append(record_id)
            yield
        for node_id in ids[Node]:
            self._manage(node_id)
            yield
        distribution = self.plan_loop.planner.distribution
        distribution.touched.update(ids[Switch])
        for lease_id in ids[Lease]:
            if lease := self._view.get(Lease, lease_id):
                self._note_lease(lease, is_new=(Lease, lease_id) in decided)
                yield
        touched = [self.nodes[each] for each in distribution.touched if each in self.nodes]
        distribution.touched = set()
        for node in touched:
            node.note_change(self._progress.started)
        # Only now, or a reader could take a node that has not heard of this pass for one that confirmed it.
        self.plan_loop.planner.publish()
        self._progress.published, self.touched = self._progress.started, [each.node.id for each in touched]
        for part in _in_parts(changed):
            for worker in self.workers:
                worker.review(part)
            yield
        self.shims.publish({(model, each) for model in Shims.MODELS for each in ids[model]})

    def _note_lease(self, lease: Lease, is_new: bool) -> None:
        node, is_new = self.nodes[lease.node_id], is_new and lease.id not in self._reserved
        (self._reserved.add if lease.active and lease.segment == RESERVED else self._reserved.discard)(
            lease.id
        )
        if lease.pool == Pool.ZONE:
            node.database.limit_zone(lease.number, self._zone_limit(lease) if lease.active else None)
        # A lease that was stored before this start is in use, and its zone must not be flushed.
        if self.leadership.phase >= Phase.DECIDING and (is_new or not lease.active):
            node.reconciler.note_lease(lease)
            self.plan_loop.planner.distribution.touched.add(lease.node_id)

    def _zone_limit(self, lease: Lease) -> int:
        if self._view.get(Port, lease.owner) or self._view.get(FloatingIp, resource_of(lease.owner)):
            return self._settings.connections_per_port
        return self._settings.connections_per_router

    def _manage(self, node_id: str) -> None:
        node, managed = self._view.get(Node, node_id), self.nodes.get(node_id)
        if managed and node:
            managed.update(node)
        elif managed:
            del self.nodes[node_id]
            self._roster.foreign.discard(node_id)
            # A node can also vanish in a restore, and then its guests must go on as they are.
            task = self.plan_loop.spawn(
                managed.retire() if self._view.get(RemovedNode, node_id) else managed.stop()
            )
            self._retiring.add(task)
            task.add_done_callback(self._retiring.discard)
        elif node:
            self.nodes[node_id] = ManagedNode(
                node, self._settings, self.plan_loop, self._full_loads, self._roster
            )
            self.nodes[node_id].start()


def _in_parts(changed: set[RecordKey]) -> Iterator[set[RecordKey]]:
    keys = iter(changed)
    while part := set(islice(keys, _RECORDS_A_PART)):
        yield part
