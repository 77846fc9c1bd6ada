"""Waiting on a condition."""

import time
from collections.abc import Callable
from typing import TypeVar

from controller.lab.errors import LabError

T = TypeVar("T")

# Generous, because a lab also runs on busy machines and under emulation.
PATIENCE = 60.0


def wait_until(condition: Callable[[], T | None], what: str, timeout: float = PATIENCE) -> T:
    """Return the first true value of `condition`. `what` completes "gave up waiting for ..."."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise LabError(f"Gave up waiting for {what} after {timeout:g} s.")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value
