"""Waiting on a condition."""

import os
import time
from collections.abc import Callable
from typing import TypeVar

from controller.lab.errors import LabError

T = TypeVar("T")

# How many times longer than usual everything may take, as under emulation.
SLOWNESS = int(os.environ.get("BARYON_LAB_SLOWNESS", "1"))
# Generous, because a lab also runs on busy machines.
_USUAL_TIMEOUT = 60.0
PATIENCE = _USUAL_TIMEOUT * SLOWNESS


def wait_until(condition: Callable[[], T | None], what: str, timeout: float = _USUAL_TIMEOUT) -> T:
    """Return the first true value of `condition`. `what` completes "gave up waiting for ..."."""
    deadline = time.monotonic() + timeout * SLOWNESS
    pause = 0.005
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise LabError(f"Gave up waiting for {what} after {timeout * SLOWNESS:g} s.")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value
