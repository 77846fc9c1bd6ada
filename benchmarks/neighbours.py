"""How a quiet project fares alone, and beside one that takes all it can."""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median, quantiles

from benchmarks import greedy
from benchmarks.gateways import outage
from benchmarks.measures import Figures, spread
from benchmarks.packets import add_outside_subnet, packet_lab
from controller.api import tokens
from controller.lab.api import Api, Resource
from controller.lab.errors import LabError
from controller.lab.frames import datagram
from controller.lab.guest import Guest
from controller.lab.lab import Lab
from controller.lab.ping import pings
from controller.lab.plan import METADATA_ADDRESS
from controller.lab.waiting import wait_until
from controller.lab.web import fetch
from controller.store.store import Store

FAILED, WRITE, UNSERVED = (
    "failed requests",
    "write, 99th percentile (ms)",
    "guests without a lease or metadata",
)
UNREACHED, FAILOVER = "outside hosts not reached", "gateway killed, median (ms)"
_LONGEST_WRITE_MS = 2000
_FAILOVER_SLACK_MS = 300
_SCANNERS, _IDLE_CONNECTIONS, _HOSTS_A_ROUND = 6, 500, 10


def misses(alone: Figures, beside: Figures) -> list[str]:
    bounds = {FAILED: 0, UNSERVED: 0, UNREACHED: 0, WRITE: _LONGEST_WRITE_MS}
    bounds[FAILOVER] = round(alone[FAILOVER] + _FAILOVER_SLACK_MS)
    return [f"{name} is over {most}" for name, most in bounds.items() if beside[name] > most]


def measure_neighbours(seconds: float, samples: int) -> dict[str, Figures]:
    with packet_lab() as lab, ExitStack() as cleanup:
        cloud = _Cloud(lab, cleanup)
        alone = cloud.measure(seconds / 4, samples)
        with cloud.under_greed():
            return {"alone": alone, "beside a greedy one": cloud.measure(seconds, samples)}


