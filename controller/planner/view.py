"""The cloud's state in memory, and who has read which part of it."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from functools import cache
from operator import attrgetter
from typing import Any, cast

from controller.model.record import Record
from controller.model.resource import BOOKKEEPING, Resource
from controller.pipeline.program import Absent, App, Index, R, Rule
from controller.planner.counting import count

Function = App[Any] | Rule[Any]
# One function, for one record's id.
Unit = tuple[Function, str]
# A record (model, id) or an index's entry (index, key).
Dependency = tuple[Any, Hashable]


@cache
def _substance(model: Any) -> Callable[[Record], object]:
    """A change to anything else reruns only the functions of other packages."""
    ignored = BOOKKEEPING if issubclass(model, Resource) else frozenset()
    return attrgetter(*(field.name for field in dataclasses.fields(model) if field.name not in ignored))


def _same_substance(old: Record, new: Record) -> bool:
    substance = _substance(cast(Any, type(new)))
    return substance(old) == substance(new)


class TrackedView:
    def __init__(self, on_stale: Callable[[Unit], None], foreign: Collection[Function] = ()) -> None:
        self._foreign = foreign
        # For the caller to take: by index and record id, what filing it raised, or None if that is over.
        self.filing_errors: dict[tuple[Index[Any], str], Exception | None] = {}
        self.records: dict[type[Record], dict[str, Any]] = defaultdict(dict)
        self._on_stale = on_stale
        self._entries: dict[Index[Any], dict[Hashable, dict[str, int]]] = {}
        self._indexes: dict[type[Record], list[Index[Any]]] = defaultdict(list)
        self._readers: dict[Dependency, set[Unit]] = defaultdict(set)
        self._reads_of: dict[Unit, tuple[Dependency, ...]] = {}
        self._reads: set[Dependency] | None = None

    def get(self, model: type[R], record_id: str) -> R | None:
        if self._reads is not None:
            self._reads.add((model, record_id))
        return self.records[model].get(record_id)

    def need(self, model: type[R], record_id: str) -> R:
        if (record := self.get(model, record_id)) is None:
            raise Absent
        return record

    def find(self, index: Index[R], key: Hashable) -> list[str]:
        if self._reads is not None:
            self._reads.add((index, key))
        if index not in self._entries:
            self._entries[index] = {}
            self._indexes[index.model].append(index)
            for record in self.records[index.model].values():
                self._file(index, record, +1)
        return sorted(self._entries[index].get(key, ()))

    def all(self, index: Index[R], key: Hashable) -> list[R]:
        return [self.need(index.model, record_id) for record_id in self.find(index, key)]

    def put(self, model: type[Record], record_id: str, record: Record | None) -> bool:
        """Returns whether anything changed that a function could care about."""
        table = self.records[model]
        old = table.pop(record_id, None) if record is None else table.get(record_id)
        if record is not None:
            table[record_id] = record
        if old is record:
            return False
        substantial = not (old and record and _same_substance(old, record))
        if substantial:
            self._invalidate((model, record_id))
        elif self._foreign:
            triggered = [(function, record_id) for function in self._foreign if model in function.triggers]
            for unit in (*triggered, *self._readers.get((model, record_id), ())):
                if unit[0] in self._foreign:
                    self._on_stale(unit)
        for index in self._indexes[model] if substantial or self._foreign else ():
            # New before old, so that an entry that stays never drops to zero.
            self._file(index, record, +1)
            self._file(index, old, -1)
        return substantial

    def begin_reading(self) -> None:
        self._reads = set()

    def pause_reading(self) -> Iterator[None]:
        """What others read meanwhile is not the running unit's."""
        reads, self._reads = self._reads, None
        yield
        self._reads = reads

    def end_reading(self, unit: Unit) -> bool:
        """Returns whether the unit has a record. Without one, only that record can bring it back."""
        function, record_id = unit
        reads, self._reads, exists = self._reads or set(), None, False
        for model in function.triggers:
            reads.discard((model, record_id))  # a change to it reruns the unit anyway
            exists = exists or record_id in self.records[model]
        if not exists:
            reads.clear()
        if before := self._reads_of.pop(unit, ()):
            self._forget(unit, set(before) - reads)
        if reads:
            self._reads_of[unit] = tuple(reads)
            for dependency in reads.difference(before) if before else reads:
                self._readers[dependency].add(unit)
        return exists

    def _forget(self, unit: Unit, dependencies: Iterable[Dependency]) -> None:
        for dependency in dependencies:
            self._readers[dependency].remove(unit)
            if not self._readers[dependency]:
                del self._readers[dependency]

    def _invalidate(self, dependency: Dependency) -> None:
        for unit in self._readers.get(dependency, ()):
            self._on_stale(unit)

    def _file(self, index: Index[Any], record: Record | None, step: int) -> None:
        if record is None:
            return
        entries = self._entries[index]
        try:
            keys = list(index.keys(record))
            value = index.value(record) if keys else ""
        except Exception as error:
            if step > 0:
                self.filing_errors[index, record.id] = error
            else:
                self.filing_errors.setdefault((index, record.id), None)
            return
        for key in keys:
            counts = entries.setdefault(key, {})
            if count(counts, value, step):
                self._invalidate((index, key))
            if not counts:
                del entries[key]
