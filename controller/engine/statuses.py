"""Stores each verdict as its resource's status, once the nodes have made it true."""

import asyncio
import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from controller.engine.nodes.managed_node import ManagedNode
from controller.engine.plan_loop import STORE_RETRY_SECONDS, PlanLoop
from controller.model.derived import AppError, Verdict
from controller.model.record import RecordKey
from controller.model.resource import ERROR
from controller.planner.view import TrackedView
from controller.store.store import Store, StoreUnavailable

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Batch:
    pass_number: int
    # The nodes that the pass changed. Each must confirm, unless it is unresponsive.
    touched: list[ManagedNode]
    own_node_id: str
    verdicts: list[Verdict]


class StatusWriter:
    def __init__(self, store: Store, plan_loop: PlanLoop, nodes: Mapping[str, ManagedNode]) -> None:
        self._store, self._plan_loop, self._nodes = store, plan_loop, nodes
        self._view = plan_loop.planner.view
        self._batches: list[_Batch] = []
        self._waiting: dict[str, Verdict] = {}
        self._writing: list[_Batch] = []

    def review(
        self, changed: Iterable[RecordKey], pass_number: int, touched: list[ManagedNode]
    ) -> Iterator[None]:
        batches: dict[str, _Batch] = {}
        for _, record_id in changed:
            verdict = self._view.get(Verdict, record_id)
            if verdict is None:
                self._waiting.pop(record_id, None)
            elif self._is_news(verdict):
                self._waiting[record_id] = verdict
                batch = _Batch(pass_number, touched, verdict.node_id, [])
                batches.setdefault(verdict.node_id, batch).verdicts.append(verdict)
            yield
        self._batches += batches.values()

    def forget(self) -> None:
        """Statuses are the leader's to store."""
        self._batches.clear()
        self._waiting.clear()

    def is_written(self, pass_number: int) -> bool:
        """Whether every status of that pass, and those before, is stored if it can be."""
        batches = self._writing + [batch for batch in self._batches if self._is_due(batch)]
        return all(batch.pass_number > pass_number for batch in batches)

    async def run(self) -> None:
        progress = self._plan_loop.progress
        while True:
            await progress.until(lambda: progress.settled and any(map(self._is_due, self._batches)))
            waiting: list[_Batch] = []
            for batch in self._batches:
                (self._writing if self._is_due(batch) else waiting).append(batch)
            self._batches = waiting
            await self._write([each for batch in self._writing for each in batch.verdicts])
            self._writing = []
            progress.announce()

    async def _write(self, verdicts: list[Verdict]) -> None:
        while verdicts := [each for each in verdicts if self._waiting.get(each.id) is each]:
            try:
                await asyncio.to_thread(self._store.set_statuses, verdicts)
            except StoreUnavailable as error:
                log.warning("Statuses wait for the database: %s", error)
                await asyncio.sleep(STORE_RETRY_SECONDS)
            else:
                for each in verdicts:
                    if self._waiting.get(each.id) is each:
                        del self._waiting[each.id]

    def _is_news(self, verdict: Verdict) -> bool:
        # While another verdict may be on its way to the store, the status in the view says nothing.
        if verdict.id in self._waiting:
            return self._waiting[verdict.id] is not verdict
        resource = self._view.records[verdict.model][verdict.id]
        return bool(verdict.applied_to(resource) != resource)

    def _is_due(self, batch: _Batch) -> bool:
        own = self._nodes.get(batch.own_node_id)
        if own and not own.has_confirmed(batch.pass_number):
            # A node that stays dead gives its ports other verdicts, and the batch is then spent.
            return not any(self._waiting.get(each.id) is each for each in batch.verdicts)
        return all(node.has_confirmed(batch.pass_number) or not node.responsive for node in batch.touched)


def errors_in(view: TrackedView) -> dict[str, str]:
    """Why each resource is in error, by id. Some, such as a security group, have no status to show it."""
    failed = {each.resource_id: each.message for each in view.records[AppError].values()}
    return failed | {each.id: each.reason for each in view.records[Verdict].values() if each.status == ERROR}
