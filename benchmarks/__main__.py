"""python -m benchmarks"""

from pathlib import Path
from typing import Annotated

import typer

from benchmarks.debugging import commands
from benchmarks.measures import flows_on_a_node, one_more_port, one_more_rule
from benchmarks.report import print_results, write_results
from benchmarks.workload import Size, cloud_of
from controller.cli.output import Exit, fail, warn
from controller.lab.errors import LabError


def bench(
    nodes: Annotated[int, typer.Option(min=1, help="Sandbox nodes.")] = 10,
    ports: Annotated[
        list[int] | None, typer.Option(min=1, help="Ports in the cloud. Repeat for more runs (500 and 5000).")
    ] = None,
    samples: Annotated[
        int, typer.Option(min=2, help="How often one more port, and one more rule, is added.")
    ] = 50,
    output: Annotated[Path, typer.Option(dir_okay=False, help="Where the JSON goes.")] = Path("bench.json"),
) -> None:
    """Measure a fresh lab of each size."""
    results = {}
    try:
        for size in (Size(nodes, count) for count in ports or (500, 5000)):
            warn(f"Measuring {size.nodes} nodes and {size.ports} ports...")
            with cloud_of(size) as cloud:
                results[size] = (
                    flows_on_a_node(cloud)
                    | one_more_port(cloud, samples)
                    | one_more_rule(cloud, samples)
                    | commands(cloud)
                )
        print_results(results)
        write_results(results, samples, output)
    except (LabError, OSError) as error:
        fail(str(error), Exit.FAILED)


if __name__ == "__main__":
    typer.run(bench)
