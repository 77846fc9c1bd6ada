"""The cloud as it is, and as it would be."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count

from controller.debug.names import Names
from controller.debug.trace.fabric import Fabric
from controller.debug.trace.sources import PlannedFlows
from controller.debug.what_if.tables import IndexedTables
from controller.model.port import Port
from controller.model.record import Record, RecordKey
from controller.model.reports import Interface
from controller.pipeline.indexes import INTERFACE_AT, NODE_BY_NAME
from controller.pipeline.ports import newest_interface
from controller.planner.planner import Planner
from controller.plugin import Plugins
from controller.services.caller import Caller
from controller.settings import Settings

Records = Mapping[RecordKey, Record | None]

# Ports that are taken to be plugged get numbers from here down.
_LAST_OFPORT = 0xFEF0


class World:
    def __init__(
        self, fork: Planner, plugins: Plugins, settings: Settings, reader: Caller, twin: "World | None" = None
    ) -> None:
        self.planner, self.view = fork, fork.view
        self.flows, self.names = (
            PlannedFlows(fork, plugins, settings),
            Names(fork.view, plugins.registry, reader),
        )
        self.tables: IndexedTables = IndexedTables(self.flows, twin.tables if twin else None)
        self.fabric = Fabric(self.flows, self.tables)

    def apply(self, changes: Records) -> Iterator[None]:
        """Before the first trace. A port that gets a host is taken to be plugged there."""
        ports = [each for each in changes.values() if isinstance(each, Port) and each.host_id]
        bound = [
            each for each in ports if getattr(self.view.get(Port, each.id), "host_id", "") != each.host_id
        ]
        yield from self.planner.load(changes)
        for port in bound:
            for node_id in self.view.find(NODE_BY_NAME, port.host_id.lower()):
                if not newest_interface(self.view, port.id, node_id):
                    free = next(
                        n for n in count(_LAST_OFPORT, -1) if not self.view.find(INTERFACE_AT, (node_id, n))
                    )
                    name = f"presumed{free}"
                    plugged = Interface(
                        id=f"{node_id}/{name}", node_id=node_id, name=name, port_id=port.id, ofport=free
                    )
                    yield from self.planner.tell({(Interface, plugged.id): plugged})
        yield from self.planner.settle()


@dataclass(frozen=True, slots=True)
class Worlds:
    before: World
    after: World

    def __iter__(self) -> Iterator[World]:
        return iter((self.before, self.after))

    def versions(self, model: type[Record], record_id: str) -> list[Record]:
        """One, if it does not change."""
        old, new = (
            self.before.view.records[model].get(record_id),
            self.after.view.records[model].get(record_id),
        )
        if old is new:
            return [old] if old else []
        return [each for each in (old, new) if each]
