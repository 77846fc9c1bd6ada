"""Notes which shims are alive, and places services on them."""

import asyncio
import logging
import uuid
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from controller.model.errors import Refusal
from controller.model.node import Node
from controller.model.record import RecordKey
from controller.model.shim import Shim
from controller.retry import Backoff
from controller.services.caller import Caller
from controller.services.placement import ShimPlacement
from controller.services.service import Context
from controller.store.errors import StoreUnavailable
from controller.turns import paced
from controller.workers import Worker, WorkerWindow

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.5
# So many of the refused are tried again each time, or a project could keep the database busy with them.
_RETRIES = 10
_UNPLACED = "placement"

_Task = tuple[type[ShimPlacement], str]


class _Health(NamedTuple):
    alive: bool
    connected: bool


class Scheduler(Worker):
    def __init__(self, window: WorkerWindow) -> None:
        super().__init__(window)
        self._records = self.view.records
        self._registry = window.plugins.registry
        self._kinds = [each for each in self._registry.placements if issubclass(each, ShimPlacement)]
        self._watched = {model for kind in self._kinds for model in kind.watches}
        # Kept by record, because a deleted one can no longer be asked for its keys.
        self._tasks: dict[RecordKey, set[_Task]] = {}
        self._due: set[_Task] = set()
        self._refused: dict[_Task, str] = {}
        self._working = False
        self._show_refusals()
        self.review_all(*self._watched)

    @property
    def idle(self) -> bool:
        return not (self._working or self._due or self._health_news())

    def review(self, changed: set[RecordKey]) -> None:
        for key in [key for key in changed if key[0] in self._watched]:
            model, record_id = key
            kinds = [kind for kind in self._kinds if model in kind.watches]
            record = self._records[model].get(record_id)
            tasks = {(kind, id_) for kind in kinds for id_ in kind.keys(record)} if record else set()
            self._due |= tasks | self._tasks.pop(key, set())
            if tasks:
                self._tasks[key] = tasks
        if any(model in (Shim, Node) for model, _ in changed):
            self._due.update(*self._tasks.values())
        elif not self._records[Shim]:
            self._due.clear()

    async def run(self) -> None:
        backoff, retries = Backoff("Placement waits for the database"), Backoff(first=5)
        while True:
            await self.window.until(lambda: not self.idle, _LOOK_SECONDS)  # time alone makes a shim dead
            if retries.is_due():
                self._due |= set(islice(self._refused, _RETRIES))
            if self.idle:
                continue
            due, self._due, self._working = self._due, set(), True
            try:
                unplaced = {task async for task in paced(due) if not self._is_placed(task)}
                await asyncio.to_thread(self._work, self._health_news(), unplaced)
                await self.window.catch_up()
                backoff.reset()
            except StoreUnavailable as error:
                self._due |= due
                await backoff.pause(error)
            self._working = False
            self._show_refusals()
            self.window.announce()

    def _is_placed(self, task: _Task) -> bool:
        return task not in self._refused and task[0].is_placed(self.view, self.settings, task[1])

    def _show_refusals(self) -> None:
        self.problems.pop(_UNPLACED, None)
        for (_, id_), cause in islice(self._refused.items(), 1):
            self.problems[_UNPLACED] = (
                f"{len(self._refused)} resource(s) lack a server, such as {id_}: {cause}"
            )

    def _health_news(self) -> dict[str, _Health]:
        """By node, how its shim is, where the store says otherwise."""
        shims, news = self.window.shims, {}
        stored = {shim.node_id: _Health(shim.alive, shim.connected) for shim in self._records[Shim].values()}
        for id_ in self._records[Node].keys() & {*stored, *shims.streams}:
            alive = shims.is_alive(id_)
            found = _Health(stored[id_].alive if alive is None else alive, shims.is_connected(id_))
            if found != stored.get(id_):
                news[id_] = found
        return news

    def _work(self, health: dict[str, _Health], due: set[_Task]) -> None:
        for node_id, found in health.items():
            self._note_health(node_id, found)
        for task in due:
            kind, id_ = task
            unexpected = None
            try:
                with self.store.writing_as_leader() as tx:
                    admin = Caller.admin(self.settings.default_project)
                    cause = kind(Context(admin, tx, self.settings, self._registry)).place(id_)
            except StoreUnavailable:
                raise
            except Exception as error:  # it must not hold back another resource
                cause, unexpected = str(error), None if isinstance(error, Refusal) else error
            if self._refused.pop(task, None) != cause and cause:
                log.warning("%s cannot be placed on a shim: %s", id_, cause, exc_info=unexpected)
            if cause:
                self._refused[task] = cause  # now the last to be tried again

    def _note_health(self, node_id: str, health: _Health) -> None:
        with self.store.writing_as_leader() as tx:
            node, known = tx.get(Node, node_id), tx.find(Shim, node_id=node_id)
            if known:
                tx.update([replace(known[0], **health._asdict())])
            elif node:
                tx.insert([Shim(id=str(uuid.uuid4()), node_id=node_id, **health._asdict())])
        if node and not health.alive:
            log.warning("%s: its shim does not answer. Check that baryon-shim runs there.", node.name)
