"""Keeps the garbage collector off the planner's objects.

There are tens of millions in a large cloud. They form no cycles, and one visit to them all would stop the
event loop for longer than the leader's lease lasts. So what a pass adds to the heap is frozen, a little at a
time. Reference counts still free it.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEW_OBJECTS = 20_000
_THRESHOLDS = (_NEW_OBJECTS, 2, 2)
_growers: list[object] = []


def tune() -> None:
    """For a process that is the controller's own."""
    gc.set_threshold(*_THRESHOLDS)
    gc.callbacks.append(_freeze_growth)


@contextmanager
def growing() -> Iterator[None]:
    """Around work whose new objects are meant to last. Elsewhere they may be a request's, with cycles."""
    _growers.append(None)
    try:
        yield
    finally:
        _growers.pop()


def _freeze_growth(phase: str, info: dict[str, int]) -> None:
    if _growers and phase == "stop" and info["collected"] < _NEW_OBJECTS / 2:
        gc.freeze()
