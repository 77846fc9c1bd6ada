"""Reads and writes of records within one transaction. Every write is noted for the journal."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar, cast

import orjson
import sqlalchemy as sa

from controller.model.declaration import KINDS, Attribute
from controller.model.record import Record, RecordKey
from controller.model.resource import Resource, timestamp
from controller.store.codec import decoder, to_row
from controller.store.database import json_items
from controller.store.errors import ConstraintViolated
from controller.store.memo import memoized
from controller.store.tables import cursors, rows_of, table_of

T = TypeVar("T")
R = TypeVar("R", bound=Record)
AnyResource = TypeVar("AnyResource", bound=Resource)
Condition = sa.ColumnElement[bool]
Parameters = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None
# Of a list with rows of its own, each with its owner's id.
_Items = list[tuple[str, Any]]

# Parameters are bounded, and a writer that is slow to prepare a statement is taken for frozen.
_VALUES_A_STATEMENT = 1000
# More rows than this go to PostgreSQL as one text, since its driver binds each value in Python.
_FEW = 20
_READ_CURSOR = sa.select(cursors.c.position).where(cursors.c.name == sa.bindparam("name"))
_WRITE_CURSOR = sa.text(
    "INSERT INTO cursors (name, position) VALUES (:name, :position) "
    "ON CONFLICT (name) DO UPDATE SET position = excluded.position"
)


class Transaction:
    def __init__(
        self,
        connection: sa.Connection,
        give_way: Callable[[], None] | None = None,
        keeps_script: bool = False,
    ) -> None:
        """`give_way` is called before each statement, and may raise. With a script, it can be repeated."""
        self.connection, self._give_way = connection, give_way
        self._script: list[tuple[sa.Executable, Parameters]] | None = [] if keeps_script else None
        self._known: dict[RecordKey, Record | None] = {}
        self.changes: dict[RecordKey, Record | None] = {}
        # What each resource among the changes was at first.
        self.before: dict[RecordKey, Record | None] = {}

    @contextmanager
    def attempt(self) -> Iterator["Transaction"]:
        """A part of this transaction. If it raises, it alone is undone."""
        part = Transaction(self.connection, self._give_way, self._script is not None)
        try:
            with self.connection.begin_nested():
                yield part
        except sa.exc.IntegrityError as error:
            raise ConstraintViolated(str(error.orig).partition("\n")[0]) from error
        self._known |= part._known
        self._take_over(part)
        if self._script is not None:
            self._script += part._script or ()

    def unchecked(self) -> AbstractContextManager[None]:
        """Around statements that a transaction with a scope cannot judge, and that would make it run alone.

        The caller answers for it that no writer on another network can change what they find, or that
        nothing depends on it.
        """
        return nullcontext()

    def lock(self, names: Collection[str]) -> None:
        """Wait for the other writers that have locked one of these names, and keep them out until the end.

        For a rule that spans networks. A transaction that runs alone has nobody to wait for.
        """

    def repeat(self, staged: "Transaction") -> None:
        """Write what that has written to another database."""
        for statement, parameters in staged._script or ():
            self.execute(statement, parameters)
        self._known.clear()
        self._take_over(staged)

    def execute(self, statement: sa.Executable, rows: Parameters = None) -> sa.Result[Any]:
        """Nothing is journalled, so others write with it only to tables that hold no records."""
        if self._give_way:
            self._give_way()
        if self._script is not None and not statement.is_select:
            self._script.append((statement, rows))
        return self.connection.execute(statement, rows)

    def get(self, model: type[R], id_: str) -> R | None:
        if (model, id_) not in self._known:
            self._known[model, id_] = next(iter(self.find(model, id=id_)), None)
        return cast(R | None, self._known[model, id_])

    def find(self, model: type[R], **equal: object) -> list[R]:
        """The records whose fields have these values, oldest resource first."""
        return self._decode(model, self.execute(_select_by(model, tuple(equal)), equal))

    def among(self, model: type[R], field: str, values: Collection[object]) -> list[R]:
        """The records whose field has one of these values."""
        values, found = list(values), []
        if field == "id" and len(values) == 1 and not KINDS[model].view:
            return [record] if (record := Transaction.get(self, model, cast(str, values[0]))) else []
        for part in _in_parts(values):
            found += self._decode(model, self.execute(_select_among(model, field), {"values": part}))
        return found

    def twins(self, record: R, *fields: str) -> list[R]:
        """The other records that have its values in these fields."""
        found = self.find(type(record), **{name: getattr(record, name) for name in fields})
        return [each for each in found if each.id != record.id]

    def select(self, model: type[R], statement: sa.Select[Any]) -> list[R]:
        """The records of a statement that selects the model's columns."""
        return self._decode(model, self.execute(statement))

    def scalars(self, statement: sa.Select[Any], **parameters: object) -> Sequence[Any]:
        return self.execute(statement, parameters).scalars().all()

    def lists_any(self, column: sa.ColumnElement[Any], values: Collection[str]) -> Condition:
        """The condition that a list of strings, such as tags, holds one of the values."""
        items = json_items(self.connection, column)
        return sa.exists().select_from(items).where(items.c.value.in_(values))

    def insert(self, resources: Sequence[AnyResource]) -> list[AnyResource]:
        """Store new resources of one kind, and return them with their keys and timestamps."""
        if not resources:
            return []
        model, now = type(resources[0]), timestamp()
        first = self._take_keys(key_sequence(model), len(resources))
        stamped = [
            dataclasses.replace(resource, key=key, created_at=resource.created_at or now, updated_at=now)
            for key, resource in enumerate(resources, first)
        ]
        extensions = [other for other, kind in KINDS.items() if kind.extends is model]
        for each in stamped:
            self.before.setdefault((model, each.id), None)
            self._known.update({(other, each.id): None for other in extensions})
        self._insert(model, stamped)
        return stamped

    def update(self, resources: Sequence[AnyResource]) -> list[AnyResource]:
        """Store new values of resources of one kind, and return them with their next revision numbers."""
        if not resources:
            return []
        model, now = type(resources[0]), timestamp()
        stamped = [
            dataclasses.replace(each, updated_at=now, revision_number=each.revision_number + 1)
            for each in resources
        ]
        earlier = self._note_before(model, [each.id for each in stamped])
        self.execute(_update(model), [to_row(each) | {"which": each.id} for each in stamped])
        for field in _fields_with_rows(model):
            gone, come = _differences(field, earlier, stamped)
            self._write_rows(_delete_row(rows_of(model, field.name)), gone)
            self._write_rows(_insert_into(rows_of(model, field.name)), come)
        self._note({(model, each.id): each for each in stamped})
        return stamped

    def update_alike(self, resources: Sequence[AnyResource]) -> None:
        """As `update`, in one statement for all that change in the same way. No list with rows may change."""
        if not resources:
            return
        model, now = type(resources[0]), timestamp()
        table, earlier = table_of(model), self._note_before(model, [each.id for each in resources])
        alike: dict[bytes, tuple[dict[str, Any], list[str]]] = {}
        for old, each in zip(earlier, resources, strict=True):
            changes = {name: value for name, value in to_row(each).items() if value != getattr(old, name)}
            alike.setdefault(orjson.dumps(changes), (changes, []))[1].append(each.id)
            stamped = dataclasses.replace(each, updated_at=now, revision_number=each.revision_number + 1)
            self._note({(model, each.id): stamped})
        for changes, ids in alike.values():
            values = changes | {"updated_at": now}
            for part in _in_parts(ids):
                self.execute(_update_among(table), values | {"values": part})

    def delete(self, model: type[Record], ids: Sequence[str]) -> None:
        if issubclass(model, Resource):
            self._note_before(model, ids)
        else:  # of any other record, the audit trail gets what has been read
            read = (key for id_ in ids if (key := (model, id_)) in self._known and key not in self.changes)
            self.before.update({key: self._known[key] for key in read})
        self._delete_where(table_of(model).c.id, ids)
        self._note({(model, id_): None for id_ in ids})

    def replace(self, records: Mapping[RecordKey, Record | None]) -> None:
        """Write or delete records that nothing refers to, exactly as given."""
        by_model: dict[type[Record], dict[str, Record | None]] = defaultdict(dict)
        for (model, id_), record in records.items():
            by_model[model][id_] = record
        for model, values in by_model.items():
            # Deleting first lets a unique value pass from one record to another.
            self.delete(model, list(values))
            for part in _in_parts([record for record in values.values() if record]):
                if (
                    len(part) > _FEW
                    and self.connection.dialect.name == "postgresql"
                    and not _fields_with_rows(model)
                ):
                    self.execute(_insert_from_json(table_of(model)), {"rows": orjson.dumps(part).decode()})
                    self._note({(model, each.id): each for each in part})
                else:
                    self._insert(model, part)

    def cursor(self, name: str) -> int | None:
        """The last number that was handed out from a sequence."""
        return next(map(int, self.scalars(_READ_CURSOR, name=name)), None)

    def move_cursor(self, name: str, position: int) -> None:
        self.execute(_WRITE_CURSOR, {"name": name, "position": str(position)})

    def drop_cursor(self, name: str) -> None:
        self._delete_where(cursors.c.name, [name])

    def _take_keys(self, sequence: str, count: int) -> int:
        """Returns the first."""
        last = self.cursor(sequence) or 0
        self.move_cursor(sequence, last + count)
        return last + 1

    def _decode(self, model: type[R], result: sa.Result[Any]) -> list[R]:
        """A record is decoded once, however often it is found. A view changes without a write of its own."""
        decode, names = decoder(model), list(map(str, result.keys()))
        known, place = {} if KINDS[model].view else self._known, names.index("id")
        records: list[Any] = [
            known.get((model, row[place])) or decode(dict(zip(names, row, strict=True)))
            for rows in result.partitions(_VALUES_A_STATEMENT)  # the driver holds the interpreter for each
            for row in rows
        ]
        self._known.update({(model, record.id): record for record in records})
        return records

    def _note_before(self, model: type[R], ids: Sequence[str]) -> list[R]:
        """Returns them as they are now."""
        self.among(model, "id", [id_ for id_ in ids if (model, id_) not in self._known])
        records: list[Any] = [record for id_ in ids if (record := self._known.get((model, id_)))]
        for record in records:
            self.before.setdefault((model, record.id), record)
        return records

    def _take_over(self, other: "Transaction") -> None:
        self.changes |= other.changes
        for key, record in other.before.items():
            self.before.setdefault(key, record)

    def _insert(self, model: type[Record], records: Sequence[Record]) -> None:
        if records:
            self.execute(_insert_into(table_of(model)), [to_row(each) for each in records])
        for field in _fields_with_rows(model):
            self._write_rows(_insert_into(rows_of(model, field.name)), _differences(field, (), records)[1])
        self._note({(model, each.id): each for each in records})

    def _write_rows(self, statement: sa.Executable, items: _Items) -> None:
        rows = [
            {"owner_id": owner_id} | (to_row(item) if dataclasses.is_dataclass(item) else {"value": item})
            for owner_id, item in items
        ]
        if rows:
            self.execute(statement, rows)

    def _delete_where(self, column: sa.Column[Any], values: Sequence[str]) -> None:
        for part in _in_parts(values):
            self.execute(_delete_among(column), {"values": part})

    def _note(self, changes: Mapping[RecordKey, Record | None]) -> None:
        self._known.update(changes)
        self.changes.update(changes)


