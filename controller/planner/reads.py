"""Who has read which part of the view, so that a change makes only those units stale."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, MutableMapping
from copy import copy
from itertools import chain
from typing import Any

from controller.pipeline.program import App, Rule
from controller.planner.counting import pairs
from controller.planner.overlay import Overlay

Function = App[Any] | Rule[Any]
# One function, for one record's id.
Unit = tuple[Function, str]
# A model or an index, and an id or a key in it.
Dependency = tuple[Any, Hashable]
# The ids of one function's units. One stands alone, and a list takes a fifth of a set's memory.
_Readers = str | list[str] | set[str]
_FEW_READERS, _FEW_READS = 256, 6


class Reads:
    """There are millions, so they are filed by function, and no object is made for a unit or a read."""

    def __init__(self) -> None:
        # By model or index, the functions that have looked up their unit's own id in it. Most reads are
        # such. They are not kept for each unit: to run one too many is harmless.
        self.own: dict[Any, set[Function]] = defaultdict(set)
        self._readers: dict[Any, dict[Function, MutableMapping[Hashable, _Readers]]] = defaultdict(dict)
        # The parts of each unit's other dependencies, in one flat tuple.
        self._of: dict[Function, MutableMapping[str, tuple[Any, ...]]] = defaultdict(dict)
        # Many units read the same, and share one of these. For the caller to clear.
        self.recent: dict[tuple[Any, ...], tuple[Any, ...]] = {}
        # Each keeps what it shows before that changes here.
        self.forks: list[Reads] = []

    def fork(self) -> "Reads":
        fork = Reads()
        fork.own.update((source, functions.copy()) for source, functions in self.own.items())
        fork._of.update((function, Overlay(table)) for function, table in self._of.items())
        for source, tables in self._readers.items():
            fork._readers[source] = {function: Overlay(table, copy) for function, table in tables.items()}
        self.forks.append(fork)
        return fork

    def note(self, function: Function, record_id: str, reads: set[Dependency]) -> None:
        """All that a unit has just read, but under its own id."""
        of_units = self._of[function]
        flat = of_units.get(record_id)
        before: Collection[Dependency] = set(pairs(flat)) if flat else ()
        if before == reads or not (flat or reads):
            return
        for fork in self.forks:
            fork._keep(function, record_id, reads.symmetric_difference(before))
        if reads:
            flat = sum(reads, ()) if len(reads) < _FEW_READS else (*chain(*reads),)
            of_units[record_id] = self.recent.setdefault(flat, flat)
        else:
            del of_units[record_id]
        if before:
            self._forget(function, record_id, [each for each in before if each not in reads])
            reads = reads.difference(before)
        for source, key in reads:
            if (table := self._readers[source].get(function)) is None:
                table = self._readers[source][function] = {}
            if (readers := table.get(key)) is None:
                table[key] = record_id
            elif isinstance(readers, str):
                table[key] = [readers, record_id]
            elif isinstance(readers, set):
                readers.add(record_id)
            elif len(readers) < _FEW_READERS:
                readers.append(record_id)
            else:
                table[key] = {*readers, record_id}

    def readers(self, source: Any, key: Hashable) -> Iterator[tuple[Function, Collection[str]]]:
        for function, table in self._readers[source].items():
            if (ids := table.get(key)) is not None:
                yield function, (ids,) if isinstance(ids, str) else ids

    def _forget(self, function: Function, record_id: str, dependencies: Iterable[Dependency]) -> None:
        for source, key in dependencies:
            table = self._readers[source][function]
            if not isinstance(readers := table[key], str):
                readers.remove(record_id)
            if isinstance(readers, str) or not readers:
                del table[key]

    def _keep(self, function: Function, record_id: str, dependencies: Iterable[Dependency]) -> None:
        """A table that is younger than the fork is each one's own."""
        if isinstance(of_units := self._of[function], Overlay):
            of_units.keep(record_id)
        for source, key in dependencies:
            if isinstance(table := self._readers[source].get(function), Overlay):
                table.keep(key)
