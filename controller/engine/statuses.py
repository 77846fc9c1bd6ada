"""Stores each verdict as its resource's status, once the nodes have made it true."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from controller.model.derived import AppError, Verdict
from controller.model.node import Node
from controller.model.record import RecordKey
from controller.model.resource import ERROR
from controller.pipeline.program import Index, Snapshot
from controller.retry import Backoff
from controller.store.errors import StoreUnavailable
from controller.workers import Worker, WorkerWindow

# More in one transaction would keep requests waiting, and have PostgreSQL take the writer for frozen.
_VERDICTS_A_WRITE = 1000
_IN_ERROR = Index(Verdict, lambda verdict: [None] if verdict.status == ERROR else [])


@dataclass(slots=True)
class _Batch:
    """The verdicts of one pass."""

    # The nodes that the pass changed, or that the verdicts are about, until each confirms or is unresponsive.
    awaited: list[str]
    by_node: dict[str, list[Verdict]] = field(default_factory=dict)


class StatusWriter(Worker):
    def __init__(self, window: WorkerWindow) -> None:
        super().__init__(window)
        self._batches: dict[int, _Batch] = {}
        self._waiting: dict[str, Verdict] = {}
        # By pass, those that the nodes have made true, until they are stored.
        self._due: dict[int, list[Verdict]] = {}
        self._note(self.view.records[Verdict], self.view.records[Node])

    def review(self, changed: set[RecordKey]) -> None:
        self._note([record_id for _, record_id in changed], self.window.touched)

    def is_done_with(self, pass_number: int) -> bool:
        """Whether every status of that pass, and those before, is stored if it can be."""
        return all(number > pass_number for number in self._find_due())

    async def run(self) -> None:
        backoff = Backoff("Statuses wait for the database")
        while True:
            await self.window.until(self._find_due)
            taken = {number: len(verdicts) for number, verdicts in self._due.items()}
            verdicts = [each for some in self._due.values() for each in some]
            for first in range(0, len(verdicts), _VERDICTS_A_WRITE):
                part = verdicts[first : first + _VERDICTS_A_WRITE]
                await backoff.retry(partial(self._write, part), StoreUnavailable)
            self._due = {n: rest for n, some in self._due.items() if (rest := some[taken.get(n, 0) :])}
            self.window.announce()

    def _note(self, ids: Collection[str], touched: Collection[str]) -> None:
        verdicts, number = self.view.records[Verdict], self.window.pass_number
        for record_id in ids:
            if (verdict := verdicts.get(record_id)) is None:
                self._waiting.pop(record_id, None)
            elif self._is_news(verdict):
                self._waiting[record_id] = verdict
                batch = self._batches.get(number) or self._batches.setdefault(number, _Batch(list(touched)))
                if verdict.node_id not in batch.by_node:
                    batch.awaited.append(verdict.node_id)
                batch.by_node.setdefault(verdict.node_id, []).append(verdict)

    async def _write(self, verdicts: list[Verdict]) -> None:
        if verdicts := list(filter(self._waits, verdicts)):
            await asyncio.to_thread(self.store.set_statuses, verdicts)
        for each in filter(self._waits, verdicts):
            del self._waiting[each.id]

    def _waits(self, verdict: Verdict) -> bool:
        return self._waiting.get(verdict.id) is verdict

    def _is_news(self, verdict: Verdict) -> bool:
        # While another verdict may be on its way to the store, the status in the view says nothing.
        if verdict.id in self._waiting:
            return not self._waits(verdict)
        resource: Any = self.view.need(verdict.model, verdict.id)
        if type(verdict) is Verdict:  # a new leader asks this of every port at once, and a copy is slow
            return bool(resource.status != verdict.status)
        return bool(verdict.applied_to(resource) != resource)

    def _find_due(self) -> Collection[int]:
        """Returns the passes that have verdicts to store. Each confirmation brings us here."""
        window = self.window
        for number, batch in list(self._batches.items()):
            while batch.awaited and (
                window.has_confirmed(node_id := batch.awaited[-1], number)
                or not window.is_responsive(node_id)
            ):
                batch.awaited.pop()
            for node_id, verdicts in [] if batch.awaited else list(batch.by_node.items()):
                # A node that stays dead gives its ports other verdicts, and these are then spent.
                if window.has_confirmed(node_id, number) or not any(map(self._waits, verdicts)):
                    self._due.setdefault(number, []).extend(batch.by_node.pop(node_id))
            if not batch.by_node:
                del self._batches[number]
        return self._due


def errors_in(view: Snapshot) -> dict[str, str]:
    """Why each resource is in error, by id. Some, such as a security group, have no status to show it."""
    failed = {each.resource_id: each.message for each in view.records[AppError].values()}
    return failed | {each.id: each.reason for each in view.all(_IN_ERROR, None)}
