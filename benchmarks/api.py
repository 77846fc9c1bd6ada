"""How fast the REST API writes and reads ports."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from statistics import median

from benchmarks.measures import Figures, milliseconds, percentile
from benchmarks.workload import Cloud, add_group, add_network, empty_cloud
from controller.lab.api import Resource
from controller.lab.errors import LabError
from controller.lab.waiting import PATIENCE

_CLIENTS = 4
_BULK = 100
_BULK_SAMPLES = 5


def measure_api(stored: int, samples: int) -> dict[str, Figures]:
    with empty_cloud(nodes=1) as cloud:
        results = {"a new database": _measure(cloud, samples)}
        have = len(cloud.api.list("port", fields="id"))
        for done in range(have, stored, _BULK):
            cloud.api.create_many("port", [_port_on_a_new_network(cloud)] * min(_BULK, stored - done))
        return results | {f"{max(have, stored)} ports stored": _measure(cloud, samples)}


class _Client:
    """Lighter than httpx, whose own work would be a good part of each figure."""

    def __init__(self, cloud: Cloud) -> None:
        self._connection = HTTPConnection(cloud.controller.endpoints["rest"], timeout=PATIENCE)

    def close(self) -> None:
        self._connection.close()

    def ask(self, method: str, path: str, body: object = None) -> bytes:
        content = json.dumps(body).encode() if body else None
        self._connection.request(method, path, content, {"Content-Type": "application/json"})
        reply = self._connection.getresponse()
        if reply.status >= 400:
            raise LabError(f"{method} {path} got {reply.status}: {reply.read().decode()}")
        return reply.read()


def _measure(cloud: Cloud, samples: int) -> Figures:
    singles = _create(cloud, _port_on_a_new_network(cloud, settle=True), samples)

    ports = [_port_on_a_new_network(cloud, settle=True)] * _CLIENTS
    start = time.perf_counter()
    with ThreadPoolExecutor(_CLIENTS) as clients:
        list(clients.map(lambda port: _create(cloud, port, samples), ports))
    rate = _CLIENTS * samples / (time.perf_counter() - start)

    bulks = [_create_in_bulk(cloud) for _ in range(min(samples, _BULK_SAMPLES))]
    return {
        "create a port, median (ms)": median(singles),
        "create a port, 99th percentile (ms)": percentile(singles, 99),
        f"create ports, {_CLIENTS} clients (a second)": rate,
        f"create {_BULK} ports in one request, median (ms)": median(bulks),
        f"list {_BULK} ports by network, median (ms)": median(_list(cloud, cloud.networks[-1], samples)),
    }


def _port_on_a_new_network(cloud: Cloud, settle: bool = False) -> Resource:
    project = f"tenant{len(cloud.networks)}"
    add_group(cloud, project)
    network = add_network(cloud, project, "10.0.0.0/16")
    if settle:
        cloud.converge()
    groups = [cloud.groups[project]["id"]]
    return {"network_id": network["id"], "project_id": project, "security_groups": groups}


def _create(cloud: Cloud, port: Resource, count: int) -> list[float]:
    with closing(_Client(cloud)) as client:
        return [milliseconds(lambda: client.ask("POST", "/v2.0/ports", {"port": port})) for _ in range(count)]


def _create_in_bulk(cloud: Cloud) -> float:
    ports = [_port_on_a_new_network(cloud, settle=True)] * _BULK
    with closing(_Client(cloud)) as client:
        return milliseconds(lambda: client.ask("POST", "/v2.0/ports", {"ports": ports}))


def _list(cloud: Cloud, network: Resource, count: int) -> list[float]:
    path = f"/v2.0/ports?network_id={network['id']}"
    cloud.converge()
    with closing(_Client(cloud)) as client:
        if (listed := len(json.loads(client.ask("GET", path))["ports"])) != _BULK:
            raise LabError(f"The list has {listed} ports, not {_BULK}.")
        return [milliseconds(lambda: client.ask("GET", path)) for _ in range(count)]
