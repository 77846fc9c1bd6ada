"""How many writes clients on their own networks get, when the database is some way off."""

import json
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path
from statistics import median
from typing import Any

import psycopg
import sqlalchemy as sa

from benchmarks.measures import Figures, milliseconds
from benchmarks.usage import cpu_seconds
from controller.lab.control_plane import SERVICES, Controller, controller_environment
from controller.lab.database import Database
from controller.lab.errors import LabError
from controller.lab.lab import remove
from controller.lab.loopback import spare_port
from controller.lab.openvswitch import Datapath
from controller.lab.plan import Plan, Site
from controller.lab.waiting import PATIENCE
from controller.lab.wires import Wires

CLIENTS = 12
# High, but there: each request then counts what its project has, as it does by default.
_SETTINGS = {"default_quota": 1_000_000}
# Sessions are opened, and statements prepared.
_WARM_SECONDS = 3.0


@dataclass(frozen=True)
class Load:
    delay_ms: float
    seconds: float


class _Client:
    """Lighter than httpx, since the clients share the machine with what they measure."""

    def __init__(self, controller: Controller, project: str) -> None:
        self._connection = HTTPConnection(controller.endpoints["rest"], timeout=PATIENCE)
        self._headers = {"Content-Type": "application/json", "X-Project-Id": project}
        self._network = self._ask("POST", "networks", network={})["network"]["id"]
        self._ask(
            "POST", "subnets", subnet={"network_id": self._network, "cidr": "10.0.0.0/16", "ip_version": 4}
        )

    def close(self) -> None:
        self._connection.close()

    def create(self) -> int:
        """Like the next, it returns the number of its writes."""
        self._ask("POST", "ports", port={"network_id": self._network})
        return 1

    def create_change_and_delete(self) -> int:
        port = self._ask("POST", "ports", port={"network_id": self._network})["port"]["id"]
        self._ask("PUT", f"ports/{port}", port={"device_owner": "compute:nova", "device_id": port})
        self._ask("DELETE", f"ports/{port}")
        return 3

    def _ask(self, method: str, path: str, **body: object) -> Any:
        self._connection.request(method, f"/v2.0/{path}", json.dumps(body) if body else None, self._headers)
        content = (reply := self._connection.getresponse()).read()
        if reply.status >= 400:
            raise LabError(f"{method} {path} got {reply.status}: {content.decode()}")
        return content and json.loads(content)


def measure_writers(load: Load, api_only: int = 0, clone: Path | None = None) -> Figures:
    """The clients use the controller, or else its API-only processes. `clone` has another revision's code."""
    with _deployment(load, api_only, clone) as (url, controllers):
        with psycopg.connect(url, autocommit=True) as session:
            round_trip = median(milliseconds(lambda: session.execute("SELECT 1")) for _ in range(50))
        servers = controllers[1:] or controllers
        pids = [pid for each in controllers for pid in each.server.pids()]
        apart, together = [f"project{number}" for number in range(CLIENTS)], ["shared"] * CLIENTS
        _rate(
            servers,
            pids,
            [f"early-{each}" for each in apart],
            _Client.create_change_and_delete,
            _WARM_SECONDS,
        )
        creations, cpu = _rate(servers, pids, apart, _Client.create, load.seconds)
        return {
            "a round trip to the database (ms)": round_trip,
            "create ports (a second)": creations,
            "Baryon's CPU for each (ms)": cpu,
            "the same, all in one project": _rate(servers, pids, together, _Client.create, load.seconds)[0],
            "create, change and delete (writes a second)": _rate(
                servers, pids, apart, _Client.create_change_and_delete, load.seconds
            )[0],
        }


def _rate(
    servers: list[Controller],
    pids: list[int],
    projects: list[str],
    step: Callable[[_Client], int],
    seconds: float,
) -> tuple[float, float]:
    """Writes a second, and milliseconds of CPU for each."""

    def write(client: _Client, until: float) -> int:
        count = 0
        while time.monotonic() < until:
            count += step(client)
        return count

    with ExitStack() as cleanup, ThreadPoolExecutor(CLIENTS) as threads:
        made = threads.map(_Client, cycle(servers), projects)
        clients = [cleanup.enter_context(closing(each)) for each in made]
        began, cpu = time.monotonic(), cpu_seconds(pids)
        writes = sum(threads.map(write, clients, [began + seconds] * CLIENTS))
        return writes / (time.monotonic() - began), (cpu_seconds(pids) - cpu) / writes * 1000


@contextmanager
def _deployment(load: Load, api_only: int, clone: Path | None) -> Iterator[tuple[str, list[Controller]]]:
    """The database's URL through the proxy, and the processes. The first is the controller."""
    services = ["database", *(f"controller{n + 1}/{each}" for n in range(api_only + 1) for each in SERVICES)]
    plan = Plan(
        nodes=0,
        datapath=Datapath.DUMMY,
        ports={service: spare_port() for service in services},
        environment=controller_environment(_SETTINGS) | ({"PYTHONPATH": str(clone)} if clone else {}),
        python=str(clone / ".venv/bin/python") if clone else sys.executable,
    )
    without_engine = replace(plan, environment=plan.environment | {"BARYON_API_ONLY": "true"})
    with ExitStack() as cleanup:
        site = Site(Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="baryon-")), "lab"))
        cleanup.callback(remove, site.folder)
        wires, database = Wires(site, plan), Database(site, plan)
        database.build(wires)
        port = cleanup.enter_context(_delaying_proxy(plan.ports["database"], load.delay_ms / 1000))
        url = sa.make_url(database.url).set(port=port).render_as_string()
        controllers = [Controller(site, without_engine if n else plan, n + 1) for n in range(api_only + 1)]
        for each in controllers:
            each.database_url = url
            each.build(wires)
        yield url, controllers


@contextmanager
def _delaying_proxy(port: int, seconds: float) -> Iterator[int]:
    """On loopback. It holds back what clients send, so each round trip takes that much longer."""

    def pump(source: socket.socket, sink: socket.socket, delay: float) -> None:
        with suppress(OSError):
            while data := source.recv(2**16):
                if delay:
                    time.sleep(delay)
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def join(near: socket.socket) -> None:
        with suppress(OSError), near, socket.create_connection(("127.0.0.1", port)) as far:
            for each in (near, far):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            threading.Thread(target=pump, args=(far, near, 0), daemon=True).start()
            pump(near, far, seconds)

    def accept() -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=join, args=listener.accept()[:1], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield listener.getsockname()[1]
        finally:
            listener.shutdown(socket.SHUT_RDWR)
