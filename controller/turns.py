"""How long computations share the event loop, and the interpreter, with switches and API requests."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")

SLICE_SECONDS = 0.004
# After each slice, requests in progress get this long at most, so that a busy API cannot stop the engine.
_COURTESY_SECONDS = 0.008
_GLANCE_SECONDS = 0.001
_BEAT_SECONDS = 0.25
_ITEMS_A_PART = 500


@dataclass(slots=True)
class _Turns:
    requests: int = 0
    # When the slice that all long computations share is over.
    slice_ends: float = 0.0
    pause: asyncio.Lock = field(default_factory=asyncio.Lock)


_by_loop: WeakKeyDictionary[asyncio.AbstractEventLoop, _Turns] = WeakKeyDictionary()


def _turns() -> _Turns:
    loop = asyncio.get_running_loop()
    return _by_loop.get(loop) or _by_loop.setdefault(loop, _Turns())


@contextmanager
def precedence() -> Iterator[None]:
    """Around a request's thread. It gives up the interpreter at each SQL call, and would wait for it anew."""
    turns = _turns()
    turns.requests += 1
    try:
        yield
    finally:
        turns.requests -= 1


async def take_turn() -> None:
    """Before a piece of work that many tasks may want to do at once."""
    turns = _turns()
    if time.monotonic() < turns.slice_ends and not turns.pause.locked():
        return
    async with turns.pause:
        if (now := time.monotonic()) >= turns.slice_ends:
            await asyncio.sleep(0)
            while turns.requests and time.monotonic() < now + _COURTESY_SECONDS:
                await asyncio.sleep(_GLANCE_SECONDS)
            turns.slice_ends = time.monotonic() + SLICE_SECONDS


async def wait_at_most(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


async def read_sockets() -> None:
    """Return once the loop has handed their protocols what had reached its sockets."""
    for _ in range(2):  # the first may resume before the loop next polls
        await asyncio.sleep(0)


def on_the_beat(seconds: float) -> float:
    """A slightly longer delay that ends when others do, since waking costs more than a probe."""
    return seconds + -(time.monotonic() + seconds) % _BEAT_SECONDS


async def paced(items: Iterable[T], resume: Callable[[], Awaitable[None]] | None = None) -> AsyncIterator[T]:
    """Let echoes and API calls through during a long listing, and go on once `resume` returns."""
    deadline = time.monotonic() + SLICE_SECONDS
    for item in items:
        yield item
        if time.monotonic() > deadline:
            await asyncio.sleep(0)
            if resume:
                await resume()
            deadline = time.monotonic() + SLICE_SECONDS


def in_parts(items: Sequence[T]) -> AsyncIterator[Sequence[T]]:
    """`paced`, for so many items that a look at the clock after each would cost more than the work."""
    return paced(items[start : start + _ITEMS_A_PART] for start in range(0, len(items), _ITEMS_A_PART))


async def in_slices(work: Iterable[None]) -> None:
    """Work that fits in one slice never waits."""
    deadline = time.monotonic() + SLICE_SECONDS
    for _ in work:
        if time.monotonic() > deadline:
            await take_turn()
            deadline = time.monotonic() + SLICE_SECONDS
