"""Writes only what differs, and leaves in each row what is needed to undo it.

A row that Baryon made is marked. In anyone else's row, the value that Baryon replaced is kept in
`external_ids`, so the switch itself remembers, whatever becomes of the controller's database.
"""

import json
from typing import Any
from uuid import UUID

from controller.southbound.ovsdb.draft import Draft
from controller.southbound.ovsdb.replica import MADE, Replica
from controller.southbound.ovsdb.schema import PlainRow, Row

MARK = {MADE: "true"}
_ORIGINAL = "baryon-was:"


def made(row: Row) -> bool:
    return MADE in row.external_ids


def changed(row: Row) -> bool:
    return any(key.startswith(_ORIGINAL) for key in row.external_ids)


class Editor:
    """One transaction. It costs next to nothing until something differs.

    A setting is a column, or `column:key` for one key of a map (None: absent).
    """

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._draft: Draft | None = None

    @property
    def api(self) -> Draft:
        """For ovsdbapp's commands."""
        self._draft = self._draft or Draft(self._replica)
        return self._draft

    def edit(self, row: Row) -> Row:
        """The row in a form that can be written."""
        return self.api.copy_of(row) if isinstance(row, PlainRow) else row

    def finish(self) -> list[Any] | None:
        return self._draft.finish() if self._draft else None

    def run(self, command: Any) -> None:
        command.run_idl(self.api.txn)

    def make(self, command: Any, **columns: Any) -> Row:
        """Run a command that adds a row, and mark that."""
        self.run(command)
        row = command.result
        row = self.api.lookup(command.table_name, row) if isinstance(row, UUID) else row
        command.set_columns(row, external_ids=MARK, **columns)
        return row

    def set(self, row: Row, settings: dict[str, Any]) -> None:
        if self._draft and isinstance(row, PlainRow) and self._draft.has_copy(row):
            row = self.edit(row)
        for setting, value in settings.items():
            current = _read(row, setting)
            if current == value:
                continue
            row = self.edit(row)
            if not made(row) and _ORIGINAL + setting not in row.external_ids:
                _write(row, f"external_ids:{_ORIGINAL}{setting}", json.dumps(current))
            _write(row, setting, value)

    def restore(self, row: Row, but: str = "") -> None:
        """Undo every `set` on a row that Baryon did not make, `but` for one setting."""
        for key, original in row.external_ids.items():
            if key.startswith(_ORIGINAL) and key != _ORIGINAL + but:
                _write(self.edit(row), key.removeprefix(_ORIGINAL), json.loads(original))
                _write(self.edit(row), f"external_ids:{key}", None)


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
