"""Clouds that are large in one direction, to show whether cost grows faster than size."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from benchmarks.hypervisor import plug_where_bound
from benchmarks.measures import COLD, COLD_CPU, MEMORY, ONE_MORE_PORT, Figures, milliseconds, one_more_port
from benchmarks.starts import cold_starts, require_flows, start_controller
from benchmarks.tenants import subnet
from benchmarks.trunks import measure_trunk
from benchmarks.usage import cpu_seconds, heap_megabytes, megabytes
from benchmarks.workload import (
    Cloud,
    add_group,
    add_network,
    add_ports,
    add_public_network,
    add_router,
    add_tenants,
    empty_cloud,
)

_PROJECT = "tenant"
_SAMPLES = 10
_PORTS_A_NODE = 100
_PORTS_A_NETWORK = 25
_FLOWS_SENT = "flows sent, all nodes"
_MORE_MEMORY = "heap beyond an empty cloud's (MB)"


class ShapeName(StrEnum):
    NETWORK = "network"
    GROUP = "group"
    ROUTER = "router"
    EXTERNAL = "external"
    RECONNECT = "reconnect"
    TRUNK = "trunk"


@dataclass(frozen=True)
class Shape:
    title: str
    full_size: int
    # Takes the size and the number of nodes.
    measure: Callable[[int, int], Figures]


def _one_network(cloud: Cloud, ports: int) -> None:
    add_group(cloud, _PROJECT, admits_itself=False)
    add_ports(cloud, add_network(cloud, _PROJECT, "10.0.0.0/16"), ports)


def _one_group(cloud: Cloud, members: int) -> None:
    add_group(cloud, _PROJECT)
    for number, done in enumerate(range(0, members, _PORTS_A_NETWORK)):
        add_ports(cloud, add_network(cloud, _PROJECT, subnet(number)), min(_PORTS_A_NETWORK, members - done))


def _one_router(cloud: Cloud, subnets: int) -> None:
    add_group(cloud, _PROJECT, admits_itself=False)
    router = add_router(cloud, _PROJECT, add_public_network(cloud))
    for number in range(subnets):
        add_ports(cloud, add_network(cloud, _PROJECT, subnet(number), router), 1)


def _one_external_network(cloud: Cloud, routers: int) -> None:
    add_group(cloud, _PROJECT, admits_itself=False)
    public = add_public_network(cloud)
    for number in range(routers):
        add_ports(cloud, add_network(cloud, _PROJECT, subnet(number), add_router(cloud, _PROJECT, public)), 1)


def _from_cold(store: Callable[[Cloud, int], None]) -> Callable[[int, int], Figures]:
    def measure(size: int, nodes: int) -> Figures:
        with empty_cloud(nodes) as cloud:
            server = cloud.controller.server
            server.kill()
            start_controller(cloud)
            cloud.converge()
            empty_cpu, empty_memory = cpu_seconds(server.pids()), heap_megabytes(server.pids())
            storing = milliseconds(lambda: store(cloud, size)) / 1000
            cold, memory = cold_starts(cloud, 1), megabytes(server.pids())
            return {
                "store it through the API (s)": storing,
                COLD: cold[COLD],
                COLD_CPU: cold[COLD_CPU],
                "beyond an empty cloud's (s)": cold[COLD_CPU] - empty_cpu,
                MEMORY: memory,
                _MORE_MEMORY: heap_megabytes(server.pids()) - empty_memory,
                _FLOWS_SENT: require_flows(cloud),
                ONE_MORE_PORT: one_more_port(cloud, _SAMPLES)[ONE_MORE_PORT],
            }

    return measure


def _reconnect(nodes: int, _: int) -> Figures:
    with empty_cloud(nodes) as cloud:
        server = cloud.controller.server
        pids = server.pids()
        empty_memory = heap_megabytes(pids)
        add_tenants(cloud, nodes * _PORTS_A_NODE)
        plug_where_bound(cloud.ports, cloud.hypervisors)
        cloud.converge()
        # Frozen, so that it finds them all at one instant.
        server.freeze()
        for hypervisor in cloud.hypervisors:
            hypervisor.delete_flows()
            hypervisor.drop_controller()
        cpu_before, start = cpu_seconds(pids), time.perf_counter()
        server.thaw()
        cloud.converge()
        took, cpu, memory = time.perf_counter() - start, cpu_seconds(pids) - cpu_before, megabytes(pids)
        return {
            "until every node has confirmed (s)": took,
            COLD_CPU: cpu,
            MEMORY: memory,
            _MORE_MEMORY: heap_megabytes(server.pids()) - empty_memory,
            _FLOWS_SENT: require_flows(cloud),
        }


SHAPES = {
    ShapeName.NETWORK: Shape("ports on one network", 5000, _from_cold(_one_network)),
    ShapeName.GROUP: Shape("members of a group that admits itself", 5000, _from_cold(_one_group)),
    ShapeName.ROUTER: Shape("subnets on one router", 200, _from_cold(_one_router)),
    ShapeName.EXTERNAL: Shape("routers on one external network", 1000, _from_cold(_one_external_network)),
    ShapeName.RECONNECT: Shape("nodes that reconnect at once", 50, _reconnect),
    ShapeName.TRUNK: Shape("subports on one trunk", 1000, measure_trunk),
}
