"""Follows the store's journal."""

import asyncio
import logging

from controller.engine.pacing import wait_at_most
from controller.engine.planner import PLACEMENTS
from controller.engine.workshop import STORE_RETRY_SECONDS, Workshop
from controller.model.record import Record, RecordKey
from controller.store.store import Store, StoreUnavailable

log = logging.getLogger(__name__)

# For writes by other processes. This one's own wake the follower at once.
_POLL_SECONDS = 1.0


class JournalFollower:
    def __init__(self, store: Store, workshop: Workshop) -> None:
        self.revision: int | None = None
        self._store, self._workshop = store, workshop
        self._resources: set[RecordKey] = set()
        self._wake = asyncio.Event()
        self._reading = asyncio.Lock()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        self._store.on_commit(lambda: loop.is_closed() or loop.call_soon_threadsafe(self._wake.set))
        while True:
            self._wake.clear()
            try:
                await self.catch_up()
            except StoreUnavailable as error:
                log.warning("The journal cannot be read: %s", error)
                await asyncio.sleep(STORE_RETRY_SECONDS)
            else:
                await wait_at_most(self._wake, _POLL_SECONDS)

    async def catch_up(self) -> int:
        """Hand the workshop all that was committed before this call, and return the revision."""
        async with self._reading:
            first, changes = self.revision is None, None
            if self.revision is not None:
                changes = await asyncio.to_thread(self._store.changes_since, self.revision)
            records: dict[RecordKey, Record | None] = {}
            if changes is None:
                changes = await asyncio.to_thread(self._store.snapshot)
                records = dict.fromkeys(self._resources)
            records |= changes.records
            # After the first read the engine knows its own placements better than the store does.
            resources = {key: record for key, record in records.items() if key[0] not in PLACEMENTS}
            for key, record in resources.items():
                (self._resources.add if record else self._resources.discard)(key)
            if first or resources:
                self._workshop.load(records if first else resources)
            self.revision = changes.revision
            return changes.revision
