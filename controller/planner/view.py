"""The cloud's state in memory. It notes what a unit reads."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, MutableMapping
from copy import copy
from functools import cache
from operator import attrgetter
from typing import Any, cast

from controller.model.record import Record
from controller.model.resource import BOOKKEEPING, Resource
from controller.pipeline.program import Absent, Index, R, View
from controller.planner.counting import count
from controller.planner.overlay import Overlay
from controller.planner.reads import Dependency, Function, Reads

# By function, the ids of the units that must run again.
Stale = dict[Function, set[str]]
_RECORDS_A_STEP = 500
_NOTHING: set[Dependency] = set()


class Unbuilt(BaseException):
    """A unit is the first to use an index of many records. It must run again after `build_in_steps`."""

    def __init__(self, index: Index[Any]) -> None:
        self.index = index


@cache
def _substance(model: Any) -> Callable[[Record], object]:
    """A change to anything else reruns only the functions of other packages."""
    ignored = BOOKKEEPING if issubclass(model, Resource) else frozenset()
    return attrgetter(*(field.name for field in dataclasses.fields(model) if field.name not in ignored))


@cache
def _bookkeeping(model: Any) -> frozenset[str]:
    return BOOKKEEPING & {field.name for field in dataclasses.fields(model)}


def _same_substance(old: Record, new: Record) -> bool:
    substance = _substance(cast(Any, type(new)))
    return substance(old) == substance(new)


class TrackedView(View):
    def __init__(self, stale: Stale, foreign: Collection[Function] = ()) -> None:
        self._foreign = foreign
        # For the caller to take: by index and record id, what filing it raised, or None if that is over.
        self.filing_errors: dict[tuple[Index[Any], str], Exception | None] = {}
        self.records: dict[type[Record], MutableMapping[str, Any]] = defaultdict(dict)
        self._stale = stale
        # By key, how many records have each value. Most keys have one record, and then just its value.
        self._entries: dict[Index[Any], MutableMapping[Hashable, str | dict[str, int]]] = {}
        self._indexes: dict[type[Record], list[Index[Any]]] = defaultdict(list)
        self.reads = Reads()
        # The unit that is running, and what it has read so far.
        self._function: Any = None
        self._own_id = ""
        self._reads: set[Dependency] | None = None
        # The views that lie over this one. Each keeps what it shows before that changes here.
        self._overlays: list[Any] = []

    def get(self, model: type[R], record_id: str) -> R | None:
        if self._reads is not None:
            if record_id == self._own_id:
                self.reads.own[model].add(self._function)
            else:
                self._reads.add((model, record_id))
        return self.records[model].get(record_id)

    def need(self, model: type[R], record_id: str) -> R:
        if self._reads is not None:
            if record_id == self._own_id:
                self.reads.own[model].add(self._function)
            else:
                self._reads.add((model, record_id))
        record: R | None = self.records[model].get(record_id)
        if record is None:
            raise Absent
        return record

    def find(self, index: Index[R], key: Hashable) -> list[str]:
        if index not in self._entries:
            self._build(index)  # before the read is noted, or filing would make its readers stale
        if self._reads is not None:
            if key == self._own_id:
                self.reads.own[index].add(self._function)
            else:
                self._reads.add((index, key))
        if (values := self._entries[index].get(key)) is None:
            return []
        return [values] if isinstance(values, str) else sorted(values)

    def all(self, index: Index[R], key: Hashable) -> list[R]:
        ids = self.find(index, key)
        return [self.need(index.model, record_id) for record_id in ids] if ids else []

    def put(self, model: type[Record], record_id: str, record: Record | None) -> bool:
        """Returns whether anything changed that a function could care about."""
        for view in self._overlays:
            view.records[model].keep(record_id)
        table = self.records[model]
        old = table.pop(record_id, None) if record is None else table.get(record_id)
        if record is not None:
            table[record_id] = record
        if old is record:
            return False
        substantial = not (old and record and _same_substance(old, record))
        if substantial:
            self._invalidate(model, record_id)
        elif old and isinstance(record, Resource):
            # Much else refers to the old one's values, which would be held twice.
            table[record_id] = dataclasses.replace(
                old, **{name: getattr(record, name) for name in _bookkeeping(cast(Any, model))}
            )
        if not substantial and self._foreign:
            self._invalidate(model, record_id, self._foreign)
            for function in self._foreign:
                if model in function.triggers:
                    self._stale[function].add(record_id)
        for index in self._indexes[model] if substantial or self._foreign else ():
            # New before old, so that an entry that stays never drops to zero.
            self._file(index, record, +1)
            self._file(index, old, -1)
        return substantial

    def begin_reading(self, function: Function, record_id: str) -> None:
        self._function, self._own_id, self._reads = function, record_id, set()

    def pause_reading(self) -> Iterator[None]:
        """What others read meanwhile is not the running unit's."""
        reads, self._reads = self._reads, None
        yield
        self._reads = reads

    def end_reading(self, exists: bool) -> None:
        """If the unit has no record, only that record can bring it back."""
        reads, self._reads = self._reads, None
        self.reads.note(self._function, self._own_id, reads if reads and exists else _NOTHING)

    def triggers(self, function: Function, record_id: Any) -> bool:
        """Whether there is a record for which the function runs."""
        for model in function.triggers:  # noqa: SIM110 - a generator would take three times as long
            if record_id in self.records[model]:
                return True
        return False

    def refile(self) -> Iterator[None]:
        for index in list(self._entries):
            self._indexes[index.model].remove(index)
            self._build(index)
            yield

    def build_in_steps(self, index: Index[Any]) -> Iterator[None]:
        """Aside, since readers come meanwhile. They may even build it first."""
        self._reads, aside = None, TrackedView({})
        aside._entries[index] = {}
        for number, record in enumerate(self.records[index.model].values(), 1):
            aside._file(index, record, +1)
            if number % _RECORDS_A_STEP == 0:
                yield
        if index not in self._entries:
            self._entries[index] = aside._entries[index]
            self._indexes[index.model].append(index)
            self.filing_errors |= aside.filing_errors

    def _build(self, index: Index[Any]) -> None:
        if self._reads is not None and len(self.records[index.model]) > _RECORDS_A_STEP:
            raise Unbuilt(index)
        self._entries[index] = {}
        self._indexes[index.model].append(index)
        for record in self.records[index.model].values():
            self._file(index, record, +1)

    def _invalidate(self, source: Any, key: Any, only: Collection[Function] = ()) -> None:
        if not self._stale:  # a snapshot
            return
        for function in self.reads.own[source]:
            if self.triggers(function, key) and (not only or function in only):
                self._stale[function].add(key)
        for function, ids in self.reads.readers(source, key):
            if not only or function in only:
                self._stale[function].update(ids)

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
            for view in self._overlays:
                if index in view._entries:
                    view._entries[index].keep(key)
            counts = entries.get(key)
            if counts is None:
                entries[key] = value
                self._invalidate(index, key)
                continue
            if isinstance(counts, str):
                counts = entries[key] = {counts: 1}
            if count(counts, value, step):
                self._invalidate(index, key)
            if not counts:
                del entries[key]