def _in_parts(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + _VALUES_A_STATEMENT] for start in range(0, len(items), _VALUES_A_STATEMENT))


def key_sequence(model: type[Record]) -> str:
    return f"keys/{KINDS[model].plural}"


def _differences(
    field: Attribute, earlier: Iterable[Record], later: Iterable[Record]
) -> tuple[_Items, _Items]:
    """The items that a list has lost, and those that it has gained."""
    held = {record.id: getattr(record, field.name) for record in earlier}
    gone: _Items = []
    come: _Items = []
    for record in later:
        old, new = held.get(record.id, ()), getattr(record, field.name)
        if new[: len(old)] == old:
            come += [(record.id, item) for item in new[len(old) :]]
        else:
            gone += [(record.id, item) for item in set(old).difference(new)]
            come += [(record.id, item) for item in set(new).difference(old)]
    return gone, come


# Building a statement costs more than running it, so the common ones are built once.


@memoized
def _select(model: type[Record]) -> sa.Select[Any]:
    table = table_of(model)
    return sa.select(table).order_by(table.c.get("key", table.c.id))


@memoized
def _select_by(model: type[Record], fields: tuple[str, ...]) -> sa.Select[Any]:
    return _select(model).where(*(table_of(model).c[name] == sa.bindparam(name) for name in fields))


