"""Baryon's figures for the tenants' workload at one size."""

from pathlib import Path

from benchmarks.debugging import commands
from benchmarks.measures import Figures, at_rest, confirmation_alone, one_more_port, one_more_rule, over_runs
from benchmarks.starts import cold_starts, restart
from benchmarks.tenants import Size
from benchmarks.workload import add_tenants, empty_cloud


def measure_baryon(size: Size, samples: int, idle: float, runs: int, clone: Path | None = None) -> Figures:
    with empty_cloud(size.nodes, clone=clone) as cloud:
        add_tenants(cloud, size.ports)
        figures = cold_starts(cloud, runs)
        figures |= at_rest(cloud.hypervisors, cloud.controller.server.pids(), [], idle)
        figures |= one_more_port(cloud, samples) | one_more_rule(cloud, samples)
        figures |= confirmation_alone(cloud.converge, samples)
        return figures | commands(cloud, samples) | over_runs([restart(cloud) for _ in range(runs)])
