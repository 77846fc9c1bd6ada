"""An answer that many clients follow. It is made once for all, and again when what it read changes."""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable, Hashable
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any

import orjson

from controller.engine.window import Window
from controller.model.record import RecordKey
from controller.pipeline.program import Index, R, View
from controller.turns import paced

# A look is followed by a rest this many times as long, so one answer takes a fiftieth of the time at most.
_REST_FACTOR = 50
_LONGEST_REST_SECONDS = 30.0


class NotingView(View):
    """Remembers what was read through it."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._records: dict[RecordKey, object] = {}
        self._entries: dict[tuple[Index[Any], Hashable], list[str]] = {}

    def get(self, model: type[R], record_id: str) -> R | None:
        record = self._view.get(model, record_id)
        self._records.setdefault((model, record_id), record)
        return record

    def find(self, index: Index[R], key: Hashable) -> list[str]:
        values = self._view.find(index, key)
        self._entries.setdefault((index, key), values)
        return values

    async def is_outdated(self) -> bool:
        async for (model, record_id), record in paced(self._records.items()):
            if self._view.get(model, record_id) is not record:
                return True
        async for (index, key), values in paced(self._entries.items()):
            if self._view.find(index, key) != values:
                return True
        return False


class LiveAnswer:
    """Its `version` is a digest, so it holds across controllers and tells nothing of other projects."""

    def __init__(
        self, window: Window, make: Callable[[View], Awaitable[object]], seconds: float, only_view: bool
    ) -> None:
        """It looks every `seconds` while someone waits. Unless `only_view`, each look calls `make`."""
        self._window, self._make, self._seconds, self._only_view = window, make, seconds, only_view
        self.version, self.body = "", b""
        self._read: NotingView | None = None
        self._pass, self._due = 0, 0.0
        self._looking, self._watching = asyncio.Lock(), asyncio.Lock()

    async def look(self) -> float:
        """Bring it up to date, and return the seconds that this took."""
        async with self._looking:
            began, number = time.thread_time(), self._window.pass_number
            read = self._read if self._only_view else None
            if not read or (number != self._pass and await read.is_outdated()):
                read = NotingView(self._window.view)
                content = orjson.dumps(await self._make(read))
                self._read, self.version = read, hashlib.blake2b(content, digest_size=12).hexdigest()
                self.body = b'{"version":"%s",%s' % (self.version.encode(), content[1:])
            self._pass, seconds = number, time.thread_time() - began
            rest = min(max(self._seconds, seconds * _REST_FACTOR), _LONGEST_REST_SECONDS)
            self._due = time.monotonic() + rest
            return seconds

    async def wait(
        self,
        version: str,
        seconds: float,
        turn: Callable[[], AbstractAsyncContextManager[None]],
        charge: Callable[[float], None],
    ) -> None:
        """For another version, or until the lead is lost. One waiter looks, and the rest sleep."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds), self._watching:
                while self.version == version and self._window.leads:
                    if (rest := self._due - time.monotonic()) > 0:
                        await asyncio.sleep(min(rest, 1))
                        continue
                    async with turn():
                        charge(await self.look())
