"""Cost against size, drawn from the JSON of earlier runs."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from benchmarks.measures import COLD, COLD_CPU, FLOWS, MEMORY, ONE_MORE_PORT, ONE_MORE_RULE, Figures
from controller.lab.errors import LabError

_PANELS = (COLD, COLD_CPU, MEMORY, ONE_MORE_PORT, ONE_MORE_RULE, FLOWS)
# Text stays text, and the same figures give the same file.
_STYLE: dict[Any, object] = {"svg.fonttype": "none", "svg.hashsalt": "baryon", "font.size": 9}


def draw(results: list[Path], output: Path) -> None:
    lines = _read(results)
    sizes = sorted(lines["Baryon"])
    with rc_context(_STYLE):
        figure = Figure(figsize=(10, 5.5), layout="constrained")
        for axes, name in zip(figure.subplots(2, 3).flat, _PANELS, strict=True):
            for label, runs in lines.items():
                ports = sorted(runs)
                axes.loglog(ports, [runs[each][name] for each in ports], marker="o", label=label)
            axes.set(title=name, xlabel="ports")
            axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
            axes.set_xticks([], minor=True)
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.yaxis.set_major_formatter("{x:,g}")
            axes.set_yticks([], minor=True)
            axes.grid(alpha=0.3)
        figure.axes[0].legend()
        figure.savefig(output, format="svg", metadata={"Date": None})


def _read(results: list[Path]) -> dict[str, dict[int, Figures]]:
    """By product and number of ports. A later file beats an earlier one."""
    lines: dict[str, dict[int, Figures]] = defaultdict(dict)
    for path in results:
        try:
            saved = json.loads(path.read_text())
            for run in (each for each in saved["runs"] if not each.get("simulated")):
                lines["Baryon"][run["ports"]] = {name: run["figures"][name] for name in _PANELS}
                if "peer" in run:
                    lines["{name} {version}".format(**saved["peer"])][run["ports"]] = run["peer"]
        except (ValueError, KeyError, TypeError):
            raise LabError(f"{path} was not written by: ./run bench --size ...") from None
    return lines
