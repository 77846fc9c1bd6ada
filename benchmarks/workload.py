"""The cloud that is measured, built through the public API."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.hypervisor import Hypervisor, plug_where_bound
from benchmarks.ovsdb import LONGEST_WAIT_SECONDS
from controller.lab.api import Api, Resource
from controller.lab.control_plane import Controller
from controller.lab.errors import LabError
from controller.lab.lab import Lab
from controller.lab.openvswitch import Datapath

PORTS_A_NETWORK = 25
NETWORKS_A_TENANT = 2
PUBLIC_CIDR = "100.64.0.0/16"
_PORTS_A_REQUEST = 250


@dataclass(frozen=True)
class Size:
    nodes: int
    ports: int

    def __str__(self) -> str:
        return f"{self.nodes} nodes, {self.ports} ports"

    def networks(self) -> Iterator[tuple[int, str, int]]:
        """For each network: its tenant's number, its subnet, and how many ports it has."""
        for number, done in enumerate(range(0, self.ports, PORTS_A_NETWORK)):
            tenant, index = divmod(number, NETWORKS_A_TENANT)
            yield tenant, f"10.{index}.0.0/16", min(PORTS_A_NETWORK, self.ports - done)


SIZES = {"S": Size(10, 500), "M": Size(25, 2500), "L": Size(200, 20000)}


@dataclass(frozen=True)
class Cloud:
    lab: Lab
    api: Api
    hypervisors: list[Hypervisor]
    networks: list[Resource] = field(default_factory=list)
    # Each tenant's security group, by project.
    groups: dict[str, Resource] = field(default_factory=dict)
    # Those that `add_ports` made.
    ports: list[Resource] = field(default_factory=list)

    @property
    def controller(self) -> Controller:
        return self.lab.controllers["controller1"]

    def converge(self) -> None:
        """As `Api.converge`, with the patience that a large cloud needs."""
        query = {"all": True, "timeout": LONGEST_WAIT_SECONDS}
        reply = self.api.http.get("/baryon/v1/converged", params=query, timeout=None)
        if reply.is_error:
            raise LabError(f"The switches did not confirm: {reply.text}")

    def require_active_ports(self) -> None:
        active = self.api.list("port", status="ACTIVE", device_owner="compute:nova", fields="id")
        if missing := {port["id"] for port in self.ports} - {port["id"] for port in active}:
            raise LabError(f"The switches have confirmed, but {len(missing)} ports are not ACTIVE.")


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
def empty_cloud(nodes: int, controllers: int = 1) -> Iterator[Cloud]:
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="baryon-"))
        lab = stack.enter_context(
            Lab.up(Path(folder) / "lab", nodes, Datapath.DUMMY, controllers=controllers)
        )
        yield Cloud(lab, lab.api, [stack.enter_context(closing(Hypervisor(n))) for n in lab.nodes.values()])


@contextmanager
def cloud_of(size: Size, controllers: int = 1) -> Iterator[Cloud]:
    """A fresh lab in which every port is plugged and ACTIVE."""
    with empty_cloud(size.nodes, controllers) as cloud:
        add_tenants(cloud, size.ports)
        plug_where_bound(cloud.ports, cloud.hypervisors)
        cloud.converge()
        cloud.require_active_ports()
        yield cloud


def add_tenants(cloud: Cloud, ports: int) -> None:
    public = add_public_network(cloud)
    for tenant, cidr, count in Size(len(cloud.hypervisors), ports).networks():
        project = f"tenant{tenant}"
        if project not in cloud.groups:
            add_group(cloud, project)
            router = add_router(cloud, project, public)
        add_ports(cloud, add_network(cloud, project, cidr, router), count)


def add_public_network(cloud: Cloud) -> Resource:
    flat = {"provider:network_type": "flat", "provider:physical_network": "public"}
    public = cloud.api.create("network", **flat, **{"router:external": True})
    cloud.api.create("subnet", network_id=public["id"], ip_version=4, cidr=PUBLIC_CIDR, enable_dhcp=False)
    return public


def add_group(cloud: Cloud, project: str, admits_itself: bool = True) -> None:
    group = cloud.groups[project] = cloud.api.create("security_group", project_id=project)
    own = [_ingress(group) | {"remote_group_id": group["id"]}] if admits_itself else []
    cloud.api.create_many("security_group_rule", [*own, tcp_rule(group, 22)])


def add_router(cloud: Cloud, project: str, public: Resource) -> Resource:
    return cloud.api.create("router", project_id=project, external_gateway_info={"network_id": public["id"]})


def add_network(cloud: Cloud, project: str, cidr: str, router: Resource | None = None) -> Resource:
    network = cloud.api.create("network", project_id=project)
    # A sandbox has no shims, so nothing would serve DHCP.
    subnet = cloud.api.create(
        "subnet", project_id=project, network_id=network["id"], ip_version=4, cidr=cidr, enable_dhcp=False
    )
    if router:
        cloud.api.act("router", router["id"], "add_router_interface", subnet_id=subnet["id"])
    cloud.networks.append(network)
    return network


def add_ports(cloud: Cloud, network: Resource, count: int) -> None:
    """Each is bound to the next node, and not plugged."""
    turns, nodes = range(len(cloud.ports), len(cloud.ports) + count), cloud.hypervisors
    wanted = [port_fields(cloud, network, nodes[turn % len(nodes)]) for turn in turns]
    for first in range(0, count, _PORTS_A_REQUEST):
        cloud.ports.extend(cloud.api.create_many("port", wanted[first : first + _PORTS_A_REQUEST]))
