"""The cloud that is measured, built through the public API."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

from benchmarks.hypervisor import Hypervisor
from controller.lab.api import Api, Resource
from controller.lab.lab import Lab
from controller.lab.openvswitch import Datapath
from controller.lab.waiting import wait_until

PORTS_A_NETWORK = 25
NETWORKS_A_TENANT = 2


@dataclass(frozen=True)
class Size:
    nodes: int
    ports: int


@dataclass(frozen=True)
class Cloud:
    api: Api
    hypervisors: list[Hypervisor]
    networks: list[Resource]


def port_fields(network: Resource, hypervisor: Hypervisor) -> Resource:
    return {
        "network_id": network["id"],
        "project_id": network["project_id"],
        "device_owner": "compute:nova",
        "binding:host_id": hypervisor.name,
    }


@contextmanager
def cloud_of(size: Size) -> Iterator[Cloud]:
    """A fresh lab in which every port is plugged and ACTIVE."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="baryon-"))
        lab = stack.enter_context(Lab.up(Path(folder) / "lab", size.nodes, Datapath.DUMMY))
        hypervisors = [stack.enter_context(closing(Hypervisor(node))) for node in lab.nodes.values()]
        cloud = Cloud(lab.api, hypervisors, [])
        _populate(cloud, size.ports)
        yield cloud


def _populate(cloud: Cloud, ports: int) -> None:
    api, turns = cloud.api, cycle(cloud.hypervisors)
    bound: dict[str, list[Resource]] = defaultdict(list)
    for number, done in enumerate(range(0, ports, PORTS_A_NETWORK)):
        tenant, index = divmod(number, NETWORKS_A_TENANT)
        project = f"tenant{tenant}"
        network = api.create("network", project_id=project)
        api.create(
            "subnet", project_id=project, network_id=network["id"], ip_version=4, cidr=f"10.{index}.0.0/16"
        )
        cloud.networks.append(network)
        wanted = [port_fields(network, next(turns)) for _ in range(min(PORTS_A_NETWORK, ports - done))]
        for port in api.create_many("port", wanted):
            bound[port["binding:host_id"]].append(port)
    for hypervisor in cloud.hypervisors:
        if bound[hypervisor.name]:
            hypervisor.plug(bound[hypervisor.name])

    def all_active() -> bool:
        api.converge()
        return len(api.list("port", status="ACTIVE", fields="id")) == ports

    wait_until(all_active, f"{ports} ports to be ACTIVE")
