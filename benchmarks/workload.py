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
    lab: Lab
    api: Api
    hypervisors: list[Hypervisor]
    networks: list[Resource]
    # Each tenant's security group, by project.
    groups: dict[str, Resource]


def port_fields(cloud: Cloud, network: Resource, hypervisor: Hypervisor) -> Resource:
    return {
        "network_id": network["id"],
        "project_id": network["project_id"],
        "security_groups": [cloud.groups[network["project_id"]]["id"]],
        "device_owner": "compute:nova",
        "binding:host_id": hypervisor.name,
    }


def tcp_rule(group: Resource, port: int) -> Resource:
    return _ingress(group) | {"protocol": "tcp", "port_range_min": port, "port_range_max": port}


def _ingress(group: Resource) -> Resource:
    return {"security_group_id": group["id"], "project_id": group["project_id"], "direction": "ingress"}


@contextmanager
def cloud_of(size: Size, controllers: int = 1) -> Iterator[Cloud]:
    """A fresh lab in which every port is plugged and ACTIVE."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="baryon-"))
        lab = stack.enter_context(
            Lab.up(Path(folder) / "lab", size.nodes, Datapath.DUMMY, controllers=controllers)
        )
        hypervisors = [stack.enter_context(closing(Hypervisor(node))) for node in lab.nodes.values()]
        cloud = Cloud(lab, lab.api, hypervisors, [], {})
        _populate(cloud, size.ports)
        yield cloud


def _add_tenant(cloud: Cloud, project: str, public: Resource) -> Resource:
    """Returns its router."""
    group = cloud.groups[project] = cloud.api.create("security_group", project_id=project)
    rules = [_ingress(group) | {"remote_group_id": group["id"]}, tcp_rule(group, 22)]
    cloud.api.create_many("security_group_rule", rules)
    return cloud.api.create("router", project_id=project, external_gateway_info={"network_id": public["id"]})


def _populate(cloud: Cloud, ports: int) -> None:
    api, turns = cloud.api, cycle(cloud.hypervisors)
    bound: dict[str, list[Resource]] = defaultdict(list)
    flat = {"provider:network_type": "flat", "provider:physical_network": "public"}
    public = api.create("network", **flat, **{"router:external": True})
    api.create("subnet", network_id=public["id"], ip_version=4, cidr="100.64.0.0/16", enable_dhcp=False)
    for number, done in enumerate(range(0, ports, PORTS_A_NETWORK)):
        tenant, index = divmod(number, NETWORKS_A_TENANT)
        project = f"tenant{tenant}"
        if index == 0:
            router = _add_tenant(cloud, project, public)
        network = api.create("network", project_id=project)
        subnet = api.create(
            "subnet", project_id=project, network_id=network["id"], ip_version=4, cidr=f"10.{index}.0.0/16"
        )
        api.act("router", router["id"], "add_router_interface", subnet_id=subnet["id"])
        cloud.networks.append(network)
        wanted = [port_fields(cloud, network, next(turns)) for _ in range(min(PORTS_A_NETWORK, ports - done))]
        for port in api.create_many("port", wanted):
            bound[port["binding:host_id"]].append(port)
    for hypervisor in cloud.hypervisors:
        if bound[hypervisor.name]:
            hypervisor.plug(bound[hypervisor.name])

    def all_active() -> bool:
        api.converge()
        return len(api.list("port", status="ACTIVE", device_owner="compute:nova", fields="id")) == ports

    wait_until(all_active, f"{ports} ports to be ACTIVE")
