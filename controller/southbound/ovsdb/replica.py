"""A live copy of the few columns that Baryon reads, which knows what changed in it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from controller.southbound.ovsdb.schema import DATABASE, Row, Schema, listed

# The key in `external_ids` of every row that Baryon made.
MADE = "baryon-made"

_COUNTERS = {"next_cfg", "cur_cfg"}


class Replica:
    """The indexes here make a change cost the same however many ports the switch has."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        # Each one's rows, by id.
        self.tables: dict[str, dict[str, Row]] = {name: {} for name in schema.columns}
        self.bridges: dict[str, Row] = {}
        self.ports: dict[str, Row] = {}
        self.interfaces: dict[str, Row] = {}
        self._port_of_interface: dict[str, Row] = {}
        self.made_ports: set[str] = set()
        # The reader resets these.
        self.changed_interfaces: set[str] = set()
        self.layout_changed, self.connections_changed = True, False

    @property
    def has_zone_limits(self) -> bool:
        return "CT_Zone" in self.tables

    @property
    def root(self) -> Row | None:
        return next(iter(self.tables[DATABASE].values()), None)

    def holds(self, bridge: Row, port: Row) -> bool:
        return port.uuid in vars(bridge).get("ports", ())

    def port_count(self, bridge: Row) -> int:
        return len(vars(bridge).get("ports", ()))

    def is_on(self, bridge_name: str, interface_name: str) -> bool:
        bridge, port = self.bridges.get(bridge_name), self._port_of_interface.get(interface_name)
        return bridge is not None and port is not None and self.holds(bridge, port)

    def apply(self, updates: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> Iterator[None]:
        """One transaction, as `monitor_cond` reports it. It pauses between rows."""
        notices: list[tuple[Row, Mapping[str, Any] | None, bool]] = []
        for table, changes in updates.items():
            rows, columns = self.tables[table], self.schema.columns[table]
            for uuid, change in changes.items():
                [(event, values)] = change.items()
                if event in ("initial", "insert"):
                    rows[uuid] = self.schema.row_classes[table](uuid, self.tables)
                row: Row = rows.pop(uuid) if event == "delete" else rows[uuid]
                stored = row.__dict__
                for name, difference in (values or {}).items():
                    column = columns[name]
                    stored[name] = column.changed(stored.get(name, column.default), difference)
                notices.append((row, values if event == "modify" else None, event == "delete"))
                yield
        for notice in notices:
            self._notice(*notice)
            yield

    def _notice(self, row: Row, changed: Mapping[str, Any] | None, gone: bool) -> None:
        """`changed` is None for a row that has come or gone."""
        match row.table:
            case "Interface":
                _index(self.interfaces, row.name, row, gone)
                self.changed_interfaces.add(row.name)
                self.layout_changed |= row.name in self.made_ports
                if changed and _changes_link(row, changed) and "iface-id" not in row.external_ids:
                    self.layout_changed = True  # it may be an uplink
                if gone and row.name not in self.interfaces:
                    self._port_of_interface.pop(row.name, None)
            case "Port":
                _index(self.ports, row.name, row, gone)
                self._port_changed(row, gone)
            case "Bridge":
                _index(self.bridges, row.name, row, gone)
                self.layout_changed |= changed is None or changed.keys() != {"ports"}
                if changed is None:
                    self._ports_moved(vars(row).get("ports", ()))
                elif "ports" in changed:
                    self._ports_moved(uuid for _, uuid in listed(changed["ports"]))
            case "Controller" if changed and changed.keys() == {"is_connected"}:
                self.connections_changed = True
            case _:
                self.layout_changed |= changed is None or not changed.keys() <= _COUNTERS

    def _ports_moved(self, ids: Iterable[str]) -> None:
        for uuid in ids:
            if (port := self.tables["Port"].get(uuid)) is not None:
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


def _changes_link(row: Row, changed: Mapping[str, Any]) -> bool:
    """A bridge's own interface follows the MTU of the others."""
    return "link_state" in changed or ("mtu" in changed and row.type != "internal")


def _index(rows: dict[str, Row], name: str, row: Row, gone: bool) -> None:
    if not gone:
        rows[name] = row
    elif rows.get(name) is row:  # one transaction can delete a row and give its name to another
        del rows[name]
