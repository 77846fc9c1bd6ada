"""When a request may run. Projects take turns, and one that sends too much only makes itself wait."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from typing import TypeVar
from weakref import WeakValueDictionary

from starlette.concurrency import run_in_threadpool

from controller.model.errors import TooManyRequests
from controller.services.caller import Caller
from controller.services.policy import UNTHROTTLED
from controller.settings import Settings
from controller.shares import Shares
from controller.turns import precedence

T = TypeVar("T")

# Terraform sends 10 at once, and an engine of Heat 64. A request counts once more for each _BYTES_A_PLACE.
REQUESTS_A_PROJECT = 1000
_BYTES_A_PLACE = 64 * 2**10
LONGEST_WAIT_SECONDS = 30.0
# Of reads, and of writes, how many run at once. Together they leave threads and connections for the engine.
_AT_ONCE, _AT_ONCE_A_PROJECT, _AT_ONCE_A_TRUSTED_PROJECT = 12, 2, 8


class Admission:
    def __init__(self, settings: Settings) -> None:
        self.shares = Shares(settings.project_share)
        self._places: Counter[str] = Counter()
        self._lanes: WeakValueDictionary[tuple[str, bool, str], asyncio.Semaphore] = WeakValueDictionary()
        self._threads = {writes: asyncio.Semaphore(_AT_ONCE) for writes in (False, True)}

    @contextmanager
    def place(self, caller: Caller, size: int) -> Iterator[None]:
        """For as long as a request of this many bytes is open."""
        project_id, places = caller.project_id, 0 if caller.may(UNTHROTTLED) else 1 + size // _BYTES_A_PLACE
        if places and self._places[project_id] + places > REQUESTS_A_PROJECT:
            raise self._too_many(caller, "has too many requests open")
        self._places[project_id] += places
        try:
            yield
        finally:
            self._places[project_id] -= places
            if not self._places[project_id]:
                del self._places[project_id]

    @asynccontextmanager
    async def turn(self, caller: Caller, lane: str = "reads") -> AsyncIterator[None]:
        trusted = caller.may(UNTHROTTLED)
        async with AsyncExitStack() as held:
            try:
                async with asyncio.timeout(None if trusted else LONGEST_WAIT_SECONDS):
                    await held.enter_async_context(self._lane(caller, lane))
                    await self._rest(caller)
            except TimeoutError:
                raise self._too_many(caller, "has used more than its share of the controller") from None
            yield

    @asynccontextmanager
    async def background_turn(self, caller: Caller) -> AsyncIterator[None]:
        """For a watch, which waits for as long as it takes."""
        async with self._lane(caller, "watches"):
            await self._rest(caller)
            yield

    async def run(self, caller: Caller, work: Callable[[], T], writes: bool) -> T:
        """In a thread, so that a slow database never holds up the loop that talks to the switches."""
        used = 0.0

        def timed() -> T:
            nonlocal used
            began = time.thread_time()
            try:
                return work()
            finally:
                used = time.thread_time() - began

        async with self.turn(caller, "writes" if writes else "reads"), self._threads[writes]:
            try:
                with precedence():
                    return await run_in_threadpool(timed)
            finally:
                self.charge(caller, used, writes)

    def charge(self, caller: Caller, seconds: float, wrote: bool = False) -> None:
        if not caller.may(UNTHROTTLED):
            self.shares.charge(caller.project_id, seconds, wrote)

    def _lane(self, caller: Caller, name: str) -> asyncio.Semaphore:
        trusted = caller.may(UNTHROTTLED)
        width = _AT_ONCE_A_TRUSTED_PROJECT if trusted else _AT_ONCE_A_PROJECT
        return self._lanes.setdefault((caller.project_id, trusted, name), asyncio.Semaphore(width))

    async def _rest(self, caller: Caller) -> None:
        while not caller.may(UNTHROTTLED) and (seconds := self.shares.rest_of(caller.project_id)):
            await asyncio.sleep(seconds)

    def _too_many(self, caller: Caller, cause: str) -> TooManyRequests:
        seconds = max(1, math.ceil(self.shares.rest_of(caller.project_id)))
        message = f"Project {caller.project_id} {cause}. Nothing was done. Try again in {seconds} s."
        return TooManyRequests(message, seconds)
