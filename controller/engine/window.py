"""All that debugging sees of the engine. Only `repair` writes to a switch."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from controller.engine.engine import Engine
from controller.engine.nodes.bridges import Links
from controller.engine.reports import EngineStatus
from controller.model.errors import Unavailable
from controller.model.node import Node
from controller.pipeline.program import R
from controller.planner.wanted import NodeWants
from controller.turns import SLICE_SECONDS

T = TypeVar("T")

_ANSWER_SECONDS = 5.0
_REPAIR_SECONDS = 15.0
_CATCH_UP_SECONDS = 1.0
_NODES_AT_ONCE = 8


class Silent(Unavailable):
    """A node cannot be asked what it holds."""

    def __init__(self, node: Node) -> None:
        super().__init__(f"{node.name} is not connected, or does not answer. See why with: baryon node list")


class Window:
    """The view is whole between two passes only. Every coroutine here returns at such a moment."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._progress = engine, engine.plan_loop.progress
        self.view = engine.plan_loop.planner.view

    def every(self, model: type[R]) -> list[R]:
        return list(self.view.records[model].values())

    @property
    def nodes(self) -> list[Node]:
        return sorted(self.every(Node), key=lambda node: node.name)

    def status(self) -> EngineStatus:
        return self._engine.status()

    @property
    def problems(self) -> list[str]:
        return list(self._engine.problems.values())

    def wants(self, node: Node) -> NodeWants:
        if node.id not in self._engine.nodes:
            raise Silent(node)
        return self._engine.nodes[node.id].wants

    def links(self, node: Node) -> Links:
        if not (node.id in self._engine.nodes and (links := self._engine.nodes[node.id].links)):
            raise Silent(node)
        return links

    def oversized(self, node: Node) -> int:
        return self._engine.nodes[node.id].oversized if node.id in self._engine.nodes else 0

    def is_fenced(self, node: Node) -> bool:
        return node.id in self._engine.nodes and self._engine.nodes[node.id].database.is_fenced

    def has_unlimited_zones(self, node: Node) -> bool:
        return node.id in self._engine.nodes and self._engine.nodes[node.id].database.has_unlimited_zones

    async def settled(self) -> None:
        if not self._engine.loaded:
            raise Unavailable("The controller is still loading its database. Try again.")
        await self._progress.until(lambda: self._progress.settled)

    async def catch_up(self) -> None:
        """Give what was committed a moment to arrive, so that it is not taken for drift."""
        await self.settled()
        await self._engine.converged(_CATCH_UP_SECONDS, all_nodes=False)
        await self.settled()

    async def ask(self, node: Node, question: Awaitable[T]) -> T:
        async with self._patience(node, _ANSWER_SECONDS):
            return await question

    async def repair(self, node: Node) -> None:
        self.links(node)
        async with self._patience(node, _REPAIR_SECONDS):
            await self._engine.nodes[node.id].audit()

    async def in_slices(self, items: Iterable[T]) -> AsyncIterator[T]:
        """Let echoes and API calls through during a long listing."""
        deadline = time.monotonic() + SLICE_SECONDS
        for item in items:
            yield item
            if time.monotonic() > deadline:
                await asyncio.sleep(0)
                await self.settled()
                deadline = time.monotonic() + SLICE_SECONDS

    async def from_each(
        self, nodes: list[Node], ask: Callable[[Node], Awaitable[list[T]]]
    ) -> tuple[list[T], list[str]]:
        """What `ask(node)` lists for each node that answers, and the names of the others."""
        answers: dict[str, list[T]] = {}
        turns = asyncio.Semaphore(_NODES_AT_ONCE)

        async def one(node: Node) -> None:
            async with turns:
                await self.settled()
                with suppress(Silent):
                    answers[node.id] = await ask(node)

        await asyncio.gather(*map(one, nodes))
        await self.settled()
        found = [each for node in nodes for each in answers.get(node.id, ())]
        return found, [node.name for node in nodes if node.id not in answers]

    @asynccontextmanager
    async def _patience(self, node: Node, seconds: float) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(seconds):
                yield
        except (TimeoutError, ConnectionError):
            raise Silent(node) from None
        finally:
            await self.settled()
