"""What passes between the leader and the processes that only serve the API. It goes by the database."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from controller.engine.ha.leadership import Leadership
from controller.retry import Backoff
from controller.settings import Settings
from controller.shares import Shares
from controller.store.election import ControllerInfo, Tally
from controller.store.store import Store, StoreUnavailable

_REPORT_SECONDS = 0.1


class LeaderLookup:
    """In such a process, it stands in for `Leadership`."""

    leads, lease = False, 0

    def __init__(self, store: Store, settings: Settings, shares: Shares) -> None:
        self._store, self._shares = store, shares
        self._observer = store.observer(settings.peer_url, settings.cloud_wide)
        self._backoff = Backoff("The leader cannot be looked up", first=0.25)
        self._looked = asyncio.Event()

    @property
    def tally(self) -> Tally:
        return self._observer.tally

    @property
    def trouble(self) -> str:
        return self._backoff.cause or str(self._observer.copy or "")

    @property
    def other_leader(self) -> ControllerInfo | None:
        tally = self.tally
        return next((each for each in tally.members if each.openflow == tally.leader), None)

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self._looked.wait()

    async def run(self) -> None:
        thread = ThreadPoolExecutor(1, thread_name_prefix="observer")
        try:
            while True:
                try:
                    news = await asyncio.wrap_future(thread.submit(self._observer.listen))
                except StoreUnavailable as error:
                    await asyncio.wrap_future(thread.submit(self._observer.close))
                    await self._backoff.pause(error)
                else:
                    self._backoff.reset()
                    self._shares.charge_for_planning(time.monotonic(), news.costs)
                    if news.committed:
                        self._store.note_commit()
                self._looked.set()
                self._looked = asyncio.Event()
        finally:
            thread.submit(self._observer.close)
            thread.shutdown(wait=False)


class PlanningCosts:
    """Charges projects for the flows that their writes cause, in whichever process they wrote."""

    def __init__(self, store: Store, leadership: Leadership, shares: Shares) -> None:
        self._store, self._leadership, self._shares = store, leadership, shares
        self._untold: dict[str, float] = defaultdict(float)
        self._wake = asyncio.Event()

    def charge(self, began: float, seconds: Mapping[str, float]) -> None:
        self._shares.charge_for_planning(began, seconds)
        if seconds and self._leadership.leads and self._leadership.tally.apis:
            for project_id, spent in seconds.items():
                self._untold[project_id] += spent
            self._wake.set()

    async def run(self) -> None:
        while True:
            await self._wake.wait()
            self._wake.clear()
            costs, self._untold = self._untold, defaultdict(float)
            with suppress(StoreUnavailable):  # nobody writes then
                await asyncio.to_thread(self._store.tell_costs, costs)
            await asyncio.sleep(_REPORT_SECONDS)
