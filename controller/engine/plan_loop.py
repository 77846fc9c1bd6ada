"""Folds whatever has happened into one pass of the planner, and stores its decisions before any is used."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Mapping
from typing import Any

from controller import heap
from controller.engine.ha.leadership import Leadership, Phase
from controller.engine.passes import PassCounter
from controller.model.placement import Lease
from controller.model.record import Record, RecordKey
from controller.pipeline.program import R
from controller.planner.planner import Planner
from controller.retry import Backoff
from controller.store.store import Store, StoreUnavailable
from controller.turns import in_slices

Records = Mapping[RecordKey, Record | None]


class PlanLoop:
    def __init__(
        self,
        planner: Planner,
        store: Store,
        leadership: Leadership,
        publish: Callable[[set[RecordKey], Records], Iterable[None]],
        hear_nodes: Callable[[], Awaitable[None]],
    ) -> None:
        self.planner, self.progress = planner, PassCounter()
        self.tasks = asyncio.TaskGroup()
        self._store, self._publish, self._hear_nodes = store, publish, hear_nodes
        self._stored: dict[RecordKey, Record | None] = {}
        self._in_pass: Records = {}
        self._news: dict[RecordKey, Record | None] = {}
        self._released: list[Lease] = []
        self._recomputes: list[list[str]] = []
        self._wake = asyncio.Event()
        # Is told when a pass began, and the seconds of it that went on each project.
        self.charge: Callable[[float, Mapping[str, float]], None] = lambda *_: None
        self.leadership = leadership
        self.planner.follow()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """A task that fails takes the engine with it, rather than leaving a node silently stale."""
        return self.tasks.create_task(work)

    def wake(self) -> int:
        """Ask for a pass, and return its number."""
        self._wake.set()
        return self.due

    @property
    def unread(self) -> Iterable[RecordKey]:
        """What was loaded, and may not be in the view yet."""
        return (*self._stored, *self._in_pass)

    def load(self, stored: Records) -> None:
        self._stored.update(stored)
        self._wake.set()

    def tell(self, news: Records) -> None:
        if news:
            self._news.update(news)
            self._wake.set()

    def release(self, leases: Iterable[Lease]) -> None:
        for lease in leases:
            self._released.append(lease)
            self._wake.set()

    def latest(self, model: type[R], record_id: str) -> R | None:
        """A record as it will be after the next pass."""
        record = self._news.get((model, record_id), self.planner.view.get(model, record_id))
        return record if isinstance(record, model) else None

    @property
    def due(self) -> int:
        """The pass that takes in all that is known now."""
        return self.progress.started + self._wake.is_set()

    async def settle(self, news: Records | None = None) -> int:
        """Wait for the pass that takes in all that is known now, and return its number."""
        self.tell(news or {})
        due = self.due
        await self.progress.until_milestone(lambda: self.progress.passes >= due)
        return due

    async def recompute(self) -> list[str]:
        """Have a pass run every app and rule again, and return those that gave something else."""
        differing: list[str] = []
        self._recomputes.append(differing)
        self._wake.set()
        await self.settle()
        return differing

    async def run(self) -> None:
        while True:
            await self._wake.wait()
            self._wake.clear()
            self.progress.started += 1
            began = time.monotonic()
            recomputes, self._recomputes = self._recomputes, []
            with heap.growing(is_start=not self.progress.passes):
                if not self.progress.passes:
                    await self._gather_facts()
                await self._plan()
            self._share_out(began)
            if recomputes:
                await in_slices(self._recompute(recomputes))
            changed, self.planner.changed = self.planner.changed, set()
            decided, self.planner.unsaved = self.planner.unsaved, {}
            if decided:
                await self._save(decided)
            await in_slices(self._publish(changed, decided))
            self.progress.passes = self.progress.started
            self.progress.announce_milestone()
            # Let the nodes' tasks take their changes before the next pass shuts them out.
            for _ in range(3):
                await asyncio.sleep(0)

    async def _gather_facts(self) -> None:
        """Or the cloud would be planned without its interfaces, and then again with them."""
        self._in_pass, self._stored = self._stored, {}
        await in_slices(self.planner.load(self._in_pass))
        await self._hear_nodes()

    async def _plan(self) -> None:
        stored, news, released = self._stored, self._news, self._released
        self._stored, self._news, self._released = {}, {}, []
        phase, self._in_pass = self.leadership.phase, stored
        if phase < Phase.DECIDING:
            self.planner.follow()
        await in_slices(self.planner.load(stored))
        if phase is self.leadership.phase is Phase.CLAIMED:
            self.leadership.phase = Phase.DECIDING
            self.planner.lead()
        self._in_pass = {}
        await in_slices(self.planner.tell(news))
        for lease in released:
            self.planner.release(lease)
        await in_slices(self.planner.settle())

    def _recompute(self, answers: list[list[str]]) -> Iterator[None]:
        differing = yield from self.planner.recompute()
        self.planner.effort.clear()  # it is no project's doing
        for answer in answers:
            answer += differing

    def _share_out(self, began: float) -> None:
        """The first pass, which loads the cloud, is nobody's doing."""
        effort = self.planner.effort
        if effort and self.progress.passes:
            each = (time.monotonic() - began) / sum(effort.values())
            self.charge(began, {project_id: count * each for project_id, count in effort.items()})
        effort.clear()

    async def _save(self, decided: Records) -> None:
        """A deposed leader gives up. It reads the store anew before it decides anything else."""

        async def attempt() -> None:
            if self.leadership.phase >= Phase.DECIDING:
                await asyncio.to_thread(self._store.record, decided)

        await Backoff("Changes to flows wait for the database").retry(attempt, StoreUnavailable)
