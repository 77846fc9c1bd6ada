"""The figures of a cloud whose switches are nearly all simulated. Its latencies are no real host's."""

import signal
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from threading import Event

from benchmarks.measures import COLD, COLD_CPU, FLOWS, IDLE_CPU, MEMORY, ONE_MORE_PORT, Figures, over_samples
from benchmarks.page import measure_page
from benchmarks.simulated_cloud import SimulatedCloud, stored_cloud
from benchmarks.simulator.fleet import Counts, Fleet
from benchmarks.simulator.twin import require_equal
from benchmarks.starts import read_figures, read_until, start_controller
from benchmarks.tenants import Size
from benchmarks.usage import cpu_seconds, idle_percent, megabytes
from benchmarks.workload import add_group, add_network, add_router, create_all, port_fields
from controller.cli.output import warn
from controller.lab.api import Resource
from controller.lab.errors import LabError
from controller.lab.frames import datagram
from controller.lab.guest import Guest
from controller.lab.openvswitch import OpenVSwitch
from controller.lab.waiting import wait_until

_TENANT_PORTS = 50
_PAYLOAD = b"between real switches"
_LONGEST_STEP_SECONDS = 900
_GLANCE_SECONDS = 0.1


def measure_simulated(size: Size, samples: int, idle: float, cache: Path | None) -> Iterator[Figures]:
    """Yields each step's figures as it ends."""
    with stored_cloud(size, cache) as cloud:
        run = _Run(cloud)
        steps: dict[str, Callable[[], Figures]] = {
            "the cold start": run.cold_start,
            "the idle controller": lambda: run.at_rest(idle),
            "one more port": lambda: run.one_more_port(samples),
            "packets between the real switches": run.packets,
            "the web page": partial(measure_page, cloud.cloud),
            "the standby": run.take_over,
            "one network on every node": run.everywhere,
            "the twin": run.twin,
        }
        for name, step in steps.items():
            warn(f"Measuring {name}...")
            yield step()


