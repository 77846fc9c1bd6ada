"""The cloud that is measured, built through the public API."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.hypervisor import Hypervisor, plug_where_bound
from benchmarks.ovsdb import LONGEST_WAIT_SECONDS
from benchmarks.stand_in_shim import stand_in_shims
from benchmarks.tenants import PORTS_A_FLOATING_IP, PUBLIC_CIDR, Size, Tenant
from controller.lab.api import Api, Resource
from controller.lab.control_plane import Controller
from controller.lab.errors import LabError
from controller.lab.lab import Lab
from controller.lab.openvswitch import Datapath
from controller.lab.waiting import wait_until

_A_REQUEST = 250


@dataclass(frozen=True)
class Cloud:
    lab: Lab
    api: Api
    hypervisors: list[Hypervisor]
    networks: list[Resource] = field(default_factory=list)
    # Each tenant's security group, by project.
    groups: dict[str, Resource] = field(default_factory=dict)
    # The instances' ports.
    ports: list[Resource] = field(default_factory=list)
    # What ends with the cloud.
    cleanup: ExitStack = field(default_factory=ExitStack)

    @property
    def controller(self) -> Controller:
        return self.lab.controllers["controller1"]

    @property
    def pids(self) -> list[int]:
        return [pid for each in self.lab.controllers.values() if (pid := each.server.server_pid())]

    def converge(self, all_nodes: bool = True) -> None:
        """As `Api.converge`, with the patience that a large cloud needs."""
        query = {"all": all_nodes, "timeout": LONGEST_WAIT_SECONDS}
        reply = self.api.http.get("/baryon/v1/converged", params=query, timeout=None)
        if reply.is_error:
            raise LabError(f"The switches did not confirm: {reply.text}")

    def require_active_ports(self) -> None:
        active = self.api.list("port", status="ACTIVE", device_owner="compute:nova", fields="id")
        if missing := {port["id"] for port in self.ports} - {port["id"] for port in active}:
            raise LabError(f"The switches have confirmed, but {len(missing)} ports are not ACTIVE.")


def port_fields(cloud: Cloud, network: Resource, host: str) -> Resource:
    return {
        "network_id": network["id"],
        "project_id": network["project_id"],
        "security_groups": [cloud.groups[network["project_id"]]["id"]],
        "device_owner": "compute:nova",
        "binding:host_id": host,
    }


def tcp_rule(group: Resource, port: int) -> Resource:
    return _ingress(group) | {"protocol": "tcp", "port_range_min": port, "port_range_max": port}


def _ingress(group: Resource) -> Resource:
    return {"security_group_id": group["id"], "project_id": group["project_id"], "direction": "ingress"}


@contextmanager
def empty_cloud(nodes: int, controllers: int = 1, clone: Path | None = None) -> Iterator[Cloud]:
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="baryon-"))
        lab = stack.enter_context(
            Lab.up(Path(folder) / "lab", nodes, Datapath.DUMMY, controllers=controllers, clone=clone)
        )
        hypervisors = [stack.enter_context(closing(Hypervisor(node))) for node in lab.nodes.values()]
        yield Cloud(lab, lab.api, hypervisors, cleanup=stack)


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
    """Their ports are bound, and not plugged."""
    hosts = [each.name for each in cloud.hypervisors]
    store_tenants(cloud, hosts, list(Size(len(hosts), ports).tenants()))
    serve_dhcp(cloud, [node.name for node in cloud.lab.nodes.values() if node.gateway])


def store_tenants(cloud: Cloud, hosts: Sequence[str], tenants: Sequence[Tenant]) -> None:
    public = add_public_network(cloud)
    for tenant in tenants:
        add_group(cloud, tenant.name)
    routers = {tenant.name: add_router(cloud, tenant.name, public) for tenant in tenants}
    layout = [(tenant.name, *each) for tenant in tenants for each in tenant.networks.items()]
    cloud.networks.extend(networks := create_all(cloud, "network", [{"project_id": e[0]} for e in layout]))
    subnets, wanted = [], []
    for network, (project, cidr, places) in zip(networks, layout, strict=True):
        subnets.append({"project_id": project, "network_id": network["id"], "ip_version": 4, "cidr": cidr})
        wanted += [port_fields(cloud, network, hosts[place]) for place in places]
    for each in create_all(cloud, "subnet", subnets):
        cloud.api.act(
            "router", routers[each["project_id"]]["id"], "add_router_interface", subnet_id=each["id"]
        )
    cloud.ports.extend(made := create_all(cloud, "port", wanted))
    floating = [
        {"project_id": port["project_id"], "floating_network_id": public["id"], "port_id": port["id"]}
        for port in made[::PORTS_A_FLOATING_IP]
    ]
    create_all(cloud, "floatingip", floating)


def serve_dhcp(cloud: Cloud, hosts: Sequence[str]) -> None:
    """Give these nodes shims, and wait until every network has its servers."""
    controllers = [each.endpoints["grpc"] for each in cloud.lab.controllers.values()]
    cloud.cleanup.enter_context(stand_in_shims(hosts, controllers))
    wait_until(lambda: len(cloud.api.list("agent", binary="baryon-shim")) == len(hosts), "the shims")
    cloud.converge()
    servers = cloud.api.list("port", device_owner="network:dhcp", status="ACTIVE", fields="network_id")
    if unserved := {each["id"] for each in cloud.networks} - {each["network_id"] for each in servers}:
        raise LabError(f"The switches have confirmed, but {len(unserved)} networks have no DHCP server.")


def create_all(cloud: Cloud, kind: str, wanted: list[Resource]) -> list[Resource]:
    parts = (wanted[first : first + _A_REQUEST] for first in range(0, len(wanted), _A_REQUEST))
    return [each for part in parts for each in cloud.api.create_many(kind, part)]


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
    wanted = [port_fields(cloud, network, nodes[turn % len(nodes)].name) for turn in turns]
    cloud.ports.extend(create_all(cloud, "port", wanted))
