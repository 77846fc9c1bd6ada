"""python -m benchmarks.failover"""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import Annotated

import typer

from benchmarks.measures import Figures
from benchmarks.report import print_results, write_results
from benchmarks.workload import Cloud, Size, cloud_of, tcp_rule
from controller.cli.output import Exit, fail, warn
from controller.lab.api import Api, ApiError, Resource
from controller.lab.errors import LabError
from controller.lab.pair import Pair
from controller.lab.waiting import wait_until

Fault = Callable[[], AbstractContextManager[None]]


def failover(
    nodes: Annotated[int, typer.Option(min=1, help="Sandbox nodes.")] = 3,
    ports: Annotated[int, typer.Option(min=1, help="Ports in the cloud.")] = 50,
    samples: Annotated[int, typer.Option(min=1, help="How often each fault is made.")] = 20,
    output: Annotated[Path, typer.Option(dir_okay=False, help="Where the JSON goes.")] = Path(
        "failover.json"
    ),
) -> None:
    """Measure how long each fault of a controller pair holds up a new change."""
    size = Size(nodes, ports)
    try:
        with cloud_of(size, controllers=2) as cloud, closing(Pair(cloud.lab)) as pair:
            faults: dict[str, Fault] = {
                "leader killed": pair.leader_killed,
                "leader frozen": pair.leader_frozen,
                "handover": pair.handover,
                "SIGTERM": pair.leader_terminated,
                "database restarted": pair.database_restarted,
            }
            times, changed_by_the_rules = _measure(cloud, pair, nullcontext, samples)
            figures = _spread("no fault", times)
            for name, fault in faults.items():
                warn(f"Measuring: {name}...")
                times, written = _measure(cloud, pair, fault, samples)
                figures |= _spread(name, times)
                figures[f"{name}, flows rewritten"] = len(written - changed_by_the_rules)
        print_results({size: figures})
        write_results({size: figures}, samples, output)
    except (LabError, OSError) as error:
        fail(str(error), Exit.FAILED)


def _measure(
    cloud: Cloud, pair: Pair, fault: Fault, samples: int
) -> tuple[list[float], set[tuple[str, str]]]:
    """Each sample's milliseconds, and the flows that were written meanwhile and are still there."""
    pair.settle()
    began, times = time.monotonic(), []
    for group in islice(cycle(cloud.groups.values()), samples):
        api = pair.apis[pair.standby]
        start = time.perf_counter()
        with fault():
            rule = wait_until(partial(_add_rule, api, group), "the database to take a change")
            wait_until(partial(pair.confirms, api), "the switches to confirm")
            times.append((time.perf_counter() - start) * 1000)
        api.delete("security_group_rule", rule["id"])
        pair.settle()
    return times, set(pair.flows_written_since(began))


def _spread(name: str, times: list[float]) -> Figures:
    return {f"{name}, median (ms)": median(times), f"{name}, worst (ms)": max(times)}


def _add_rule(api: Api, group: Resource) -> Resource | None:
    try:
        return api.create("security_group_rule", **tcp_rule(group, 1000))
    except ApiError as error:
        if error.status != 503:
            raise
        return None


if __name__ == "__main__":
    typer.run(failover)
