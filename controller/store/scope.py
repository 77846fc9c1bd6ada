"""A transaction that has some networks to itself, while others write to other networks.

It may read and write its networks, their subnets and ports, and what extends those. It may also read every
other kind, since only a writer that runs alone changes those. Any other statement raises OutOfScope before
it has an effect, so a service or a plugin that knows nothing of scopes is still right.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import sqlalchemy as sa
from sqlalchemy.sql import visitors

from controller.model.declaration import KINDS, stored_models
from controller.model.network import Network
from controller.model.port import Port
from controller.model.record import Record, RecordKey
from controller.model.subnet import Subnet
from controller.store import locks
from controller.store.database import Database
from controller.store.errors import OutOfScope
from controller.store.tables import cursors, tables_of
from controller.store.transaction import AnyResource, Parameters, R, Transaction

# By kind, the field that names a record's network. It never changes.
NETWORK_FIELDS: dict[type[Record], str] = {Network: "id", Subnet: "network_id", Port: "network_id"}

_LOCK_NOT_AVAILABLE = "55P03"
# It need not wait for the disk: the transaction that uses the keys is later in the log, and does.
_TAKE_KEYS = sa.text(
    "INSERT INTO cursors (name, position) VALUES (:name, CAST(:count AS text)) ON CONFLICT (name) DO UPDATE "
    "SET position = CAST(CAST(cursors.position AS bigint) + CAST(excluded.position AS bigint) AS text) "
    "RETURNING position, set_config('synchronous_commit', 'off', true)"
)


class ScopedTransaction(Transaction):
    def __init__(
        self,
        database: Database,
        connection: sa.Connection,
        give_way: Callable[[], None] | None,
        networks: Collection[str],
    ) -> None:
        super().__init__(connection, give_way)
        self._database, self._networks = database, frozenset(networks)
        self._is_checked = True

    @contextmanager
    def unchecked(self) -> Iterator[None]:
        was_checked, self._is_checked = self._is_checked, False
        try:
            yield
        finally:
            self._is_checked = was_checked

    def lock(self, names: Collection[str]) -> None:
        try:
            if names:
                locks.run(self.connection, locks.take_late(names))
        except sa.exc.OperationalError as error:
            if getattr(error.orig, "sqlstate", None) == _LOCK_NOT_AVAILABLE:
                raise OutOfScope(f"another writer keeps {min(names)}") from error
            raise

    def attempt(self) -> AbstractContextManager[Transaction]:  # type: ignore[override]
        raise OutOfScope("it is made in parts")

    def execute(self, statement: sa.Executable, rows: Parameters = None) -> sa.Result[Any]:
        if self._is_checked and not _reads_only_other_kinds(statement):
            raise OutOfScope("a statement of its own may concern any network")
        return super().execute(statement, rows)

    def get(self, model: type[R], id_: str) -> R | None:
        if (record := super().get(model, id_)) and self._is_checked and _is_by_network(model):
            self._require_own([record])
        return record

    def find(self, model: type[R], **equal: object) -> list[R]:
        return self._read(
            model,
            {name: [value] for name, value in equal.items()},
            lambda: Transaction.find(self, model, **equal),
        )

    def among(self, model: type[R], field: str, values: Collection[object]) -> list[R]:
        return self._read(model, {field: values}, lambda: Transaction.among(self, model, field, values))

    def insert(self, resources: Sequence[AnyResource]) -> list[AnyResource]:
        self._require_own(resources)
        with self.unchecked():
            return super().insert(resources)

    def update(self, resources: Sequence[AnyResource]) -> list[AnyResource]:
        self._require_own(resources)
        with self.unchecked():
            return super().update(resources)

    def delete(self, model: type[Record], ids: Sequence[str]) -> None:
        self._require_own_ids(model, ids)
        with self.unchecked():
            super().delete(model, ids)

    def replace(self, records: Mapping[RecordKey, Record | None]) -> None:
        self._require_own(filter(None, records.values()))
        with self.unchecked():
            super().replace(records)

    def _take_keys(self, sequence: str, count: int) -> int:
        """On another connection, or the sequence's row would be locked until this transaction ends."""
        with self._database.connect() as other:
            return int(other.scalar(_TAKE_KEYS, {"name": sequence, "count": count})) - count + 1

    def _read(
        self, model: type[R], filters: Mapping[str, Collection[Any]], read: Callable[[], list[R]]
    ) -> list[R]:
        """What it does not find matters too, so a filter must keep it to its own networks."""
        if KINDS[model].view:
            return read()
        if self._is_checked and _is_by_network(model):
            if KINDS[model].extends and "id" in filters:
                self._require_own_ids(model, filters["id"])
            elif "id" in filters:
                with self.unchecked():
                    self._require_own(found := read())
                return found
            elif not self._networks.issuperset(filters.get(NETWORK_FIELDS.get(model, ""), [None])):
                raise OutOfScope(f"it looks for {KINDS[model].plural} on other networks")
        with self.unchecked():
            return read()

    def _require_own(self, records: Iterable[Record]) -> None:
        for record in records:
            if (model := type(record)) not in NETWORK_FIELDS:
                self._require_own_ids(model, [record.id])
            elif getattr(record, NETWORK_FIELDS[model]) not in self._networks:
                raise OutOfScope(f"{KINDS[model].singular} {record.id} is of another network")

    def _require_own_ids(self, model: type[Record], ids: Iterable[str]) -> None:
        owner = KINDS[model].extends or model
        for id_ in ids:
            if owner not in NETWORK_FIELDS:
                raise OutOfScope(f"it writes {KINDS[model].plural}")
            if not (record := Transaction.get(self, owner, id_) or self.before.get((owner, id_))):
                raise OutOfScope(f"{KINDS[owner].singular} {id_} is of no network")
            self._require_own([record])


def _is_by_network(model: type[Record]) -> bool:
    return (KINDS[model].extends or model) in NETWORK_FIELDS


def _reads_only_other_kinds(statement: sa.Executable) -> bool:
    if not isinstance(statement, sa.Select):
        return False
    changing = {table.name for each in stored_models() if _is_by_network(each) for table in tables_of(each)}
    changing.add(cursors.name)
    for part in visitors.iterate(statement):
        table = getattr(part, "table", part)
        if isinstance(part, sa.TextClause) or (isinstance(table, sa.TableClause) and table.name in changing):
            return False
    return True
