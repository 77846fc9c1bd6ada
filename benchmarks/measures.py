"""What is measured. A measure takes a cloud and returns figures by the name that the table shows."""

import time
from itertools import cycle, islice
from statistics import median, quantiles

from benchmarks.hypervisor import Hypervisor
from benchmarks.workload import Cloud, port_fields, tcp_rule
from controller.lab.api import Resource
from controller.lab.waiting import wait_until

Figures = dict[str, float]


def flows_on_a_node(cloud: Cloud) -> Figures:
    return {"flows on a node, median": median(hypervisor.flows() for hypervisor in cloud.hypervisors)}


def one_more_port(cloud: Cloud, samples: int) -> Figures:
    places = islice(zip(cycle(cloud.networks), cycle(cloud.hypervisors)), samples)
    runs = [_add_port(cloud, network, hypervisor) for network, hypervisor in places]
    totals = [sum(run) for run in runs]
    create, plug, live = (median(step) for step in zip(*runs, strict=True))
    return {
        "one more port, median (ms)": median(totals),
        "one more port, 90th percentile (ms)": quantiles(totals, n=10, method="inclusive")[-1],
        "create it, median (ms)": create,
        "plug it, median (ms)": plug,
        "until it is live, median (ms)": live,
    }


def one_more_rule(cloud: Cloud, samples: int) -> Figures:
    times = []
    for port, group in zip(range(1000, 1000 + samples), cycle(cloud.groups.values())):
        start = time.perf_counter()
        cloud.api.create("security_group_rule", **tcp_rule(group, port))
        cloud.api.converge()
        times.append((time.perf_counter() - start) * 1000)
    return {"one more security rule, median (ms)": median(times)}


def _add_port(cloud: Cloud, network: Resource, hypervisor: Hypervisor) -> tuple[float, float, float]:
    """Milliseconds to create a port, to plug it, and from there until every switch has confirmed it."""
    api = cloud.api

    def is_live() -> bool:
        api.converge()
        # The switch may have told us of the interface before it told the controller.
        return bool(api.get("port", port["id"])["status"] == "ACTIVE")

    start = time.perf_counter()
    port = api.create("port", **port_fields(cloud, network, hypervisor))
    created = time.perf_counter()
    hypervisor.plug([port])
    plugged = time.perf_counter()
    wait_until(is_live, f"port {port['id']} to be ACTIVE")
    live = time.perf_counter()
    return (created - start) * 1000, (plugged - created) * 1000, (live - plugged) * 1000
