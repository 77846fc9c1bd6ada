"""The results, as a table for people and as JSON for programs."""

import json
import os
import platform
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from benchmarks.measures import HIGH, LOW, Figures
from controller.cli.output import print_table
from controller.lab.processes import run

Heading = TypeVar("Heading")


def print_results(columns: Mapping[Heading, Figures], title: str = "") -> None:
    names = dict.fromkeys(name for figures in columns.values() for name in _plain(figures))
    print_table(
        [title, *map(str, columns)],
        [[name, *(_cell(figures, name) for figures in columns.values())] for name in names],
    )


def ratios(dividends: Figures, divisors: Figures) -> Figures:
    shared = (name for name in _plain(dividends) if dividends[name] >= 0 and divisors.get(name, 0) > 0)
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


def _plain(figures: Figures) -> list[str]:
    return [name for name in figures if not name.endswith((LOW, HIGH))]


def _cell(figures: Figures, name: str) -> str:
    if name not in figures:
        return ""
    if figures.get(name + LOW) == figures.get(name + HIGH):
        return _shown(figures[name])
    return f"{_shown(figures[name])} ({_shown(figures[name + LOW])} to {_shown(figures[name + HIGH])})"


def _shown(figure: float) -> str:
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"
