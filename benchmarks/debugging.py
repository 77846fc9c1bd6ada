"""How long an operator waits for the debugging commands, from starting one until it ends."""

import os
import subprocess
import time
from statistics import median

from benchmarks.measures import Figures
from benchmarks.workload import Cloud

_MOST_RUNS = 5


def commands(cloud: Cloud, samples: int) -> Figures:
    """The trace crosses a router, a tunnel and two ports' security groups, there and back."""
    senders, receivers = (
        cloud.api.list("port", network_id=network["id"], device_owner="compute:nova")
        for network in (cloud.networks[0], cloud.networks[:2][-1])
    )
    source = senders[0]
    target = max(
        receivers, key=lambda port: (port["binding:host_id"] != source["binding:host_id"], port != source)
    )
    trace = ("trace", source["id"], target["id"], "tcp/22")
    return {
        "baryon --help, median (ms)": _time(cloud, samples, "--help"),
        "baryon trace, median (ms)": _time(cloud, samples, *trace),
    }


def _time(cloud: Cloud, samples: int, *words: str) -> float:
    variables = os.environ | {"BARYON_URL": cloud.api.url, "no_proxy": "*"}
    variables |= {name: value for name, value in cloud.lab.plan.environment.items() if "PYTHON" in name}
    runs = []
    for _ in range(min(samples, _MOST_RUNS)):
        start = time.perf_counter()
        subprocess.run(
            [cloud.lab.plan.python, "-m", "controller.cli.main", *words],
            env=variables,
            check=True,
            stdout=subprocess.DEVNULL,
        )
        runs.append((time.perf_counter() - start) * 1000)
    return median(runs)
