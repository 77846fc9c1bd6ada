"""Many simulated switches in a process of their own, and the calls by which a benchmark directs them."""

import asyncio
import gc
import multiprocessing
import os
import pickle
import random
import resource
import socket
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

import uvloop

from benchmarks.simulator.bridge import multipart
from benchmarks.simulator.database import Database, Schema
from benchmarks.simulator.switch import Session, Switch
from controller.lab.errors import LabError
from controller.lab.plan import PROVIDER_BRIDGES, PUBLIC, UNDERLAY_SUBNET
from controller.southbound.ovsdb.schema import DATABASE

P = ParamSpec("P")
T = TypeVar("T")

_FIRST_ADDRESS = IPv4Address("127.1.0.1")
# What Baryon sets as a bridge's `max_backoff` and `inactivity_probe`.
_REDIAL_SECONDS, _INACTIVITY_SECONDS = 1.0, 30.0
_KNOCK_SECONDS = 0.1
_SLOWNESS = 10
_UP_SECONDS, _DOWN_SECONDS = 30.0, 2.0


@dataclass(frozen=True)
class Model:
    """What the switches are like, as a real one says."""

    schema: str
    capabilities: dict[str, str]


class Counts(NamedTuple):
    flows: int
    flow_mods: int
    dumps: int
    # Over OpenFlow, without echoes.
    received_bytes: int


class Fleet:
    def __init__(self, model: Model, port: int) -> None:
        self._model, self._schema, self._port = model, Schema(model.schema), port
        self._switches: dict[str, Switch] = {}
        self._by_address: dict[str, Switch] = {}
        # By target, the bridges that wait for it to listen.
        self._waiting: dict[str, list[tuple[Switch, str]]] = defaultdict(list)
        self._tasks: set[asyncio.Task[None]] = set()

    def add(self, name: str, gateway: bool = False, tables: Any = None) -> dict[str, Any]:
        """Returns the node as the API takes it."""
        address, database = str(_FIRST_ADDRESS + len(self._switches)), Database(self._schema, tables or {})
        switch = Switch(database, self._model.capabilities, self._dial)
        self._switches[name] = self._by_address[address] = switch
        if not tables:
            database.insert(DATABASE, datapath_types=frozenset(["system"]), next_cfg=0)
            if gateway:
                switch.add_bridge(PROVIDER_BRIDGES[PUBLIC])
        switch.reconfigure()
        return {
            "name": name,
            "ovsdb": f"tcp:{address}:{self._port}",
            "tunnel_ip": str(UNDERLAY_SUBNET.broadcast_address + len(self._switches)),
            "gateway": gateway,
            "bridge_mappings": [{"physical_network": PUBLIC, "bridge": PROVIDER_BRIDGES[PUBLIC]}] * gateway,
        }

    def copy(self, original: Mapping[str, Any], name: str, node_id: str) -> dict[str, Any]:
        """As `add`, and set up as a controller has set up the `original` node."""
        tables = self._switches[original["name"]].database.tables
        node = self.add(
            name, tables=pickle.loads(pickle.dumps(tables).replace(original["id"].encode(), node_id.encode()))
        )
        for interface in self._switches[name].database.tables["Interface"].values():
            if "local_ip" in interface.get("options", ()):
                interface["options"]["local_ip"] = node["tunnel_ip"]
        return node

    def save(self, file: Path) -> None:
        """Their databases. As real switches do, they come back with no flows."""
        file.write_bytes(pickle.dumps({name: each.database.tables for name, each in self._switches.items()}))

    def restore(self, file: Path) -> None:
        for name, tables in pickle.loads(file.read_bytes()).items():
            self.add(name, tables=tables)

    def plug(self, ports: Mapping[str, Sequence[Mapping[str, Any]]]) -> None:
        for name, some in ports.items():
            self._switches[name].plug(some)

    def make_faults(self, slow: Collection[str], frozen: Collection[str], flapping: Collection[str]) -> None:
        for name in slow:
            self._switches[name].slowness = _SLOWNESS
        for name in frozen:
            self._switches[name].is_frozen = True
        for name in flapping:
            self._spawn(self._flap(self._switches[name]))

    def counts(self) -> dict[str, Counts]:
        return {name: _counts_of(switch) for name, switch in self._switches.items()}

    def unserved(self, target: str, as_master: bool) -> list[str]:
        """The switches that have a bridge which is not connected to that controller, or does not obey it."""
        return [
            name
            for name, switch in self._switches.items()
            for bridge in switch.bridges.values()
            if not (channel := bridge.channels.get(target)) or (as_master and bridge.master is not channel)
        ]

    def keep_history(self, name: str) -> None:
        for bridge in self._switches[name].bridges.values():
            bridge.history = []

    def history(self, name: str) -> dict[str, tuple[bytes, list[bytes], int]]:
        """By bridge: what it was told, its flows as it would dump them, and how many meters it has."""
        return {
            key: (b"".join(each.history or ()), list(multipart(0, 0, each.flows())), len(each.meters))
            for key, each in self._switches[name].bridges.items()
        }

    async def run(self) -> None:
        """Each switch has an address of 127/8, and one socket listens on all of them."""
        listener = socket.socket()
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        listener.bind(("0.0.0.0", self._port))
        loop = asyncio.get_running_loop()
        async with await loop.create_server(lambda: Session(self._by_address), sock=listener, backlog=4096):
            while True:
                await asyncio.sleep(_INACTIVITY_SECONDS)
                for switch in self._switches.values():
                    for channel in switch.channels:
                        loop.call_later(random.uniform(0, _INACTIVITY_SECONDS), channel.probe_if_idle)

    def _dial(self, switch: Switch, bridge: str, target: str) -> None:
        if not self._waiting[target]:
            self._spawn(self._dial_once_it_listens(target))
        self._waiting[target].append((switch, bridge))

    async def _dial_once_it_listens(self, target: str) -> None:
        """One knocks for all. Then each dials when its own pause would have ended."""
        _, host, port = target.split(":")
        if not IPv4Address(host).is_loopback:
            raise LabError(f"A simulated switch dials only loopback, and not {target}.")
        while True:
            await asyncio.sleep(_KNOCK_SECONDS)
            with socket.socket() as knock:
                knock.settimeout(_KNOCK_SECONDS)
                if not knock.connect_ex((host, int(port))):
                    break
        for switch, bridge in self._waiting.pop(target):
            self._spawn(self._connect(switch, bridge, target))

    async def _connect(self, switch: Switch, bridge: str, target: str) -> None:
        await asyncio.sleep(random.uniform(0, _REDIAL_SECONDS))
        while switch.is_frozen or switch.is_down:
            await asyncio.sleep(_REDIAL_SECONDS)
        await switch.connect(bridge, target)

    async def _flap(self, switch: Switch) -> None:
        while True:
            await asyncio.sleep(random.uniform(0, 2 * _UP_SECONDS))
            switch.is_down = True
            switch.hang_up()
            await asyncio.sleep(_DOWN_SECONDS)
            switch.is_down = False

    def _spawn(self, work: Any) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)


