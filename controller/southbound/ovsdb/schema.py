"""The few columns that Baryon reads, and rows that hold them as plain Python values.

A row reads as one of the `ovs` library's does, and costs far less: a set is a sorted list, a map a dict,
and a reference a row.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import orjson
from ovs.db.schema import DbSchema

# A `PlainRow`, or the library's copy of one in a transaction. Its attributes are its table's columns.
Row = Any

DATABASE = "Open_vSwitch"

_COLUMNS = {
    "Open_vSwitch": ("bridges", "datapaths", "datapath_types", "external_ids", "next_cfg", "cur_cfg"),
    "Bridge": (
        *("name", "ports", "controller", "datapath_type"),
        *("fail_mode", "protocols", "other_config", "external_ids"),
    ),
    "Port": ("name", "interfaces", "external_ids"),
    "Interface": (
        *("name", "type", "options", "ofport", "error", "external_ids", "link_state", "mtu"),
        # Empty but on Baryon's BFD ports, and there the status changes only when a session does.
        *("ofport_request", "bfd", "bfd_status"),
    ),
    "Controller": (
        *("target", "type", "connection_mode", "max_backoff", "inactivity_probe"),
        *("is_connected", "external_ids"),
    ),
    "Datapath": ("capabilities", "external_ids"),
}
# Open vSwitch has had a zone's `limit` since 3.3.
_WITH_ZONE_LIMITS = _COLUMNS | {
    "Datapath": (*_COLUMNS["Datapath"], "ct_zones"),
    "CT_Zone": ("limit", "external_ids"),
}


class PlainRow:
    """Each table has a subclass, whose attributes are the defaults. A reference is stored as an id."""

    table: str

    def __init__(self, uuid: str, tables: Mapping[str, Mapping[str, "PlainRow"]]) -> None:
        self.uuid, self.tables = uuid, tables

    def stored(self, column: "Column") -> Any:
        return self.__dict__.get(column.name, column.default)


def listed(json: Any) -> list[Any]:
    """The atoms of a set, or the pairs of a map."""
    return json[1] if isinstance(json, list) and json[0] in ("set", "map") else [json]


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    default: Any
    # Whether it holds one value at most, so that a change names the new one.
    single: bool
    # The table that its items, or a map's values, are rows of.
    refers_to: str | None

    def changed(self, old: Any, difference: Any) -> Any:
        """As `monitor_cond` says it. A new row differs so from the defaults."""
        if isinstance(old, str | int):
            return difference
        items = listed(difference)
        if isinstance(old, dict):
            pairs = [(key, value[1]) for key, value in items] if self.refers_to else items
            return _merged(old, pairs) if old else dict(pairs)
        if self.refers_to:
            return old ^ {uuid for _, uuid in items}
        return items if self.single else sorted(set(old).symmetric_difference(items))

    def resolve(self, row: PlainRow) -> list[PlainRow] | dict[Any, PlainRow]:
        rows, ids = row.tables[str(self.refers_to)], row.stored(self)
        if isinstance(ids, dict):
            return {key: rows[uuid] for key, uuid in ids.items() if uuid in rows}
        return [rows[uuid] for uuid in sorted(ids) if uuid in rows]


def _merged(old: dict[Any, Any], pairs: list[Any]) -> dict[Any, Any]:
    """A pair that was there goes, and any other is the key's new value."""
    new = old.copy()
    for key, value in pairs:
        if old.get(key) == value:
            del new[key]
        else:
            new[key] = value
    return new


class Schema:
    def __init__(self, json: dict[str, Any]) -> None:
        self.json = json
        self.request = {name: [{"columns": list(table["columns"])}] for name, table in json["tables"].items()}
        self.parsed = DbSchema.from_json(json, allow_extensions=True)
        self.columns = {
            name: {each.name: _column(each.name, each.type) for each in table.columns.values()}
            for name, table in self.parsed.tables.items()
        }
        self.row_classes = {name: _row_class(name, columns) for name, columns in self.columns.items()}


def _column(name: str, kind: Any) -> Column:
    refers_to = (kind.value or kind.key).ref_table_name
    if kind.is_scalar():
        default = kind.key.type.default
    else:
        default = {} if kind.is_map() else frozenset() if refers_to else []
    return Column(name, default, kind.n_max == 1, refers_to)


def _row_class(table: str, columns: dict[str, Column]) -> type[PlainRow]:
    attributes = {
        name: property(column.resolve) if column.refers_to else column.default
        for name, column in columns.items()
    }
    return type(table, (PlainRow,), {"table": table, **attributes})


def monitored_part(schema: dict[str, Any]) -> Schema:
    """Nodes with the same version of Open vSwitch share one."""
    try:
        has_limits = "limit" in schema["tables"]["CT_Zone"]["columns"]
        tables = {
            name: {**table, "columns": {column: table["columns"][column] for column in columns}}
            for name, columns in (_WITH_ZONE_LIMITS if has_limits else _COLUMNS).items()
            for table in [schema["tables"][name]]
        }
    except KeyError as missing:
        raise ConnectionError(f"its schema lacks {missing}, so its Open vSwitch is too old") from None
    return _parse(orjson.dumps({**schema, "tables": tables}))


@lru_cache(maxsize=16)
def _parse(text: bytes) -> Schema:
    return Schema(orjson.loads(text))
