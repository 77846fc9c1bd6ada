"""A live copy of the few columns that Baryon reads, which knows what changed in it.

Only this module uses private names of `ovs`. A row's public columns cost a conversion of each of their items.
"""

from typing import Any
from uuid import UUID

from ovs import jsonrpc
from ovs.db import data, idl, types

Row = Any  # ovs.db.idl.Row, whose attributes are its table's columns

DATABASE = "Open_vSwitch"
# The key in `external_ids` of every row that Baryon made.
MADE = "baryon-made"

_COLUMNS = {
    "Open_vSwitch": ("bridges", "datapaths", "datapath_types", "external_ids", "next_cfg", "cur_cfg"),
    "Bridge": (
        *("name", "ports", "controller", "datapath_type"),
        *("fail_mode", "protocols", "other_config", "external_ids"),
    ),
    "Port": ("name", "interfaces", "external_ids"),
    "Interface": (
        *("name", "type", "options", "ofport", "error", "external_ids"),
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
_COUNTERS = {"next_cfg", "cur_cfg"}


class Replica(idl.Idl):  # type: ignore[misc]
    """The indexes here make a change cost the same however many ports the switch has."""

    def __init__(self, session: jsonrpc.Session, schema: dict[str, Any]) -> None:
        helper = idl.SchemaHelper(schema_json=_monitored_part(schema))
        helper.register_all()
        super().__init__(session.get_name(), helper)
        # The library's own session would dial and redial by itself, and not say why it failed.
        self._session = session
        self.bridges: dict[str, Row] = {}
        self.ports: dict[str, Row] = {}
        self.interfaces: dict[str, Row] = {}
        self._port_of_interface: dict[str, Row] = {}
        self.made_ports: set[str] = set()
        # The reader resets these two.
        self.changed_interfaces: set[str] = set()
        self.layout_changed = True

    @property
    def loaded(self) -> bool:
        return bool(self.state == self.IDL_S_MONITORING)

    @property
    def has_zone_limits(self) -> bool:
        return "CT_Zone" in self.tables

    @property
    def root(self) -> Row | None:
        return next(iter(self.tables["Open_vSwitch"].rows.values()), None)

    def holds(self, bridge: Row, port: Row) -> bool:
        return data.Atom(types.UuidType, port.uuid) in bridge._data["ports"]

    def port_count(self, bridge: Row) -> int:
        return len(bridge._data["ports"].values)

    def is_on(self, bridge_name: str, interface_name: str) -> bool:
        bridge, port = self.bridges.get(bridge_name), self._port_of_interface.get(interface_name)
        return bridge is not None and port is not None and self.holds(bridge, port)

    def notify(self, event: str, row: Row, updates: Row | None = None) -> None:
        gone = event == idl.ROW_DELETE
        before = {} if updates is None else updates._data
        match row._table.name:
            case "Interface":
                _index(self.interfaces, row.name, row, gone)
                self.changed_interfaces.add(row.name)
                self.layout_changed |= row.name in self.made_ports
                if gone and row.name not in self.interfaces:
                    self._port_of_interface.pop(row.name, None)
            case "Port":
                _index(self.ports, row.name, row, gone)
                self._port_changed(row, gone)
            case "Bridge":
                _index(self.bridges, row.name, row, gone)
                self.layout_changed |= before.keys() != {"ports"}
                old_ports = set(before["ports"].values) if "ports" in before else None
                if updates is None or old_ports is not None:
                    self._ports_moved(set(row._data["ports"].values) ^ (old_ports or set()))
            case _:
                self.layout_changed |= updates is None or not before.keys() <= _COUNTERS

    def _ports_moved(self, ports: set[data.Atom]) -> None:
        rows: dict[UUID, Row] = self.tables["Port"].rows
        for atom in ports:
            if (port := rows.get(atom.value)) is not None:
                self._port_changed(port, gone=False)

    def _port_changed(self, port: Row, gone: bool) -> None:
        name = port.name
        self.layout_changed |= name in self.made_ports
        if name in self.ports and MADE in self.ports[name].external_ids:
            self.made_ports.add(name)
            self.layout_changed = True
        else:
            self.made_ports.discard(name)
        for interface in port.interfaces:
            _index(self._port_of_interface, interface.name, port, gone)
            self.changed_interfaces.add(interface.name)


def _index(rows: dict[str, Row], name: str, row: Row, gone: bool) -> None:
    if not gone:
        rows[name] = row
    elif rows.get(name) is row:  # one transaction can delete a row and give its name to another
        del rows[name]


def _monitored_part(schema: dict[str, Any]) -> dict[str, Any]:
    """Cut the schema down before the library parses it, which is most of a connection's cost."""
    try:
        has_limits = "limit" in schema["tables"]["CT_Zone"]["columns"]
        tables = {
            name: {**table, "columns": {column: table["columns"][column] for column in columns}}
            for name, columns in (_WITH_ZONE_LIMITS if has_limits else _COLUMNS).items()
            for table in [schema["tables"][name]]
        }
    except KeyError as missing:
        raise ConnectionError(f"its schema lacks {missing}, so its Open vSwitch is too old") from None
    return {**schema, "tables": tables}
