"""Baryon's figures for the tenants' workload at one size."""

from benchmarks.debugging import commands
from benchmarks.measures import Figures, at_rest, confirmation_alone, one_more_port, one_more_rule
from benchmarks.starts import cold_start, restart
from benchmarks.workload import Size, add_tenants, empty_cloud


def measure_baryon(size: Size, samples: int, idle: float) -> Figures:
    with empty_cloud(size.nodes) as cloud:
        add_tenants(cloud, size.ports)
        figures = cold_start(cloud)
        figures |= at_rest(cloud.hypervisors, cloud.controller.server.pids(), [], idle)
        figures |= one_more_port(cloud, samples) | one_more_rule(cloud, samples)
        figures |= confirmation_alone(cloud.converge, samples)
        return figures | commands(cloud, samples) | restart(cloud)
