"""All that workers and debugging see of the engine. Only `repair` writes to a switch."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, TypeVar

from controller.engine.nodes.bridges import Links
from controller.engine.nodes.managed_node import ManagedNode
from controller.engine.reports import EngineStatus
from controller.model.errors import Unavailable
from controller.model.node import Node
from controller.model.record import Record, RecordKey
from controller.pipeline.actions import Action, Resubmit, assign
from controller.pipeline.audience import Audience, MeterCounters
from controller.pipeline.conntrack import Connection
from controller.pipeline.flow import Flow
from controller.pipeline.program import R, Snapshot
from controller.pipeline.table import Bridge, Table
from controller.pipeline.values import NO_PORT
from controller.planner.planner import Planner
from controller.planner.wanted import NodeWants
from controller.settings import Settings
from controller.southbound.openflow import decoder, messages
from controller.southbound.openflow.encoder import encode_key, in_our_order
from controller.southbound.openflow.extensions import flush_connection
from controller.store.election import ControllerInfo
from controller.store.store import Store
from controller.turns import paced
from controller.workers import FlowCounters, ShimReports, Worker

if TYPE_CHECKING:
    from controller.engine.engine import Engine

T = TypeVar("T")
W = TypeVar("W", bound=Worker)

_ANSWER_SECONDS = 5.0
_REPAIR_SECONDS = 15.0
_CATCH_UP_SECONDS = 1.0
_NODES_AT_ONCE = 8


class NodeSilent(Unavailable):
    """A node cannot be asked what it holds."""

    def __init__(self, node: Node) -> None:
        super().__init__(f"{node.name} is not connected, or does not answer. See why with: baryon node list")


class Window:
    """`WorkerWindow` states the workers' part. The rest returns between passes, when `wants` is whole."""

    def __init__(self, engine: "Engine", settings: Settings, store: Store) -> None:
        self._engine, self._plan_loop, self._progress = engine, engine.plan_loop, engine.plan_loop.progress
        self.settings, self.store = settings, store
        self.plugins = engine.plugins
        self.view: Snapshot = engine.plan_loop.planner.snapshot
        self.shims: ShimReports = engine.shims
        # For the engine's own workers.
        self.managed_nodes: Mapping[str, ManagedNode] = engine.nodes

    def every(self, model: type[R]) -> list[R]:
        return list(self.view.records[model].values())

    @property
    def pass_number(self) -> int:
        return self._progress.published

    @property
    def next_pass(self) -> int:
        return self._plan_loop.due

    @property
    def next_move(self) -> asyncio.Event:
        return self._progress.next_move

    @property
    def touched(self) -> Collection[str]:
        return self._engine.touched

    def has_confirmed(self, node_id: str, pass_number: int) -> bool:
        return node_id not in self._engine.nodes or self._engine.nodes[node_id].has_confirmed(pass_number)

    def is_responsive(self, node_id: str) -> bool:
        return node_id in self._engine.nodes and self._engine.nodes[node_id].responsive

    def send(self, node_id: str, frame: bytes, table: Table, registers: Mapping[str, int]) -> None:
        self.inject(node_id, frame, (*assign(**registers, arrival_port=NO_PORT), Resubmit(table)))

    def inject(self, node_id: str, frame: bytes, actions: Iterable[Action]) -> None:
        node = self._engine.nodes.get(node_id)
        if node and node.may_write and (link := node.links.get(Bridge.INTEGRATION)):
            link.send_packet(frame, actions)

    def tell(self, news: Mapping[RecordKey, Record | None]) -> None:
        self._plan_loop.tell(news)

    def forget_connection(self, node_id: str, zone: int, connection: Connection) -> None:
        node = self._engine.nodes.get(node_id)
        if node and node.may_write and (link := node.links.get(Bridge.INTEGRATION)):
            link.connection.send(flush_connection(zone, connection))

    def latest(self, model: type[R], record_id: str) -> R | None:
        return self._plan_loop.latest(model, record_id)

    async def catch_up(self) -> None:
        await self._engine.catch_up()

    async def until(self, condition: Callable[[], object], seconds: float | None = None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._progress.until(condition)

    def announce(self) -> None:
        self._progress.announce()

    async def counters(self, audience: Audience, flows: Iterable[Flow]) -> list[FlowCounters]:
        tables: dict[tuple[str, int], dict[bytes, int]] = {}
        async for position, flow in self.paced(enumerate(flows)):
            tables.setdefault((flow.bridge, flow.table.number), {})[encode_key(flow)] = position

        sizes = {len(key) for positions in tables.values() for key in positions}

        async def read(node: Node) -> list[FlowCounters]:
            found = []
            for (role, number), positions in tables.items():
                asked_at = time.time()
                dump = await self.ask(node, self.links(node)[role].dump_table(number))
                answered_at = time.time()
                async for each in self.paced(
                    it for it in messages.dumped_flows(dump) if len(it.key) in sizes
                ):
                    if (position := positions.get(in_our_order(each.key))) is not None:
                        counts = *decoder.read_counters(each.statistics), decoder.read_age(each.statistics)
                        found.append(FlowCounters(node.id, position, *counts, asked_at, answered_at))
            return found

        await self._progress.between_passes()
        members = self._plan_loop.planner.distribution.members(audience)
        return (await self.from_each([self.view.need(Node, each) for each in members], read))[0]

    async def meter_counters(self, node_id: str, number: int) -> MeterCounters | None:
        with suppress(NodeSilent):
            if node := self.view.get(Node, node_id):
                return await self.ask(node, self.links(node)[Bridge.INTEGRATION].meter_counters(number))
        return None

    def worker(self, kind: type[W]) -> W:
        self.require_loaded()
        for each in self._engine.workers:
            if isinstance(each.worker, kind):
                return each.worker
        raise Unavailable("The controller is not ready for that. Try again.")

    @property
    def nodes(self) -> list[Node]:
        return sorted(self.every(Node), key=lambda node: node.name)

    @property
    def leads(self) -> bool:
        return self._engine.leadership.leads

    @property
    def running_controllers(self) -> list[ControllerInfo]:
        """With the processes that only serve the API."""
        tally = self._engine.leadership.tally
        return [each for each in (*tally.members, *tally.apis) if each.alive]

    def status(self) -> EngineStatus:
        return self._engine.status()

    @property
    def problems(self) -> list[str]:
        of_workers = (problem for each in self._engine.workers for problem in each.status().problems)
        found = (line for each in self._engine.workers for line in each.call(lambda w: [*w.mistakes()]) or ())
        return [*self._engine.shims.problems.values(), *of_workers, *found]

    @property
    def outages(self) -> list[str]:
        return [line for each in self._engine.workers for line in each.call(lambda w: [*w.outages()]) or ()]

    @property
    def notices(self) -> list[str]:
        return [line for each in self._engine.workers for line in each.call(lambda w: [*w.notices()]) or ()]

    @property
    def figures(self) -> tuple[Mapping[str, int], Mapping[str, float]]:
        """The calls and the seconds of each app and rule."""
        return self._plan_loop.planner.calls, self._plan_loop.planner.seconds

    async def recompute(self) -> list[str]:
        self.require_loaded()
        await self.catch_up()
        return await self._plan_loop.recompute()

    @asynccontextmanager
    async def fork(self) -> AsyncIterator[Planner]:
        """Of the planner, once it has all that was committed before the call."""
        self.require_loaded()
        await self.catch_up()
        await self._progress.between_passes()
        with self._plan_loop.planner.fork() as fork:
            yield fork

    @asynccontextmanager
    async def two_forks(self) -> AsyncIterator[tuple[Planner, Planner]]:
        """Of the same instant."""
        async with self.fork() as one:
            with self._plan_loop.planner.fork() as other:
                yield one, other

    def wants(self, node: Node) -> NodeWants:
        if node.id not in self._engine.nodes:
            raise NodeSilent(node)
        return self._engine.nodes[node.id].wants

    def links(self, node: Node) -> Links:
        if not (node.id in self._engine.nodes and (links := self._engine.nodes[node.id].links)):
            raise NodeSilent(node)
        return links

    def oversized(self, node: Node) -> int:
        return self._engine.nodes[node.id].oversized if node.id in self._engine.nodes else 0

    def is_fenced(self, node: Node) -> bool:
        return node.id in self._engine.nodes and self._engine.nodes[node.id].database.is_fenced

    def has_unlimited_zones(self, node: Node) -> bool:
        return node.id in self._engine.nodes and self._engine.nodes[node.id].database.has_unlimited_zones

    def require_loaded(self) -> None:
        if not self._engine.loaded:
            raise Unavailable("The controller is still loading its database. Try again.")

    async def converge(self) -> None:
        """Give what was committed a moment to arrive, so that it is not taken for drift."""
        self.require_loaded()
        await self._engine.converged(_CATCH_UP_SECONDS, all_nodes=False)
        await self._progress.between_passes()

    async def ask(self, node: Node, question: Awaitable[T]) -> T:
        async with self._patience(node, _ANSWER_SECONDS):
            return await question

    async def repair(self, node: Node) -> None:
        self.links(node)
        async with self._patience(node, _REPAIR_SECONDS):
            await self._engine.nodes[node.id].audit()

    def paced(self, items: Iterable[T]) -> AsyncIterator[T]:
        return paced(items, self._progress.between_passes)

    async def from_each(
        self, nodes: list[Node], ask: Callable[[Node], Awaitable[list[T]]]
    ) -> tuple[list[T], list[str]]:
        """What `ask(node)` lists for each node that answers, and the names of the others."""
        answers: dict[str, list[T]] = {}
        turns = asyncio.Semaphore(_NODES_AT_ONCE)

        async def one(node: Node) -> None:
            async with turns:
                await self._progress.between_passes()
                with suppress(NodeSilent):
                    answers[node.id] = await ask(node)

        await asyncio.gather(*map(one, nodes))
        await self._progress.between_passes()
        found = [each for node in nodes for each in answers.get(node.id, ())]
        return found, [node.name for node in nodes if node.id not in answers]

    @asynccontextmanager
    async def _patience(self, node: Node, seconds: float) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(seconds):
                yield
        except (TimeoutError, ConnectionError):
            raise NodeSilent(node) from None
        finally:
            await self._progress.between_passes()
