"""How long each fault of a controller pair holds up a new change."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial
from itertools import cycle, islice

from benchmarks.measures import Figures, spread
from benchmarks.tenants import Size
from benchmarks.workload import Cloud, cloud_of, tcp_rule
from controller.cli.output import warn
from controller.lab.api import Api, ApiError, Resource
from controller.lab.pair import Pair
from controller.lab.waiting import wait_until

Fault = Callable[[], AbstractContextManager[None]]


def measure_failover(size: Size, samples: int) -> Figures:
    with cloud_of(size, controllers=2) as cloud, closing(Pair(cloud.lab)) as pair:
        faults: dict[str, Fault] = {
            "leader killed": pair.leader_killed,
            "leader frozen": pair.leader_frozen,
            "handover": pair.handover,
            "SIGTERM": pair.leader_terminated,
            "database restarted": pair.database_restarted,
        }
        times, changed_by_the_rules = _measure(cloud, pair, nullcontext, samples)
        figures = spread("no fault", times)
        for name, fault in faults.items():
            warn(f"Measuring: {name}...")
            times, written = _measure(cloud, pair, fault, samples)
            figures |= spread(name, times)
            figures[f"{name}, flows rewritten"] = len(written - changed_by_the_rules)
        return figures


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


def _add_rule(api: Api, group: Resource) -> Resource | None:
    try:
        return api.create("security_group_rule", **tcp_rule(group, 1000))
    except ApiError as error:
        if error.status != 503:
            raise
        return None
