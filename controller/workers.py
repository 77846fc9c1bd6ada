"""A plugin's work in the background, which only the leader does."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable

from prometheus_client import Metric

from controller.debug.window import Window
from controller.engine.engine import Engine
from controller.model.record import RecordKey
from controller.settings import Settings
from controller.store.store import Store

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0


class Worker(ABC):
    """One is made, between two passes, each time that this controller takes the lead."""

    def __init__(self, settings: Settings, store: Store, engine: Engine) -> None:
        self.settings, self.store, self.engine = settings, store, engine
        self.window = Window(engine)
        self.view = self.window.view

    @abstractmethod
    async def run(self) -> None:
        """Cancelled when the lead is lost. If it raises, a new worker takes its place."""

    def review(self, changed: set[RecordKey]) -> None:  # noqa: B027
        """Hear what each later pass has changed."""

    @property
    def idle(self) -> bool:
        """While it is not, the cloud has not converged."""
        return True

    def collect(self) -> Iterable[Metric]:
        """Its part of /metrics."""
        return ()


class Shift:
    """Keeps a worker running for as long as this controller leads."""

    def __init__(self, kind: type[Worker], settings: Settings, store: Store, engine: Engine) -> None:
        self._kind, self._settings, self._store, self._engine = kind, settings, store, engine
        self._worker: Worker | None = None

    @property
    def idle(self) -> bool:
        return self._worker.idle if self._worker else not self._engine.leadership.leads

    def review(self, changed: set[RecordKey]) -> None:
        if self._worker:
            self._worker.review(changed)

    def collect(self) -> Iterable[Metric]:
        return self._worker.collect() if self._worker else ()

    async def run(self) -> None:
        leadership, progress = self._engine.leadership, self._engine.workshop.progress
        while True:
            await progress.until(
                lambda: (
                    leadership.leads and self._engine.workshop.term == leadership.term and progress.settled
                )
            )
            try:
                await self._serve(leadership.term)
            except Exception:
                # A plugin's fault must not stop the engine.
                log.exception("%s has failed, and starts again", self._kind.__name__)
                await asyncio.sleep(_RETRY_SECONDS)

    async def _serve(self, term: int) -> None:
        leadership, progress = self._engine.leadership, self._engine.workshop.progress
        self._worker = self._kind(self._settings, self._store, self._engine)
        try:
            async with asyncio.TaskGroup() as tasks:
                working = tasks.create_task(self._worker.run())
                progress.announce()
                await progress.until(lambda: not leadership.leads or leadership.term != term)
                working.cancel()
        finally:
            self._worker = None
