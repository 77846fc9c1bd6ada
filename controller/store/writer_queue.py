"""Which of this process's writers goes next."""

import itertools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum, auto


class Rank(IntEnum):
    # Flows wait for it, a failover's among them. A long request gives way.
    URGENT = auto()
    ENGINE = auto()
    REQUEST = auto()


@dataclass(frozen=True, slots=True)
class Writer:
    rank: Rank
    project_id: str = ""


class WriterQueue:
    """By rank, and within one, the project whose last turn is longest ago."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._serials = itertools.count(1)
        self._waiting: dict[int, Writer] = {}
        self._last_turns: dict[Writer, int] = {}
        self._taken = False

    @property
    def is_urgently_wanted(self) -> bool:
        with self._changed:
            return any(writer.rank is Rank.URGENT for writer in self._waiting.values())

    @contextmanager
    def turn(self, writer: Writer, timeout: float) -> Iterator[bool]:
        """Gives False if the turn has not come in time."""
        came = self._take(writer, timeout)
        try:
            yield came
        finally:
            with self._changed:
                self._taken &= not came
                if not self._waiting:
                    self._last_turns.clear()
                self._changed.notify_all()

    def _take(self, writer: Writer, timeout: float) -> bool:
        with self._changed:
            self._waiting[ticket := next(self._serials)] = writer
            came = self._changed.wait_for(
                lambda: not self._taken and min(self._waiting, key=self._place) == ticket, timeout
            )
            del self._waiting[ticket]
            if came:
                self._taken, self._last_turns[writer] = True, next(self._serials)
            return came

    def _place(self, ticket: int) -> tuple[int, int, int]:
        writer = self._waiting[ticket]
        return writer.rank, self._last_turns.get(writer, 0), ticket
