"""One simulated node: a database, and a switch with one thread that acts on it."""

import asyncio
import random
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import count
from typing import Any

import orjson

from benchmarks.simulator.bridge import Bridge, Channel
from benchmarks.simulator.database import Database, Updates
from controller.southbound.ovsdb.rpc import Rpc
from controller.southbound.ovsdb.schema import DATABASE

_RECONFIGURE_SECONDS = 0.008
# Open vSwitch writes whether a controller is connected this often.
_STATUS_SECONDS = 5.0
# The loop's timers know nothing shorter.
_SHORTEST_WAIT = 0.001
_LOCAL_PORT = 65534
_NEVER = 1e6


class Switch:
    def __init__(
        self, database: Database, capabilities: dict[str, str], dial: Callable[["Switch", str, str], None]
    ) -> None:
        """`dial` has it `connect` a bridge to a target, once that listens."""
        self.database, self._capabilities, self._dial = database, capabilities, dial
        self.bridges: dict[str, Bridge] = {}
        self.slowness = 1.0
        # A frozen one accepts connections, and reads nothing. One that is down refuses them.
        self.is_frozen = self.is_down = False
        self._sessions: set[Session] = set()
        self._loop = asyncio.get_running_loop()
        self._jobs = deque[tuple[float, Callable[[], None]]]()

    def work(self, seconds: float, done: Callable[[], None]) -> None:
        now = self._loop.time()
        self._jobs.append((max(now, self._jobs[-1][0] if self._jobs else 0) + seconds * self.slowness, done))
        if len(self._jobs) == 1:
            self._await_job()

    def _await_job(self) -> None:
        self._loop.call_later(max(self._jobs[0][0] - self._loop.time(), _SHORTEST_WAIT), self._finish_jobs)

    def _finish_jobs(self) -> None:
        due = [self._jobs.popleft()]
        while self._jobs and self._jobs[0][0] <= self._loop.time():
            due.append(self._jobs.popleft())
        if self._jobs:
            self._await_job()
        for _, done in due:
            done()

    def add_bridge(self, name: str) -> None:
        database, root = self.database, self.database.root_id
        bridge = database.insert("Bridge", name=name, ports=frozenset([self._port(name, type="internal")]))
        database.update(DATABASE, root, bridges=frozenset([bridge]))

    def plug(self, ports: Iterable[Mapping[str, Any]]) -> None:
        database = self.database
        [(id_, bridge)] = [each for each in database.tables["Bridge"].items() if each[1]["name"] == "br-int"]
        added = {
            self._port(
                f"tap{p['id'][:11]}", external_ids={"iface-id": p["id"], "attached-mac": p["mac_address"]}
            )
            for p in ports
        }
        database.update("Bridge", id_, ports=bridge["ports"] | added)
        database.commit()
        self.reconfigure_soon()

    def _port(self, name: str, **columns: object) -> tuple[str, str]:
        interface = self.database.insert("Interface", name=name, **columns)
        return self.database.insert("Port", name=name, interfaces=frozenset([interface]))

    def reconfigure_soon(self) -> None:
        self.work(_RECONFIGURE_SECONDS, self.reconfigure)

    def reconfigure(self) -> None:
        """What ovs-vswitchd does when its database has changed."""
        database = self.database
        for row in database.tables["Bridge"].values():
            bridge = self.bridges.setdefault(name := row["name"], Bridge(self.work))
            bridge.description = row.get("other_config", {}).get("dp-desc", "")
            self._number_ports(bridge, row)
            for _, controller in database.rows("Controller", row, "controller"):
                if controller["target"] not in bridge.channels:
                    self._redial(name, controller["target"])
        for id_ in database.tables["Datapath"]:
            database.update("Datapath", id_, capabilities=self._capabilities)
        root = database.root_id
        database.update(DATABASE, root, cur_cfg=database.tables[DATABASE][root]["next_cfg"])
        database.commit()

    def _number_ports(self, bridge: Bridge, row: dict[str, Any]) -> None:
        database = self.database
        ports = database.rows("Port", row, "ports")
        interfaces = [each for _, port in ports for each in database.rows("Interface", port, "interfaces")]
        bridge.ports = {n: each["name"] for _, each in interfaces for n in each.get("ofport", ())}
        free = (number for number in count(1) if number not in bridge.ports)
        for id_, interface in interfaces:
            if not interface.get("ofport"):
                own = [_LOCAL_PORT] if interface["name"] == row["name"] else []
                [number] = interface.get("ofport_request") or own or [next(free)]
                bridge.ports[number] = interface["name"]
                database.update("Interface", id_, ofport=frozenset([number]))

    async def connect(self, name: str, target: str) -> None:
        bridge, (_, host, port) = self.bridges[name], target.split(":")
        channel = Channel(bridge, partial(self._redial, name, target))
        try:
            await self._loop.create_connection(lambda: channel, host, int(port))
        except OSError:
            self._redial(name, target)
            return
        if not channel.transport.is_closing():
            bridge.channels[target] = channel
            self._loop.call_later(random.uniform(0, _STATUS_SECONDS), self._show_connections)

    def _redial(self, name: str, target: str) -> None:
        if self.bridges[name].channels.get(target):
            self._loop.call_later(random.uniform(0, _STATUS_SECONDS), self._show_connections)
        self.bridges[name].channels[target] = None
        self._dial(self, name, target)

    def _show_connections(self) -> None:
        for row in self.database.tables["Bridge"].values():
            for id_, controller in self.database.rows("Controller", row, "controller"):
                channel = self.bridges[row["name"]].channels.get(controller["target"])
                self.database.update("Controller", id_, is_connected=bool(channel))
        self.database.commit()

    @property
    def channels(self) -> list[Channel]:
        return [each for bridge in self.bridges.values() for each in bridge.channels.values() if each]

    def hang_up(self) -> None:
        for channel in self.channels:
            channel.transport.abort()
        for session in list(self._sessions):
            session.close()


class Session(Rpc):
    """A controller's connection to the database of the switch whose address it has dialled."""

    def __init__(self, switches: Mapping[str, Switch]) -> None:
        super().__init__(_NEVER, self._serve)
        self._switches = switches
        self._columns: dict[str, set[str]] = {}

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._switch = self._switches[transport.get_extra_info("sockname")[0]]
        self._switch._sessions.add(self)
        if self._switch.is_down:
            self.close()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._switch._sessions.discard(self)
        if self._columns:
            self._switch.database.monitors.remove(self._notify)

    def data_received(self, data: bytes) -> None:
        if not self._switch.is_frozen:
            super().data_received(data)

    def _serve(self) -> None:
        while self.input:
            request, database = self.input.popleft(), self._switch.database
            result: object = orjson.Fragment(database.schema.text)
            if request["method"] == "monitor_cond":
                self._columns = {
                    table: set(each[0]["columns"]) for table, each in request["params"][2].items()
                }
                database.monitors.append(self._notify)
                result = self._monitored(database.initial())
            elif request["method"] == "transact":
                result = database.transact(request["params"][1:])
                self._switch.reconfigure_soon()
            self.send({"id": request["id"], "result": result, "error": None})

    def _notify(self, updates: Updates) -> None:
        self.send({"id": None, "method": "update2", "params": [None, self._monitored(updates)]})

    def _monitored(self, updates: Updates) -> Updates:
        return {
            table: {
                id_: {
                    event: row and {k: v for k, v in row.items() if k in columns}
                    for event, row in change.items()
                }
                for id_, change in updates[table].items()
            }
            for table, columns in self._columns.items()
            if updates.get(table)
        }
