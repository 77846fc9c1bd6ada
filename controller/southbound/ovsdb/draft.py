"""One transaction of ovsdbapp's commands, on the `ovs` library's copies of the rows that it touches.

Only this module uses private names of `ovs`.
"""

from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any
from uuid import UUID

from ovs.db import data, idl
from ovsdbapp.schema.open_vswitch import impl_idl

from controller.southbound.ovsdb.replica import Replica
from controller.southbound.ovsdb.schema import DATABASE, PlainRow, Row

# Commands look these up by themselves, and they are few.
_COPIED_WHOLE = (DATABASE, "Bridge", "Controller", "Datapath")


class _Data(dict[str, Any]):
    """A row's columns in the library's form, each made when it is first needed."""

    def __init__(self, row: PlainRow, replica: Replica) -> None:
        self._row, self._columns = row, replica.schema.columns[row.table]
        self._table = replica.schema.parsed.tables[row.table]

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __bool__(self) -> bool:
        return True

    def __missing__(self, name: str) -> Any:
        value = self._row.stored(column := self._columns[name])
        if column.refers_to:
            value = {k: UUID(v) for k, v in value.items()} if isinstance(value, dict) else [*map(UUID, value)]
        self[name] = data.Datum.from_python(self._table.columns[name].type, value, lambda atom: atom)
        return self[name]


class Draft(impl_idl.OvsdbIdl):  # type: ignore[misc]
    """The library's own `commit` would block, so the caller sends what `finish` returns."""

    ovsdb_connection = None  # in place of the library's property, which allows a process only one

    def __init__(self, replica: Replica) -> None:
        helper = idl.SchemaHelper(schema_json=replica.schema.json)
        helper.register_all()
        unconnected = idl.Idl("unix:", helper)
        self._replica, self._sent = replica, list[Any]()
        unconnected._session, unconnected.state = (
            SimpleNamespace(send=self._sent.append),
            idl.Idl.IDL_S_MONITORING,
        )
        threadless = SimpleNamespace(idl=unconnected, lock=nullcontext(), timeout=None)
        super().__init__(threadless, start=False, auto_index=False)
        for table in _COPIED_WHOLE:
            for row in replica.tables[table].values():
                self.copy_of(row)
        self.txn = idl.Transaction(unconnected)
        self.create_transaction().pre_commit(self.txn)  # counts up next_cfg, if anything else changes

    def has_copy(self, row: PlainRow) -> bool:
        return UUID(row.uuid) in self.tables[row.table].rows

    def copy_of(self, row: PlainRow) -> Row:
        table, uuid = self.tables[row.table], UUID(row.uuid)
        if uuid not in table.rows:
            table.rows[uuid] = idl.Row(self.idl, table, uuid, _Data(row, self._replica))
        return table.rows[uuid]

    def finish(self) -> list[Any] | None:
        """The parameters of `transact`, unless nothing would change. The last operation reads next_cfg."""
        self.txn.commit()
        return self._sent[0].params if self._sent else None