class _Cloud:
    """It has tokens and the default quotas. The two projects share an external network and a tenants' one."""

    def __init__(self, lab: Lab, cleanup: ExitStack) -> None:
        self._lab, self._numbers, self._hosts = lab, count(), count(100)
        self._controller = lab.controllers["controller1"]
        lab.kill("controller1")
        with closing(Store(self._controller.database_url)) as store:
            roles = {"ops": "admin", "quiet": "member", "greedy": "member"}
            self._tokens = {
                name: tokens.issue(store, name, role, "", None)[1] for name, role in roles.items()
            }
        del lab.plan.environment["BARYON_DEFAULT_QUOTA"]
        lab.plan.environment["BARYON_AUTH"] = "token"
        lab.start("controller1")
        lab.api.http.headers["X-Auth-Token"] = self._tokens["ops"]
        self._quiet, self._greedy = (self._client(name, cleanup) for name in ("quiet", "greedy"))
        self._public = add_outside_subnet(lab)["network_id"]
        self._shared = lab.api.create("network", shared=True)["id"]
        lab.api.create("subnet", network_id=self._shared, ip_version=4, cidr="10.9.0.0/24")
        self._home, self._router = self._routed(self._quiet)
        self._guest = self._plug(self._quiet.create("port", network_id=self._home))

    def measure(self, seconds: float, samples: int) -> Figures:
        lab = self._lab
        with ThreadPoolExecutor() as meanwhile:
            probes = meanwhile.submit(_timed_for, seconds, partial(lab.api.call, "GET", "/healthz"))
            writes = meanwhile.submit(_timed_for, seconds, partial(next, self._writes()))
            boots = [_timed(self._boot) for _ in range(samples)]
            unreached = sum(not self._reaches_a_new_host() for _ in range(_HOSTS_A_ROUND))
        written = [each for each in writes.result() if each is not None]
        served = [each for each in boots if each is not None]
        failovers = [outage(lab, self._router, self._guest, lab.kill, lab.start) for _ in range(samples)]
        return {
            "writes": len(writes.result()),
            FAILED: (writes.result() + probes.result()).count(None),
            "write, median (ms)": median(written),
            WRITE: quantiles(written, n=100, method="inclusive")[-1],
            "/healthz, worst (ms)": max(each or 0 for each in probes.result()),
            UNSERVED: samples - len(served),
            **(spread("creation to lease and metadata", served) if served else {}),
            UNREACHED: unreached,
            **spread("gateway killed", failovers),
        }

    @contextmanager
    def under_greed(self) -> Iterator[None]:
        lab, api, stop = self._lab, self._greedy, threading.Event()
        network, router = self._routed(api)
        [interface] = api.list("port", device_id=router, network_id=network)
        ends = [api.create("port", network_id=network) for _ in range(2)]
        for port in ends:
            self._plug(port)
        open_ports = api.create_many(
            "port", [{"network_id": network, "port_security_enabled": False}] * _SCANNERS
        )
        scanners = {self._plug(port): port["fixed_ips"][0]["ip_address"] for port in open_ports}
        idler = self._plug(api.create("port", network_id=self._shared, device_id="idler"), dhcp=True)
        client = lab.mgmt.processes / "greedy"
        words = (self._controller.url, self._controller.endpoints["grpc"], self._tokens["greedy"])
        command = lab.mgmt.command(
            lab.plan.python, "-m", greedy.__name__, *words, *(each["id"] for each in ends)
        )
        with ThreadPoolExecutor() as guests, ExitStack() as cleanup:
            cleanup.callback(client.kill)
            cleanup.callback(stop.set)
            source = {"PYTHONPATH": str(Path(__file__).parents[1])}
            client.start(command, source, lambda: greedy.READY in client.log.read_text())
            habits = [
                guests.submit(_scan, scanners, interface["mac_address"], stop),
                guests.submit(_idle_at_metadata, idler, stop),
            ]
            yield
            if "Traceback" in (said := client.log.read_text()) or any(each.done() for each in habits):
                stop.set()
                raise LabError(
                    f"The greedy project has stopped: {[each.result() for each in habits]} {said[-999:]}"
                )

    def _client(self, project: str, cleanup: ExitStack) -> Api:
        api = self._lab.api_of("controller1")
        cleanup.enter_context(api.http).headers["X-Auth-Token"] = self._tokens[project]
        return api

    def _routed(self, api: Api) -> tuple[str, str]:
        network = api.create("network")["id"]
        subnet = api.create("subnet", network_id=network, ip_version=4, cidr="10.0.0.0/24", enable_dhcp=False)
        router = api.create("router", external_gateway_info={"network_id": self._public})["id"]
        api.act("router", router, "add_router_interface", subnet_id=subnet["id"])
        return network, router

    def _plug(self, port: Resource, dhcp: bool = False) -> Guest:
        return self._lab.plug(port["id"], "hv3", f"guest{next(self._numbers)}", dhcp)

    def _writes(self) -> Iterator[None]:
        while True:
            port = self._quiet.create("port", network_id=self._home)["id"]
            yield
            self._quiet.update("port", port, name="renamed")
            yield
            self._quiet.delete("port", port)
            yield

    def _boot(self) -> None:
        guest = self._plug(self._quiet.create("port", network_id=self._shared, device_id="quiet"), dhcp=True)
        wait_until(lambda: "quiet" in (fetch(guest, METADATA_ADDRESS) or ""), "metadata", timeout=0.5)

    def _reaches_a_new_host(self) -> bool:
        """The router has to search for it."""
        address = f"203.0.113.{next(self._hosts)}"
        self._lab.outside.netns.ip(f"address add {address}/24 dev eth0")
        return pings(self._guest, address)


def _timed(step: Callable[[], object]) -> float | None:
    """Milliseconds, or None if it fails."""
    began = time.perf_counter()
    with suppress(LabError, StopIteration):
        step()
        return (time.perf_counter() - began) * 1000
    return None


def _timed_for(seconds: float, step: Callable[[], object]) -> list[float | None]:
    deadline, times = time.monotonic() + seconds, []
    while time.monotonic() < deadline:
        times.append(_timed(step))
        time.sleep(0.05)
    return times


def _scan(scanners: dict[Guest, str], router_mac: str, stop: threading.Event) -> None:
    """Each frame has another source MAC, and goes to an outside address that nobody has."""
    with ExitStack() as opened:
        raws = {}
        for guest, address in scanners.items():
            with guest.entered():
                raws[address] = opened.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
        frames = [
            (
                raw,
                datagram(
                    (f"02:00:00:00:{n:02x}:{host:02x}", address), (router_mac, f"203.0.113.{host}"), b""
                ),
            )
            for host in (*range(10, 100), *range(150, 255))
            for n, (address, raw) in enumerate(raws.items())
        ]
        for number in count():
            raw, frame = frames[number % len(frames)]
            raw.sendto(frame, ("eth0", 0))
            if stop.wait(0.003):
                return


def _idle_at_metadata(guest: Guest, stop: threading.Event) -> None:
    while not stop.is_set():
        with ExitStack() as opened, guest.entered():
            for _ in range(_IDLE_CONNECTIONS):
                connection = opened.enter_context(socket.socket())
                connection.setblocking(False)
                connection.connect_ex((METADATA_ADDRESS, 80))
                time.sleep(0.002)
            stop.wait(8)
