"""The benchmark still runs. Its times are nobody's business here."""

import json
import subprocess
import sys
from pathlib import Path

from benchmarks.measures import COLD, COLD_CPU, FLOWS, HIGH, LOW, MEMORY, ONE_MORE_PORT, ONE_MORE_RULE


def bench(*words):
    command = [sys.executable, "-m", "benchmarks", *map(str, words)]
    return subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)


def test_a_tiny_cloud_gives_every_figure_and_a_restart_rewrites_no_flow(open_vswitch, tmp_path):
    output = tmp_path / "bench.json"

    done = bench("--nodes", 2, "--ports", 30, "--samples", 1, "--runs", 1, "--idle", 0.1, "--output", output)

    assert done.returncode == 0, done.stderr
    [run] = json.loads(output.read_text())["runs"]
    figures = run["figures"]
    assert (run["nodes"], run["ports"]) == (2, 30)
    assert all(figures[name] > 0 for name in (COLD, COLD_CPU, FLOWS, MEMORY, ONE_MORE_PORT, ONE_MORE_RULE))
    assert figures["flows rewritten"] == 0
    assert all(name in done.stdout for name in figures if not name.endswith((LOW, HIGH)))
