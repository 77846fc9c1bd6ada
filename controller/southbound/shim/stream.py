"""One shim's stream: what it has been sent, and what of that it has carried out."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable

import grpc

from baryon.v1.shim_pb2 import ShimReport, ShimUpdate
from controller.model.record import RecordKey
from controller.model.shim import Applied, Guest, Namespace, applied_id
from controller.southbound.shim.messages import Changes, encode_update
from controller.turns import paced, take_turn

_CHANGES_A_STEP = 100

ShimCall = grpc.aio.ServicerContext[ShimReport, ShimUpdate]
AppliedRecords = dict[RecordKey, Applied | None]


class ShimStream:
    """Changes wait here as keys, not as messages, so a slow shim costs no more than its state."""

    def __init__(self, node_id: str, wanted: Callable[[RecordKey], Namespace | Guest | None]) -> None:
        self.node_id, self._wanted = node_id, wanted
        self.heard_at = time.monotonic()
        self.closed = self.confirmed_any = False
        self.applied: dict[RecordKey, Namespace | Guest] = {}
        self.reports: dict[str, ShimReport.Namespace] = {}
        self.conntrack: ShimReport.Conntrack | None = None
        self._sent: dict[RecordKey, Namespace | Guest] = {}
        self._stale: set[RecordKey] = set()
        # The first of the engine's passes that is not yet sent. The first update is due even if it is empty.
        self._stale_since: int | None = 0
        self._unanswered: deque[tuple[int, int, Changes]] = deque()
        self._wake = asyncio.Event()

    def review(self, keys: Iterable[RecordKey], pass_number: int) -> None:
        self._stale.update(keys)
        if self._stale_since is None:
            self._stale_since = pass_number
        self._wake.set()

    def close(self) -> None:
        self.closed = True
        self._wake.set()

    def has_confirmed(self, pass_number: int) -> bool:
        owed = self._unanswered[0][1] if self._unanswered else self._stale_since
        return owed is None or owed > pass_number

    async def send(self, call: ShimCall, allowed: Callable[[], bool]) -> None:
        """Until the stream is closed."""
        serial = 0
        while not self.closed and allowed():
            self._wake.clear()
            if self._stale_since is not None:
                changes = self._take_changes()
                serial += 1
                self._unanswered.append((serial, self._stale_since, changes))
                self._stale_since = None
                update, items = ShimUpdate(serial=serial), list(changes.items())
                async for start in paced(range(0, len(items), _CHANGES_A_STEP), take_turn):
                    update.MergeFrom(encode_update(serial, dict(items[start : start + _CHANGES_A_STEP])))
                if self.closed or not allowed():
                    return
                await call.write(update)
            await self._wake.wait()

    def take(self, report: ShimReport) -> AppliedRecords:
        """The records that the report changes."""
        self.heard_at = time.monotonic()
        self.conntrack = report.conntrack if report.HasField("conntrack") else None
        self.reports |= {state.id: state for state in report.namespaces}
        # In the first parts of a long report, a state may come before the serial that confirms its namespace.
        keys = self.applied.keys() & {(Namespace, state.id) for state in report.namespaces}
        while self._unanswered and self._unanswered[0][0] <= report.serial:
            *_, changes = self._unanswered.popleft()
            self.confirmed_any = True
            keys.update(changes)
            _apply(self.applied, changes)
        return {(Applied, applied_id(self.node_id, *key)): self._applied(key) for key in keys}

    def _applied(self, key: RecordKey) -> Applied | None:
        id_, record = applied_id(self.node_id, *key), self.applied.get(key)
        if record is None:
            self.reports.pop(key[1], None)
            return None
        if key[0] is not Namespace:
            return Applied(id=id_, record=record)
        state = self.reports.get(record.id, ShimReport.Namespace())
        statuses = tuple((row.section, row.item, row.status) for row in state.statuses)
        refused = tuple(sorted(state.refused.items()))
        return Applied(id=id_, record=record, problem=state.problem, statuses=statuses, refused=refused)

    def _take_changes(self) -> Changes:
        stale, self._stale = self._stale, set()
        changes = {key: record for key in stale if (record := self._wanted(key)) != self._sent.get(key)}
        _apply(self._sent, changes)
        return changes


def _apply(records: dict[RecordKey, Namespace | Guest], changes: Changes) -> None:
    for key, record in changes.items():
        if record is None:
            del records[key]
        else:
            records[key] = record
