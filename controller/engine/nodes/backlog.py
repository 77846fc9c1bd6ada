"""How far one node is behind the engine's passes."""

import time
from collections import deque

from controller import metrics

_MOST_TIMED = 100


class Backlog:
    def __init__(self) -> None:
        self._changed_at = self._confirmed = 0
        # The oldest passes that the node has yet to confirm, and when each ended.
        self._owed: deque[tuple[int, float]] = deque()

    def add(self, pass_number: int) -> None:
        self._changed_at = pass_number
        if len(self._owed) < _MOST_TIMED:
            self._owed.append((pass_number, time.monotonic()))

    def confirm(self, pass_number: int) -> None:
        self._confirmed = pass_number
        while self._owed and self._owed[0][0] <= pass_number:
            metrics.CONVERGENCE.observe(time.monotonic() - self._owed.popleft()[1])

    def covers(self, pass_number: int) -> bool:
        """Whether the node has confirmed all that passes up to this one changed for it."""
        return self._confirmed >= min(pass_number, self._changed_at)

    @property
    def seconds(self) -> float:
        """For how long the oldest unconfirmed change has waited."""
        return time.monotonic() - self._owed[0][1] if self._owed else 0.0
