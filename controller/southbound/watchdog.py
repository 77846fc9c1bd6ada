"""Notices that the peer of a connection has stopped answering."""

import asyncio
import random
import time
from collections.abc import Callable

from controller.turns import on_the_beat

_LATE_SECONDS = 1.0


class Watchdog:
    def __init__(
        self, interval: float, patience: float, probe: Callable[[], None], give_up: Callable[[], None]
    ) -> None:
        """Every `interval` it probes, or gives up on a peer that has been silent for `patience`."""
        self.interval, self._patience, self._probe, self._give_up = interval, patience, probe, give_up
        # The connection sets and clears it.
        self.owed_since: float | None = None
        self._loop = asyncio.get_running_loop()
        # Connections that began together are not probed together.
        self._look_in(interval * random.random())

    @property
    def silence(self) -> float:
        """For how many seconds the peer has owed an answer and given no sign of life."""
        return 0.0 if self.owed_since is None else time.monotonic() - self.owed_since

    def stop(self) -> None:
        self._timer.cancel()

    def _look_in(self, seconds: float) -> None:
        seconds = on_the_beat(seconds)
        self._due, self._timer = time.monotonic() + seconds, self._loop.call_later(seconds, self._look)

    def _look(self) -> None:
        if self.silence < self._patience:
            self._look_in(self.interval)
            self._probe()
        elif time.monotonic() - self._due > _LATE_SECONDS:
            self._look_in(0)  # this process was held up, and the answer may lie unread
        else:
            self._give_up()