class _Run:
    def __init__(self, simulated: SimulatedCloud) -> None:
        self._simulated, self._simulator, self._roles = simulated, simulated.simulator, simulated.roles
        self._cloud, self._lab, self._api = simulated.cloud, simulated.cloud.lab, simulated.cloud.api
        self._leader = self._cloud.controller
        sizes = Counter(port["project_id"] for port in self._cloud.ports)
        usual = {project for project, ports in sizes.items() if ports == _TENANT_PORTS}
        self._networks = [each for each in self._cloud.networks[::2] if each["project_id"] in usual]
        self._added = 0

    def cold_start(self) -> Figures:
        roles, confirmed = self._roles, Event()
        self._simulator.call(Fleet.keep_history, roles.twin)
        self._simulated.plug(self._cloud.ports)
        self._simulator.call(Fleet.make_faults, roles.slow, roles.frozen, roles.flapping)
        before, start = cpu_seconds([self._simulator.pid]), time.perf_counter()
        start_controller(self._cloud)
        with ThreadPoolExecutor(1) as reader:
            reading = reader.submit(read_until, self._cloud, confirmed)
            try:
                self._await_switches(self._leader.name, as_master=True)
                self._await_ports(device_owner="compute:nova")
                took, cpu = time.perf_counter() - start, self._cpu()
            finally:
                confirmed.set()
        counts = self._counts().values()
        return {
            COLD: took,
            COLD_CPU: cpu,
            "the simulator's CPU for that (s)": cpu_seconds([self._simulator.pid]) - before,
            **read_figures(reading.result()),
            FLOWS: median(each.flows for each in counts),
            "flows sent, all nodes": sum(each.flow_mods for each in counts),
        }

    def at_rest(self, seconds: float) -> Figures:
        pids = self._leader.server.pids()
        return {IDLE_CPU: idle_percent(pids, seconds), MEMORY: megabytes(pids)}

    def one_more_port(self, samples: int) -> Figures:
        """Each is for a tenant of 50 ports, on a node that must be given that tenant's flows."""
        times, costs = [], []
        for _ in range(samples):
            before, start = self._cpu(), time.perf_counter()
            wait_until(partial(self._is_live, self._add_port()), "the port to be ACTIVE")
            times.append((time.perf_counter() - start) * 1000)
            costs.append((self._cpu() - before) * 1000)
        return over_samples(ONE_MORE_PORT, times) | over_samples("the controller's CPU for it (ms)", costs)

    def packets(self) -> Figures:
        """Switched and routed between real nodes, and kept from a port whose group admits nothing."""
        cloud, api = self._cloud, self._api
        add_group(cloud, project := "packets")
        router = add_router(cloud, project, api.list("network", **{"router:external": True})[0])
        near, far = (add_network(cloud, project, f"172.16.{number}.0/24", router) for number in (1, 2))
        closed = {"security_groups": [api.create("security_group", project_id=project)["id"]]}
        usual: Resource = {}
        places = (near, "hv2", usual), (near, "hv3", closed), (near, "hv4", usual), (far, "hv5", usual)
        ports = [api.create("port", **port_fields(cloud, on, host) | more) for on, host, more in places]
        sender, denied, *allowed = (
            self._lab.plug(port["id"], port["binding:host_id"], f"instance{number}")
            for number, port in enumerate(ports)
        )
        self._converge()
        [gateway] = api.list("port", device_id=router["id"], network_id=near["id"])
        ends = [(port["mac_address"], port["fixed_ips"][0]["ip_address"]) for port in ports]
        for end in (ends[1], ends[2], (gateway["mac_address"], ends[3][1])):
            sender.inject(datagram(ends[0], end, _PAYLOAD))

        def has_it(guest: Guest) -> bool:
            return any(_PAYLOAD in frame for frame in guest.delivered())

        wait_until(lambda: all(map(has_it, allowed)), "packets between the real switches")
        if has_it(denied):
            raise LabError("A packet has passed a security group that does not admit it.")
        return {}

    def take_over(self) -> Figures:
        standby, dumps = self._lab.controllers["controller2"], self._total(lambda each: each.dumps)
        standby.start()
        self._await_switches(standby.name, as_master=False)
        self._api = self._lab.api_of(standby.name)
        self._cloud.cleanup.enter_context(self._api.http)
        self._wait(self._is_in_step, "the standby to be warm")
        figures = {
            "the standby's CPU until it is warm (s)": cpu_seconds(standby.server.pids()),
            "switches that it dumped": self._total(lambda each: each.dumps) - dumps,
        }
        before, cpu, start = self._counts(), cpu_seconds(standby.server.pids()), time.perf_counter()
        self._leader.server.signal_server(signal.SIGKILL)
        self._leader, port = standby, self._add_port()
        wait_until(lambda: self._api.get("port", port["id"])["status"] == "ACTIVE", "the new port")
        figures["takeover: until a new port is live (s)"] = time.perf_counter() - start
        self._converge()
        figures["takeover: until every switch has confirmed (s)"] = time.perf_counter() - start
        figures["takeover: the standby's CPU (s)"] = self._cpu() - cpu
        self._await_switches(standby.name, as_master=True)
        tenant = self._api.list("port", project_id=port["project_id"], fields="binding:host_id")
        concerned = {*self._roles.gateways, *(each["binding:host_id"] for each in tenant)}
        others = [(before[name], each) for name, each in self._counts().items() if name not in concerned]
        return figures | {
            "takeover: flows rewritten": sum(new.flow_mods - old.flow_mods for old, new in others)
        }

    def everywhere(self) -> Figures:
        """Then the last node joins it."""
        cloud = replace(self._cloud, api=self._api)
        add_group(cloud, project := "everywhere", admits_itself=False)
        network, last = add_network(cloud, project, "172.17.0.0/16"), self._roles.ordinary[-1]
        hosts = [name for name in (*self._lab.nodes, *self._roles.names) if name != last]
        figures = {}
        for title, names in (("one network on every node", hosts), ("a node joins it", [last])):
            sent, cpu, start = self._total(lambda each: each.flow_mods), self._cpu(), time.perf_counter()
            self._simulated.plug(create_all(cloud, "port", [port_fields(cloud, network, n) for n in names]))
            self._await_ports(network_id=network["id"])
            figures[f"{title} (s)"] = time.perf_counter() - start
            figures[f"{title}: the controller's CPU (s)"] = self._cpu() - cpu
            figures[f"{title}: flows sent"] = self._total(lambda each: each.flow_mods) - sent
        return figures

    def twin(self) -> Figures:
        with tempfile.TemporaryDirectory(prefix="baryon-") as folder, OpenVSwitch(Path(folder)) as twin:
            return {"flows equal on the real twin": require_equal(self._simulator, self._roles.twin, twin)}

    def _add_port(self) -> Resource:
        self._added += 1
        network = self._networks[self._added % len(self._networks)]
        host = self._roles.ordinary[self._added % len(self._roles.ordinary)]
        self._simulated.plug([port := self._api.create("port", **port_fields(self._cloud, network, host))])
        return port

    def _is_live(self, port: Resource) -> bool:
        self._converge()
        return bool(self._api.get("port", port["id"])["status"] == "ACTIVE")

    def _cpu(self) -> float:
        return cpu_seconds([self._leader.server.server_pid() or 0])

    def _counts(self) -> dict[str, Counts]:
        return self._simulator.call(Fleet.counts)

    def _total(self, count: Callable[[Counts], int]) -> int:
        return sum(map(count, self._counts().values()))

    def _converge(self) -> None:
        replace(self._cloud, api=self._api).converge(all_nodes=False)

    def _await_switches(self, controller: str, as_master: bool) -> None:
        target = f"tcp:{self._lab.controllers[controller].endpoints['openflow']}"
        self._wait(
            lambda: self._roles.faulty.issuperset(self._simulator.call(Fleet.unserved, target, as_master)),
            f"the switches to connect to {controller}",
        )

    def _await_ports(self, **filters: str) -> None:
        """Until the switches have confirmed, and these are ACTIVE but on faulty nodes."""

        def are_active() -> bool:
            self._converge()
            waiting = self._api.list(
                "port", status=["DOWN", "BUILD", "ERROR"], fields="binding:host_id", **filters
            )
            return self._roles.faulty.issuperset(port["binding:host_id"] for port in waiting)

        wait_until(are_active, "the ports to be ACTIVE", _LONGEST_STEP_SECONDS)

    def _is_in_step(self) -> bool:
        time.sleep(1)  # an answer about every node is dear
        nodes = self._api.call("GET", "/baryon/v1/status")["nodes"]
        behind = [node["name"] for node in nodes if node["lagging"] or not node["connected"]]
        return bool(nodes) and self._roles.faulty.issuperset(behind)

    def _wait(self, condition: Callable[[], bool], what: str) -> None:
        def slowly() -> bool:
            time.sleep(_GLANCE_SECONDS)
            return condition()

        wait_until(slowly, what, _LONGEST_STEP_SECONDS)
