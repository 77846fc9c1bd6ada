"""Keeps the garbage collector off the planner's objects.

There are tens of millions in a large cloud. They form no cycles, and one visit to them all would stop the
event loop for longer than the leader's lease lasts. So what a pass adds to the heap is frozen, a little at a
time. Reference counts still free it.
"""

import asyncio
import ctypes
import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEW_OBJECTS = 20_000
_THRESHOLDS = (_NEW_OBJECTS, 2, 2)
_REST_SECONDS, _MUCH_GROWTH = 2.0, 5
# For each, whether it is a start.
_growers: list[bool] = []
# An item for each freeze since the last trim.
_growth: list[object] = []


def tune() -> None:
    """For a process that is the controller's own."""
    gc.set_threshold(*_THRESHOLDS)
    gc.callbacks.append(_freeze_growth)


@contextmanager
def growing(is_start: bool = False) -> Iterator[None]:
    """Around work whose new objects are meant to last. Elsewhere they may be a request's, with cycles.

    A start does not even look for cycles. That saves a tenth of its time, and leaves a few behind, once.
    """
    _growers.append(is_start)
    try:
        yield
    finally:
        _growers.remove(is_start)


async def keep_trimmed() -> None:
    """Once large work has ended, have the C library give back what its temporary tables took."""
    while True:
        before = len(_growth)
        await asyncio.sleep(_REST_SECONDS)
        if _MUCH_GROWTH <= before == len(_growth):
            _growth.clear()
            await asyncio.to_thread(ctypes.CDLL(None).malloc_trim, 0)


def _freeze_growth(phase: str, info: dict[str, int]) -> None:
    if any(_growers) if phase == "start" else _growers and info["collected"] < _NEW_OBJECTS / 2:
        gc.freeze()
        _growth.append(None)
