"""Keeps a worker running for as long as this controller leads. Its faults must not stop the engine."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from prometheus_client import Metric

from controller.engine.passes import Signal
from controller.engine.reports import WorkerStatus
from controller.model.record import RecordKey
from controller.retry import Backoff
from controller.workers import Worker, WorkerWindow

log = logging.getLogger(__name__)

T = TypeVar("T")

_CONTAINERS = ("controller", "apps", "baryon_plugins")
_RETRY_SECONDS = 1.0
# A failure shows in `baryon status` for this long.
_RECOVERY_SECONDS = 60.0


class WorkerSupervisor:
    def __init__(
        self, kind: type[Worker], window: WorkerWindow, term: Callable[[], int], news: Signal
    ) -> None:
        """`term` gives the generation in which workers may run, or 0. `news` says when to ask again."""
        self.kind, self._window, self._news = kind, window, news
        self._term: Callable[[], int] = (lambda: 1) if kind.on_standby else term
        feature = next(part for part in kind.__module__.split(".") if part not in _CONTAINERS)
        self._name = f"{feature}.{kind.__name__}"
        self.worker: Worker | None = None
        self._fault: Exception | None = None
        self._failures, self._last_failure, self._recovers_at = 0, "", 0.0

    def is_done_with(self, pass_number: int) -> bool:
        if self.worker:
            return self.call(lambda worker: worker.is_done_with(pass_number)) is not False
        return not self._term() or time.monotonic() < self._recovers_at

    def review(self, changed: set[RecordKey]) -> None:
        self.call(lambda worker: worker.review(changed))

    def collect(self) -> Iterable[Metric]:
        return self.call(lambda worker: list(worker.collect())) or ()

    def status(self) -> WorkerStatus:
        problems = [self._last_failure] if time.monotonic() < self._recovers_at else []
        problems += self.call(lambda worker: list(worker.problems.values())) or ()
        return WorkerStatus(self._name, bool(self.worker), not problems, self._failures, tuple(problems))

    def call(self, method: Callable[[Worker], T]) -> T | None:
        """None if no worker runs. One that raises is replaced."""
        try:
            return method(self.worker) if self.worker and not self._fault else None
        except Exception as error:
            self._fault = error
            self._news.announce()
            return None

    async def run(self) -> None:
        backoff = Backoff(first=_RETRY_SECONDS)
        while True:
            await self._news.until(self._term)
            try:
                await self._serve(self._term())
            except* Exception as failures:
                log.exception("%s has failed, and starts again", self._name)
                self._failures, self._recovers_at = self._failures + 1, time.monotonic() + _RECOVERY_SECONDS
                self._last_failure = (
                    f"The worker {self._name} has failed with {failures.exceptions[0]!r}. "
                    "The controller's log has the traceback."
                )
                await backoff.pause()

    async def _serve(self, term: int) -> None:
        self.worker, self._fault = self.kind(self._window), None
        try:
            async with asyncio.TaskGroup() as tasks:
                working = tasks.create_task(self.worker.run())
                self._window.announce()
                await self._news.until(lambda: self._fault or self._term() != term)
                if self._fault:
                    raise self._fault
                working.cancel()
        finally:
            self.worker = None
            self._window.announce()
