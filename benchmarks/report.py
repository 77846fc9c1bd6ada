"""The results, as a table for people and as JSON for programs."""

import json
import os
import platform
from dataclasses import asdict
from pathlib import Path

from benchmarks.measures import Figures
from benchmarks.workload import Size
from controller.cli.output import print_table
from controller.lab.processes import run


def print_results(results: dict[Size, Figures]) -> None:
    names = next(iter(results.values()))
    print_table(
        ["", *(f"{size.nodes} nodes, {size.ports} ports" for size in results)],
        [[name, *(f"{round(figures[name], 1):g}" for figures in results.values())] for name in names],
    )


def write_results(results: dict[Size, Figures], samples: int, path: Path) -> None:
    machine = {
        "cores": len(os.sched_getaffinity(0)),
        "system": platform.platform(),
        "python": platform.python_version(),
        "open_vswitch": run("ovs-vsctl", "--version").splitlines()[0].split()[-1],
    }
    runs = [{**asdict(size), "figures": figures} for size, figures in results.items()]
    path.write_text(json.dumps({"machine": machine, "samples": samples, "runs": runs}, indent=2) + "\n")
