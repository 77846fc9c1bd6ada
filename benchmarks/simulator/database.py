"""As much of ovsdb-server as a controller needs: the schema, monitors and transactions."""

import json
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from controller.southbound.ovsdb.schema import DATABASE, listed

# A set is a frozenset, a map a dict, and a reference the pair ("uuid", id). A default is left out.
Row = dict[str, Any]
Updates = dict[str, dict[str, dict[str, Any]]]


class Schema:
    def __init__(self, text: str) -> None:
        self.text, tables = text, json.loads(text)["tables"]
        # By table and column, the most values of each that is a set or a map.
        self.most: dict[tuple[str, str], object] = {
            (table, name): kind.get("max", 1)
            for table, columns in tables.items()
            for name, column in columns["columns"].items()
            if isinstance(kind := column["type"], dict) and (kind.get("min"), kind.get("max", 1)) != (None, 1)
        }


class Database:
    def __init__(self, schema: Schema, tables: Mapping[str, dict[str, Row]]) -> None:
        self.schema, self.tables = schema, defaultdict[str, dict[str, Row]](dict, tables)
        # Each is given what a transaction has changed.
        self.monitors: list[Callable[[Updates], None]] = []
        self._before: dict[tuple[str, str], Row | None] = {}

    @property
    def root_id(self) -> str:
        return next(iter(self.tables[DATABASE]))

    def rows(self, table: str, row: Row, column: str) -> Iterator[tuple[str, Row]]:
        return ((id_, self.tables[table][id_]) for _, id_ in row.get(column, ()))

    def insert(self, table: str, id_: str = "", /, **row: object) -> tuple[str, str]:
        id_ = id_ or str(uuid.uuid4())
        self._before[table, id_], self.tables[table][id_] = None, row
        return "uuid", id_

    def update(self, table: str, id_: str, /, **columns: object) -> None:
        row = self.tables[table][id_]
        self._before.setdefault((table, id_), row)
        self.tables[table][id_] = row | columns

    def commit(self) -> None:
        before, self._before = self._before, {}
        updates: Updates = defaultdict(dict)
        for (table, id_), old in before.items():
            if (new := self.tables[table].get(id_)) is None:
                updates[table][id_] = {"delete": None}
            elif new != old:
                updates[table][id_] = {"modify" if old else "insert": self._difference(table, old or {}, new)}
        for monitor in self.monitors if updates else ():
            monitor(updates)

    def initial(self) -> Updates:
        return {
            table: {id_: {"initial": self._difference(table, {}, row)} for id_, row in rows.items()}
            for table, rows in self.tables.items()
        }

    def transact(self, operations: list[dict[str, Any]]) -> list[object]:
        """Only the leader writes, so every `wait` holds."""
        names: dict[str, str] = defaultdict(lambda: str(uuid.uuid4()))
        results = [self._operate(each, names) for each in operations]
        self._collect_garbage()
        self.commit()
        return results

    def _operate(self, operation: dict[str, Any], names: dict[str, str]) -> object:
        table = operation.get("table", "")
        row = {
            name: self._parse(table, name, value, names) for name, value in operation.get("row", {}).items()
        }
        id_ = _atom(operation["where"][0][2], names)[1] if "where" in operation else ""
        match operation["op"]:
            case "insert":
                return {"uuid": self.insert(table, names[operation["uuid-name"]], **row)}
            case "select":
                return {"rows": [{name: self.tables[table][id_][name] for name in operation["columns"]}]}
            case "update":
                self.update(table, id_, **row)
            case "mutate":
                for name, how, value in operation["mutations"]:
                    old, given = self.tables[table][id_].get(name), self._parse(table, name, value, names)
                    self.update(table, id_, **{name: _mutated(old, how, given)})
        return {"count": 1}

    def _parse(self, table: str, column: str, value: Any, names: dict[str, str]) -> Any:
        if (table, column) not in self.schema.most:
            return value
        if isinstance(value, list) and value[0] == "map":
            return {key: _atom(each, names) for key, each in value[1]}
        return frozenset(_atom(each, names) for each in listed(value))

    def _difference(self, table: str, old: Row, new: Row) -> dict[str, object]:
        """As `monitor_cond` says it."""
        difference: dict[str, object] = {}
        for name, value in new.items():
            if value == (was := old.get(name, type(value)())):
                continue
            if isinstance(value, dict):
                changed = [
                    (key, each) for key, each in (was | value).items() if was.get(key) != value.get(key)
                ]
                difference[name] = ["map", changed]
            elif isinstance(value, frozenset):
                difference[name] = ["set", list(value if self.schema.most[table, name] == 1 else value ^ was)]
            else:
                difference[name] = value
        return difference

    def _collect_garbage(self) -> None:
        for table, owner, column in (("Port", "Bridge", "ports"), ("Interface", "Port", "interfaces")):
            used = {id_ for row in self.tables[owner].values() for _, id_ in row.get(column, ())}
            for id_ in self.tables[table].keys() - used:
                self._before.setdefault((table, id_), self.tables[table].pop(id_))


def _atom(value: Any, names: dict[str, str]) -> Any:
    if not isinstance(value, list):
        return value
    return "uuid", names[value[1]] if value[0] == "named-uuid" else value[1]


def _mutated(old: Any, how: str, given: Any) -> Any:
    if how == "+=":
        return old + given
    if how == "insert":
        return given | old if old else given
    if isinstance(old, dict):
        return {key: value for key, value in old.items() if key not in given}
    return (old or frozenset()) - given