class _Tables(dict[type[Record], Any]):
    def __init__(self, base: TrackedView) -> None:
        self._base = base

    def __missing__(self, model: type[Record]) -> Any:
        return self.setdefault(model, Overlay(self._base.records[model]))


class OverlayView(TrackedView):
    """Goes on showing what its base showed. It costs what has changed since, on either side."""

    def __init__(self, base: TrackedView, stale: Stale | None = None) -> None:
        super().__init__(stale or {}, base._foreign)
        self._base = base
        self.records = self._tables = _Tables(base)
        base._overlays.append(self)

    def catch_up(self) -> None:
        """Show what the base shows now."""
        for table in self._tables.values():
            table.own.clear()
        self._entries = {index: Overlay(self._base._entries[index], copy) for index in self._entries}

    def _build(self, index: Index[Any]) -> None:
        base, errors, self.filing_errors = self._base, self.filing_errors, {}
        if index not in base._entries:
            base._build(index)
        self._entries[index] = Overlay(base._entries[index], copy)
        self._indexes[index.model].append(index)
        for record_id, record in self._tables[index.model].own.items():
            self._file(index, record, +1)
            self._file(index, base.records[index.model].get(record_id), -1)
        self.filing_errors = errors


class ForkView(OverlayView):
    """It also knows who had read what, so a change to it makes the same units stale as in its base."""

    def __init__(self, base: TrackedView, stale: Stale) -> None:
        super().__init__(base, stale)
        self.reads = base.reads.fork()
        self.records.update((model, Overlay(table)) for model, table in base.records.items())
        for index in base._entries:
            self._build(index)

    def close(self) -> None:
        self._base._overlays.remove(self)
        self._base.reads.forks.remove(self.reads)
