"""Stores each verdict as its resource's status, once the nodes have made it true."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial

from controller.model.derived import AppError, Verdict
from controller.model.node import Node
from controller.model.record import RecordKey
from controller.model.resource import ERROR
from controller.pipeline.program import Snapshot
from controller.retry import Backoff
from controller.store.errors import StoreUnavailable
from controller.workers import Worker, WorkerWindow


@dataclass(slots=True)
class _Batch:
    pass_number: int
    own_node_id: str
    # The nodes that the pass changed. Each must confirm, unless it is unresponsive.
    touched: Collection[str]
    verdicts: list[Verdict] = field(default_factory=list)


class StatusWriter(Worker):
    def __init__(self, window: WorkerWindow) -> None:
        super().__init__(window)
        self._batches: dict[tuple[int, str], _Batch] = {}
        self._waiting: dict[str, Verdict] = {}
        self._writing: list[_Batch] = []
        self._note(self.view.records[Verdict], list(self.view.records[Node]))

    def review(self, changed: set[RecordKey]) -> None:
        self._note([record_id for _, record_id in changed], self.window.touched)

    def is_done_with(self, pass_number: int) -> bool:
        """Whether every status of that pass, and those before, is stored if it can be."""
        batches = (*self._writing, *filter(self._is_due, self._batches.values()))
        return all(batch.pass_number > pass_number for batch in batches)

    async def run(self) -> None:
        backoff = Backoff("Statuses wait for the database")
        while True:
            await self.window.until(lambda: any(map(self._is_due, self._batches.values())))
            due = [key for key, batch in self._batches.items() if self._is_due(batch)]
            self._writing = [self._batches.pop(key) for key in due]
            verdicts = [each for batch in self._writing for each in batch.verdicts]
            await backoff.retry(partial(self._write, verdicts), StoreUnavailable)
            self._writing = []
            self.window.announce()

    def _note(self, ids: Collection[str], touched: Collection[str]) -> None:
        verdicts = self.view.records[Verdict]
        for record_id in ids:
            if (verdict := verdicts.get(record_id)) is None:
                self._waiting.pop(record_id, None)
            elif self._is_news(verdict):
                self._waiting[record_id], key = verdict, (self.window.pass_number, verdict.node_id)
                self._batches.setdefault(key, _Batch(*key, touched)).verdicts.append(verdict)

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
        resource = self.view.need(verdict.model, verdict.id)
        return bool(verdict.applied_to(resource) != resource)

    def _is_due(self, batch: _Batch) -> bool:
        window, number = self.window, batch.pass_number
        if not window.has_confirmed(batch.own_node_id, number):
            # A node that stays dead gives its ports other verdicts, and the batch is then spent.
            return not any(map(self._waits, batch.verdicts))
        return all(
            window.has_confirmed(each, number) or not window.is_responsive(each) for each in batch.touched
        )


def errors_in(view: Snapshot) -> dict[str, str]:
    """Why each resource is in error, by id. Some, such as a security group, have no status to show it."""
    failed = {each.resource_id: each.message for each in view.records[AppError].values()}
    return failed | {each.id: each.reason for each in view.records[Verdict].values() if each.status == ERROR}
