"""./run bench"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.debugging import commands
from benchmarks.measures import Figures, at_rest, one_more_port, one_more_rule
from benchmarks.report import print_results, write_results
from benchmarks.starts import cold_start, restart
from benchmarks.workload import SIZES, Size, add_tenants, empty_cloud
from controller.cli.output import Exit, fail, warn
from controller.lab.errors import LabError


class SizeName(StrEnum):
    S = "S"
    M = "M"
    L = "L"


def measure(size: Size, samples: int, idle: float) -> Figures:
    with empty_cloud(size.nodes) as cloud:
        add_tenants(cloud, size.ports)
        figures = cold_start(cloud)
        figures |= at_rest(cloud.hypervisors, cloud.controller.server.pids(), [], idle)
        figures |= one_more_port(cloud, samples) | one_more_rule(cloud, samples)
        return figures | commands(cloud) | restart(cloud)


def bench(
    size: Annotated[list[SizeName] | None, typer.Option(case_sensitive=False, help="Repeatable.")] = None,
    nodes: Annotated[int, typer.Option(min=1, help="Sandbox nodes, with --ports.")] = 10,
    ports: Annotated[list[int] | None, typer.Option(min=1, help="Another size. Repeatable.")] = None,
    samples: Annotated[int, typer.Option(min=1, help="How often a port, and a rule, is added.")] = 50,
    idle: Annotated[float, typer.Option(min=0.1, help="Seconds over which idle CPU is measured.")] = 10,
    output: Annotated[Path, typer.Option(dir_okay=False, help="Where the JSON goes.")] = Path("bench.json"),
) -> None:
    """Measure a fresh lab of each size."""
    sizes = [*(SIZES[name] for name in size or ()), *(Size(nodes, count) for count in ports or ())]
    results = {}
    try:
        for each in sizes or [SIZES["S"]]:
            warn(f"Measuring {each}...")
            results[each] = measure(each, samples, idle)
            write_results(results, samples, output)
        print_results(results)
    except (LabError, OSError) as error:
        fail(str(error), Exit.FAILED)


if __name__ == "__main__":
    typer.run(bench)
