"""The results, as a table for people and as JSON for programs."""

import json
import os
import platform
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from benchmarks.measures import Figures
from controller.cli.output import print_table
from controller.lab.processes import run

Heading = TypeVar("Heading")


def print_results(columns: Mapping[Heading, Figures], title: str = "") -> None:
    names = dict.fromkeys(name for figures in columns.values() for name in figures)
    print_table(
        [title, *map(str, columns)],
        [[name, *(_shown(figures.get(name)) for figures in columns.values())] for name in names],
    )


def ratios(dividends: Figures, divisors: Figures) -> Figures:
    shared = (name for name, value in dividends.items() if value >= 0 and divisors.get(name, 0) > 0)
    return {name: dividends[name] / divisors[name] for name in shared}


def write_json(path: Path, **content: object) -> None:
    machine = {
        "cores": len(os.sched_getaffinity(0)),
        "memory_gb": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30),
        "system": platform.platform(),
        "python": platform.python_version(),
        "open_vswitch": run("ovs-vsctl", "--version").splitlines()[0].split()[-1],
    }
    path.write_text(json.dumps({"machine": machine, **content}, indent=2) + "\n")


def _shown(figure: float | None) -> str:
    if figure is None:
        return ""
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"
