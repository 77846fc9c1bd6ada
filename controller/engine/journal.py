"""Follows the store's journal."""

import asyncio
import logging

from controller import heap
from controller.engine.ha.leadership import Phase
from controller.engine.plan_loop import PlanLoop
from controller.model.declaration import stored_models
from controller.model.record import Record, RecordKey
from controller.planner.planner import PLACEMENTS
from controller.retry import Backoff
from controller.store.store import Store, StoreUnavailable
from controller.turns import wait_at_most

log = logging.getLogger(__name__)

# Commits wake the follower at once. This is for any that it missed.
_POLL_SECONDS = 1.0


class JournalFollower:
    def __init__(self, store: Store, plan_loop: PlanLoop) -> None:
        self.revision = 0
        self._store, self._plan_loop, self._leadership = store, plan_loop, plan_loop.leadership
        self._afresh = True
        self._wake = asyncio.Event()
        self._reading = asyncio.Lock()

    def wake(self) -> None:
        self._wake.set()

    def start_afresh(self) -> None:
        """A deposed leader may hold decisions that were never stored."""
        self._afresh = True
        self._wake.set()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        self._store.on_commit(lambda: loop.is_closed() or loop.call_soon_threadsafe(self.wake))
        while True:
            self._wake.clear()
            await Backoff("The journal cannot be read").retry(self.catch_up, StoreUnavailable)
            await wait_at_most(self._wake, _POLL_SECONDS)

    async def catch_up(self) -> None:
        """Hand the plan loop all that was committed before this call."""
        async with self._reading:
            afresh, self._afresh, changes = self._afresh, False, None
            try:
                if not afresh:
                    changes = await asyncio.to_thread(self._store.changes_since, self.revision, self._own)
                    if changes is None and await self._is_rewound():
                        log.warning("The database has lost what it had committed. Reading it anew")
                        self._leadership.phase = Phase.STANDBY
                records = self._all_known() if changes is None else {}
                if changes is None:
                    with heap.growing(is_start=not self.revision):
                        changes = await asyncio.to_thread(self._store.snapshot)
            except BaseException:
                self._afresh |= afresh
                raise
            records |= changes.records
            if own := self._own:
                records = {key: record for key, record in records.items() if key[0] not in own}
            if afresh or records:
                self._plan_loop.load(records)
            self.revision = changes.revision

    @property
    def _own(self) -> tuple[type[Record], ...]:
        """A leader knows its own placements best."""
        return () if self._leadership.phase is Phase.STANDBY else PLACEMENTS

    async def _is_rewound(self) -> bool:
        """The leader's own placements may then be lost too, so it must read them as a standby does."""
        leading = self.revision and self._leadership.phase is not Phase.STANDBY
        return bool(leading) and not await asyncio.to_thread(self._store.has_trimmed, self.revision)

    def _all_known(self) -> dict[RecordKey, Record | None]:
        """Each is gone, unless a snapshot has it."""
        records = self._plan_loop.planner.view.records
        known = [(model, record_id) for model in stored_models() for record_id in records[model]]
        return dict.fromkeys((*known, *self._plan_loop.unread))
