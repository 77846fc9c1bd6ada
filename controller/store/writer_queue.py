"""Which of this process's writers go next."""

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
    # The names of what it writes, such as networks' ids. With None it runs alone.
    scope: frozenset[str] | None = None
    as_leader: bool = False

    def conflicts_with(self, other: "Writer") -> bool:
        return self.scope is None or other.scope is None or not self.scope.isdisjoint(other.scope)


class WriterQueue:
    """Of those that conflict: by rank, and within one, the project whose last turn is longest ago."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._serials = itertools.count(1)
        self._waiting: dict[int, Writer] = {}
        self._running: dict[int, Writer] = {}
        self._last_turns: dict[tuple[Rank, str], int] = {}

    @property
    def is_urgently_wanted(self) -> bool:
        with self._changed:
            return any(writer.rank is Rank.URGENT for writer in self._waiting.values())

    @contextmanager
    def turn(self, writer: Writer, timeout: float) -> Iterator[bool]:
        """Gives False if the turn has not come in time."""
        with self._changed:
            self._waiting[ticket := next(self._serials)] = writer
            came = self._changed.wait_for(lambda: self._may_run(ticket), timeout)
            del self._waiting[ticket]
            if came:
                self._running[ticket] = writer
                self._last_turns[writer.rank, writer.project_id] = next(self._serials)
                self._changed.notify_all()  # the project's other writers have moved back
        try:
            yield came
        finally:
            with self._changed:
                self._running.pop(ticket, None)
                if not self._waiting:
                    self._last_turns.clear()
                self._changed.notify_all()

    def _may_run(self, ticket: int) -> bool:
        place = self._place(ticket)
        ahead = (writer for other, writer in self._waiting.items() if self._place(other) < place)
        return not any(map(self._waiting[ticket].conflicts_with, (*self._running.values(), *ahead)))

    def _place(self, ticket: int) -> tuple[int, int, int]:
        writer = self._waiting[ticket]
        return writer.rank, self._last_turns.get((writer.rank, writer.project_id), 0), ticket
