"""Work in the background, which only the leader does."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import TypeVar

from prometheus_client import Metric

from controller.engine.engine import Engine
from controller.engine.window import Window
from controller.model.record import Record, RecordKey
from controller.settings import Settings
from controller.store.store import Store

log = logging.getLogger(__name__)

T = TypeVar("T")

_RETRY_SECONDS = 1.0
# A failure shows in `baryon status` until its successor has run for this long.
_RECOVERY_SECONDS = 60.0


class Worker(ABC):
    """One is made, between two passes, each time that this controller takes the lead."""

    def __init__(self, settings: Settings, store: Store, engine: Engine) -> None:
        self.settings, self.store, self.engine = settings, store, engine
        self.window = Window(engine)
        self.view = self.window.view

    @abstractmethod
    async def run(self) -> None:
        """Cancelled when the lead is lost. If any method raises, a new worker takes its place."""

    def review(self, changed: set[RecordKey]) -> None:  # noqa: B027
        """Hear what each later pass has changed."""

    def review_all(self, *models: type[Record]) -> None:
        """For a new worker that keeps notes of what it has heard."""
        self.review({(model, id_) for model in models for id_ in self.view.records[model]})

    @property
    def idle(self) -> bool:
        """While it is not, the cloud has not converged."""
        return True

    def collect(self) -> Iterable[Metric]:
        """Its part of /metrics."""
        return ()


class WorkerSupervisor:
    """Keeps a worker running for as long as this controller leads. Its faults must not stop the engine."""

    def __init__(self, kind: type[Worker], settings: Settings, store: Store, engine: Engine) -> None:
        self._kind, self._settings, self._store, self._engine = kind, settings, store, engine
        self._name = f"{kind.__module__}.{kind.__name__}"
        self._worker: Worker | None = None
        self._fault: Exception | None = None

    @property
    def idle(self) -> bool:
        if self._worker:
            return self._call(lambda worker: worker.idle) is not False
        return not self._engine.speaks_for_cloud or self._name in self._engine.problems

    def review(self, changed: set[RecordKey]) -> None:
        self._call(lambda worker: worker.review(changed))

    def collect(self) -> Iterable[Metric]:
        return self._call(lambda worker: list(worker.collect())) or ()

    def _call(self, method: Callable[[Worker], T]) -> T | None:
        try:
            return method(self._worker) if self._worker and not self._fault else None
        except Exception as error:
            self._fault = error
            return None

    async def run(self) -> None:
        leadership, progress = self._engine.leadership, self._engine.plan_loop.progress
        while True:
            await progress.until(
                lambda: (
                    self._engine.speaks_for_cloud
                    and self._engine.plan_loop.term == leadership.term
                    and progress.settled
                )
            )
            try:
                await self._serve(leadership.term)
            except* Exception as failures:
                log.exception("%s has failed, and starts again", self._name)
                self._engine.problems[self._name] = (
                    f"The worker {self._name} has failed with {failures.exceptions[0]!r}. "
                    "The controller's log has the traceback."
                )
                await asyncio.sleep(_RETRY_SECONDS)

    async def _serve(self, term: int) -> None:
        leadership, progress = self._engine.leadership, self._engine.plan_loop.progress
        self._worker, self._fault = self._kind(self._settings, self._store, self._engine), None
        recovery = asyncio.get_running_loop().call_later(
            _RECOVERY_SECONDS, self._engine.problems.pop, self._name, None
        )
        try:
            async with asyncio.TaskGroup() as tasks:
                working = tasks.create_task(self._worker.run())
                progress.announce()
                await progress.until(
                    lambda: bool(self._fault) or not self._engine.speaks_for_cloud or leadership.term != term
                )
                if self._fault:
                    raise self._fault
                working.cancel()
        finally:
            recovery.cancel()
            self._worker = None
