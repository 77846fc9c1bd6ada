"""A cloud of five real switches and many simulated ones, with a pair of controllers on PostgreSQL."""

import json
import signal
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from uuid import uuid4

from benchmarks.hypervisor import Hypervisor, plug_where_bound
from benchmarks.multiplying import multiply_node, multiply_tenants
from benchmarks.simulator.fleet import Fleet, Model, Simulator
from benchmarks.simulator.twin import model_of
from benchmarks.stand_in_shim import stand_in_shims
from benchmarks.tenants import TENANT_SIZES, Size
from benchmarks.workload import Cloud, create_all, serve_dhcp, store_tenants
from controller.cli.output import warn
from controller.lab.api import Resource
from controller.lab.control_plane import controller_environment
from controller.lab.errors import LabError
from controller.lab.lab import Lab, remove
from controller.lab.loopback import spare_port
from controller.lab.openvswitch import Datapath, OpenVSwitch
from controller.lab.plan import Plan, Site
from controller.lab.processes import Processes, run
from controller.lab.waiting import wait_until
from controller.plugin import load_plugins
from controller.store.store import Store

REAL_NODES = 5
_FEWEST_NODES = 10
_PORT_FIELDS = ("id", "mac_address", "project_id", "network_id", "binding:host_id")


class Roles:
    """Which simulated nodes are what. There is at least one of each."""

    def __init__(self, nodes: int) -> None:
        self.names = names = [f"sim{number + 1}" for number in range(nodes)]
        self.gateways, self.slow, self.twin = names[::100], names[1::100], names[2]
        self.frozen, self.flapping = names[3::1000], names[4::1000]
        self.faulty = {*self.frozen, *self.flapping}
        self.shims = ["hv1", *self.gateways]
        special = {*self.gateways, *self.slow, *self.faulty}
        self.ordinary = [name for name in names if name not in special]


@dataclass(frozen=True)
class SimulatedCloud:
    cloud: Cloud
    simulator: Simulator
    roles: Roles

    def plug(self, ports: list[Resource]) -> None:
        plug_where_bound(ports, self.cloud.hypervisors)
        bound = defaultdict(list)
        for port in ports:
            if port["binding:host_id"] not in self.cloud.lab.nodes:
                bound[port["binding:host_id"]].append(port)
        self.simulator.call(Fleet.plug, bound)


@contextmanager
def stored_cloud(size: Size, cache: Path | None) -> Iterator[SimulatedCloud]:
    """Its ports are stored and not plugged. No switch has a flow, and no controller is running."""
    if size.nodes < _FEWEST_NODES or size.ports % sum(TENANT_SIZES):
        raise LabError(
            f"Simulate {_FEWEST_NODES} nodes or more, and a multiple of {sum(TENANT_SIZES)} ports."
        )
    with ExitStack() as stack:
        folder = (cache or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="baryon-")))).resolve()
        folder /= f"{size.nodes}-{size.ports}"
        site, stored, roles = Site(folder / "lab"), folder / "stored", Roles(size.nodes)
        remove(site.folder)
        stack.callback(remove, site.folder)
        if not stored.exists():
            warn(f"Storing {size}...")
            _store(size, roles, site)
            site.folder.rename(stored)
        run("cp", "--archive", "--no-target-directory", str(stored), str(site.folder))
        _run_this_code(site)
        notes, lab = json.loads((site.state / "notes.json").read_text()), Lab(site.folder)
        simulator = stack.enter_context(closing(Simulator(Model(**notes["model"]), notes["port"])))
        simulator.call(Fleet.restore, site.state / "switches")
        OpenVSwitch(lab.wires.folder / "ovs").start()
        for unit in ("database", *lab.nodes):
            lab.start(unit)
        hypervisors = [stack.enter_context(closing(Hypervisor(node))) for node in lab.nodes.values()]
        addresses = [each.endpoints["grpc"] for each in lab.controllers.values()]
        stack.enter_context(stand_in_shims(roles.shims, addresses))
        yield SimulatedCloud(
            Cloud(lab, lab.api, hypervisors, **notes["cloud"], cleanup=stack), simulator, roles
        )


def _run_this_code(site: Site) -> None:
    """Another clone may have filled the cache."""
    plan = Plan.load(site.plan)
    environment = plan.environment | {"PYTHONPATH": controller_environment({})["PYTHONPATH"]}
    replace(plan, environment=environment, python=sys.executable).save(site.plan)


def _store(size: Size, roles: Roles, site: Site) -> None:
    """Leaves the lab's folder with nothing running."""
    lab = Lab.up(site.folder, REAL_NODES, Datapath.DUMMY, controllers=2)
    hosts = [*lab.nodes, *roles.names]
    tenants = list(Size(len(hosts), size.ports).tenants())
    lab.kill("controller2")  # it would only double the work
    model, port = model_of(lab.nodes["hv1"].ovs), spare_port()
    with closing(Simulator(model, port)) as simulator, ExitStack() as stack:
        cloud = Cloud(lab, lab.api, [], cleanup=stack)
        wait_until(lambda: lab.role_of("controller1") == "leader", "a leader")
        lab.api.update("node", lab.api.list("node", name="hv2")[0]["id"], gateway=False)
        nodes = [
            simulator.call(Fleet.add, name, name != roles.twin) for name in (*roles.gateways, roles.twin)
        ]
        *_, original = create_all(cloud, "node", nodes)
        cloud.converge()
        store_tenants(cloud, hosts, tenants[: len(TENANT_SIZES)])
        serve_dhcp(cloud, roles.shims)
        lab.kill("controller1")
        others = {str(uuid4()): name for name in roles.names if name not in (*roles.gateways, roles.twin)}
        copies = {id_: simulator.call(Fleet.copy, original, name, id_) for id_, name in others.items()}
        simulator.call(Fleet.save, site.state / "switches")
    cloud.ports[:] = [{name: each[name] for name in _PORT_FIELDS} for each in cloud.ports]
    load_plugins(())
    with closing(Store(cloud.controller.database_url)) as store:
        multiply_node(store, original["id"], copies)
        multiply_tenants(store, cloud, tenants, hosts, roles.shims)
    resources = {"networks": cloud.networks, "groups": cloud.groups, "ports": cloud.ports}
    (site.state / "notes.json").write_text(
        json.dumps({"model": vars(model), "port": port, "cloud": resources})
    )
    database = lab.units["database"].processes
    database.signal_server(signal.SIGINT)
    wait_until(lambda: not database.pids(), "the database to stop")
    Processes(site.state).kill()