@memoized
def _select_among(model: type[Record], field: str) -> sa.Select[Any]:
    return _select(model).where(table_of(model).c[field].in_(sa.bindparam("values", expanding=True)))


@memoized
def _insert_into(table: sa.Table) -> sa.Insert:
    return sa.insert(table)


@memoized
def _insert_from_json(table: sa.Table) -> sa.TextClause:
    rows = f'json_populate_recordset(CAST(NULL AS "{table.name}"), CAST(:rows AS json))'
    return sa.text(f'INSERT INTO "{table.name}" SELECT * FROM {rows}')


@memoized
def _delete_among(column: sa.Column[Any]) -> sa.Delete:
    return sa.delete(column.table).where(column.in_(sa.bindparam("values", expanding=True)))


@memoized
def _update_among(table: sa.Table) -> sa.Update:
    chosen = table.c.id.in_(sa.bindparam("values", expanding=True))
    return sa.update(table).where(chosen).values(revision_number=table.c.revision_number + 1)


@memoized
def _delete_row(table: sa.Table) -> sa.Delete:
    return sa.delete(table).where(*(column == sa.bindparam(column.name) for column in table.c))


@memoized
def _update(model: type[Record]) -> sa.Update:
    return sa.update(table_of(model)).where(table_of(model).c.id == sa.bindparam("which"))


def _fields_with_rows(model: type[Record]) -> list[Attribute]:
    return [field for field in KINDS[model].stored if field.rows]
