"""Writes only what differs, and leaves in each row what is needed to undo it.

A row that Baryon made is marked. In anyone else's row, the value that Baryon replaced is kept in
`external_ids`, so the switch itself remembers, whatever becomes of the controller's database.
"""

import json
from typing import Any

from ovs.db import idl

from controller.southbound.ovsdb.replica import MADE, Replica, Row

_ORIGINAL = "baryon-was:"


def made(row: Row) -> bool:
    return MADE in row.external_ids


def changed(row: Row) -> bool:
    return any(key.startswith(_ORIGINAL) for key in row.external_ids)


class Editor:
    """One transaction. A setting is a column, or `column:key` for one key of a map (None: absent)."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self.transaction = idl.Transaction(replica)

    def insert(self, table: str, **columns: Any) -> Row:
        row = self.transaction.insert(self._replica.tables[table])
        for column, value in {"external_ids": {MADE: "true"}, **columns}.items():
            setattr(row, column, value)
        return row

    def set(self, row: Row, settings: dict[str, Any]) -> None:
        for setting, value in settings.items():
            current = _read(row, setting)
            if current == value:
                continue
            if not made(row) and _ORIGINAL + setting not in row.external_ids:
                _write(row, f"external_ids:{_ORIGINAL}{setting}", json.dumps(current))
            _write(row, setting, value)

    def restore(self, row: Row, but: str = "") -> None:
        """Undo every `set` on a row that Baryon did not make, `but` for one setting."""
        for key, original in row.external_ids.items():
            if key.startswith(_ORIGINAL) and key != _ORIGINAL + but:
                _write(row, key.removeprefix(_ORIGINAL), json.loads(original))
                _write(row, f"external_ids:{key}", None)


def _read(row: Row, setting: str) -> Any:
    column, _, key = setting.partition(":")
    value = getattr(row, column, None)  # a new row has only the columns that were written
    return (value or {}).get(key) if key else value


def _write(row: Row, setting: str, value: Any) -> None:
    column, _, key = setting.partition(":")
    if key:
        entries = {**getattr(row, column, {}), key: value}
        value = {name: entry for name, entry in entries.items() if entry is not None}
    row.verify(column)  # fail, and be tried again, rather than overwrite a change not yet seen
    setattr(row, column, value)