def _counts_of(switch: Switch) -> Counts:
    each = [
        (sum(map(len, bridge.tables.values())), bridge.flow_mods, bridge.dumps, bridge.received_bytes)
        for bridge in switch.bridges.values()
    ]
    return Counts(*map(sum, zip((0, 0, 0, 0), *each, strict=True)))


class Simulator:
    """The process of a `Fleet`."""

    def __init__(self, model: Model, port: int) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(model, port, theirs), daemon=True)
        self._process.start()
        theirs.close()
        self.pid = self._process.pid or 0

    def call(self, method: Callable[Concatenate[Fleet, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            self._pipe.send((method, args, kwargs))
            result: T = self._pipe.recv()
        except (EOFError, OSError):
            raise LabError("The simulator has ended.") from None
        return result

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()


def _serve(model: Model, port: int, pipe: Connection) -> None:
    async def serve() -> None:
        def answer() -> None:
            method, args, kwargs = pipe.recv()
            pipe.send(method(fleet, *args, **kwargs))

        def end(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
            if not isinstance(context.get("exception"), EOFError):
                loop.default_exception_handler(context)
            os._exit(1)  # its figures would be worthless

        fleet, loop = Fleet(model, port), asyncio.get_running_loop()
        loop.set_exception_handler(end)
        loop.add_reader(pipe.fileno(), answer)
        os.set_blocking(pipe.fileno(), True)
        await fleet.run()

    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    gc.disable()  # a collection would stall every switch at once
    uvloop.run(serve())
