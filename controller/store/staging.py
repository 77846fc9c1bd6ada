"""A long transaction, worked out on a private copy so that no other writer waits for it."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import orjson
import sqlalchemy as sa

from controller.model.declaration import stored_models
from controller.model.record import Record
from controller.model.resource import BOOKKEEPING, Resource
from controller.store import journal
from controller.store.database import open_scratch
from controller.store.errors import ConstraintViolated, WriteConflict
from controller.store.store import Store, giving_way
from controller.store.tables import metadata
from controller.store.transaction import Transaction, key_sequence

# Of each kind's keys, this many are left to those who write meanwhile.
_SPARE_KEYS = 10_000
_ID = re.compile(rb'"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"')


class StagedTransaction:
    def __init__(self, store: Store, copy: sa.Connection) -> None:
        self._store, self._copy = store, copy
        tables = [table for table in metadata.sorted_tables if table.name not in ("journal", "audit")]
        with store.reading(patiently=True) as original:
            self._revision = journal.head(original.connection)
            contents = [original.execute(sa.select(table)).mappings().all() for table in tables]
        metadata.create_all(copy)
        for table, rows in zip(tables, contents, strict=True):
            if rows:
                copy.execute(sa.insert(table), [dict(row) for row in rows])
        start = Transaction(copy)
        sequences = [key_sequence(model) for model in stored_models() if issubclass(model, Resource)]
        self._last_spare = {name: (start.cursor(name) or 0) + _SPARE_KEYS for name in sequences}
        for name, key in self._last_spare.items():
            start.move_cursor(name, key)
        copy.exec_driver_sql("BEGIN")
        self.tx = Transaction(copy, keeps_script=True)

    def perform(self, project_id: str) -> None:
        """Write it all, or raise WriteConflict if what others have written since bears on it."""
        self._copy.exec_driver_sql("ROLLBACK")
        concerned = _ids_in((*self.tx.changes.values(), *self.tx.before.values()))
        try:
            giving_way(lambda gives_way: self._perform(project_id, gives_way, concerned))
        except ConstraintViolated as error:
            raise WriteConflict(str(error)) from error

    def _perform(self, project_id: str, gives_way: bool, concerned: set[bytes]) -> None:
        with self._store.writing_for(project_id, gives_way) as real:
            self._check_meanwhile(real, concerned)
            real.repeat(self.tx)

    def _check_meanwhile(self, real: Transaction, concerned: set[bytes]) -> None:
        since = self._store.changes_since(self._revision) if self._revision else self._store.snapshot()
        if since is None or any((real.cursor(name) or 0) > key for name, key in self._last_spare.items()):
            raise WriteConflict("too much has changed")
        earlier = Transaction(self._copy)
        for key, new in since.records.items():
            if issubclass(key[0], Resource):
                old = earlier.get(*key)
                if key in self.tx.changes or (_differ(old, new) and concerned & _ids_in((old, new))):
                    raise WriteConflict(f"{key[0].__name__} {key[1]} has changed")


@contextmanager
def staging(store: Store) -> Iterator[StagedTransaction]:
    with open_scratch() as copy:
        yield StagedTransaction(store, copy)


def _ids_in(records: Iterable[Record | None]) -> set[bytes]:
    """Their own, and those of all that they refer to."""
    return {id_ for record in records for id_ in _ID.findall(orjson.dumps(record))}


def _differ(old: Any, new: Any) -> bool:
    if old is None or new is None:
        return old is not new
    return bool(
        replace(old, **{name: getattr(new, name) for name in BOOKKEEPING if hasattr(new, name)}) != new
    )
