"""A process's part in the audit trail: it stores the requests that changed nothing, and keeps the bounds.

Such a request has no transaction to share, so its record follows in a batch. A flood is counted instead.
"""

import asyncio
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from controller import metrics
from controller.retry import Backoff
from controller.services.audit import UNCHANGED, Origin, write_to_log
from controller.services.service import Registry
from controller.settings import Settings
from controller.shares import BURST_SECONDS, Shares
from controller.store import audit
from controller.store.audit import Row
from controller.store.store import Store, StoreUnavailable
from controller.store.tables import audit as table
from controller.store.transaction import Condition

_BATCH_SECONDS = 0.25
# Of one account's requests that change nothing, so many have records at once, and then so many a second.
BURST, _A_SECOND = 500, 10
# Their accounts have this part of `audit_megabytes`. Any account is trimmed when it has grown by as much.
_PART = 16
_FIRST_SWEEP_SECONDS, _SWEEP_SECONDS = 60.0, 3600.0


class AuditTrail:
    def __init__(self, settings: Settings, store: Store, registry: Registry) -> None:
        self._settings, self._store, self._registry = settings, store, registry
        self._budgets = Shares(_A_SECOND * BURST_SECONDS / BURST)
        # The first guards the three below, and the second lets a reader wait for a batch that is on its way.
        self._lock, self._storing = threading.Lock(), threading.Lock()
        self._waiting: dict[str, list[Row]] = {}
        # By account, the latest request that was over its budget, and how many came before it.
        self._floods: dict[str, tuple[Origin, int]] = {}
        self._growth: Counter[str] = Counter()

    @contextmanager
    def request(
        self, request_id: str, operation: str, address: str, headers: Mapping[str, str], writes: bool
    ) -> Iterator[Origin]:
        """What is written within it is recorded. If it `writes`, it leaves a record however it ends."""
        origin = Origin(
            request_id,
            operation,
            address,
            headers.get("user-agent", ""),
            headers.get("x-forwarded-for", ""),
            registry=self._registry,
            on_commit=self._note_stored,
        )
        with origin.recording():
            yield origin
        if writes and (origin.error or not origin.has_records):
            self._queue(origin)

    def flush(self) -> None:
        """Store what waits. It blocks, and if it raises StoreUnavailable, nothing is lost."""
        with self._storing:
            with self._lock:
                for account, (origin, earlier) in list(self._floods.items()):
                    if len(waiting := self._waiting.setdefault(account, [])) <= 2 * BURST:
                        waiting.append(origin.unchanged_row(left_out=earlier))
                        del self._floods[account]
                taken = {account: len(rows) for account, rows in self._waiting.items()}
                rows = [row for each in self._waiting.values() for row in each]
            if not rows:
                return
            self._store.append_audit(rows)
            with self._lock:
                rests = {account: each[taken.get(account, 0) :] for account, each in self._waiting.items()}
                self._waiting = {account: rest for account, rest in rests.items() if rest}
            self._note_stored(rows)

    def trim(self, everything: bool) -> None:
        """The accounts that have grown here, or else all of them, and what is too old."""
        with self._lock:
            accounts = [each for each, size in self._growth.items() if size * _PART > self._bound(each)]
            for account in list(self._growth) if everything else accounts:
                del self._growth[account]
        if everything:
            self._delete(table.c.id < audit.id_at(time.time() - self._settings.audit_days * 86400))
            with self._store.reading() as tx:
                accounts = list(audit.accounts_over(tx, self._bound(UNCHANGED)))
        for account in accounts:
            with self._store.reading() as tx:
                surplus = audit.beyond(tx, account, self._bound(account))
            self._delete(surplus)

    async def run(self) -> None:
        await asyncio.gather(self._keep_storing(), self._keep_trimming())

    async def _keep_storing(self) -> None:
        backoff = Backoff("Audit records wait for the database", longest=5)
        while True:
            await asyncio.sleep(_BATCH_SECONDS)
            if self._waiting or self._floods:
                await backoff.retry(lambda: asyncio.to_thread(self.flush), StoreUnavailable)

    async def _keep_trimming(self) -> None:
        backoff = Backoff("The audit trail cannot be trimmed", longest=60)
        sweep_at = time.monotonic() + _FIRST_SWEEP_SECONDS
        while True:
            await asyncio.sleep(1)
            try:
                if (is_due := time.monotonic() >= sweep_at) or self._has_grown():
                    await asyncio.to_thread(self.trim, is_due)
            except StoreUnavailable as error:
                await backoff.pause(error)
            else:
                sweep_at += _SWEEP_SECONDS if is_due else 0
                backoff.reset()

    def _has_grown(self) -> bool:
        with self._lock:
            return any(size * _PART > self._bound(account) for account, size in self._growth.items())

    def _queue(self, origin: Origin) -> None:
        account = origin.account
        with self._lock:
            if self._budgets.rest_of(account) or len(self._waiting.get(account, ())) >= BURST:
                _, earlier = self._floods.get(account, (None, -1))
                self._floods[account] = origin, earlier + 1
                metrics.AUDIT_LEFT_OUT.inc(earlier >= 0)
                return
        self._budgets.charge(account, BURST_SECONDS / BURST)
        row = origin.unchanged_row()
        with self._lock:
            self._waiting.setdefault(account, []).append(row)

    def _note_stored(self, rows: Sequence[Row]) -> None:
        with self._lock:
            for row in rows:
                self._growth[row["account"]] += row["size"]
        if self._settings.audit_to_log:
            write_to_log(rows)

    def _bound(self, account: str) -> int:
        return int(self._settings.audit_megabytes * 2**20) // (_PART if account.startswith(UNCHANGED) else 1)

    def _delete(self, condition: Condition) -> None:
        """In parts, so that requests get their turns."""
        while True:
            with self._store.reading() as tx:
                if not (ids := audit.oldest(tx, condition)):
                    return
            self._store.delete_audit(ids)
