"""What is measured of a running cloud. A measure returns figures by the name that the table shows."""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import cycle, islice
from statistics import median, quantiles

from benchmarks.hypervisor import Hypervisor
from benchmarks.usage import await_quiet, idle_percent, megabytes
from benchmarks.workload import Cloud, port_fields, tcp_rule
from controller.lab.api import Resource
from controller.lab.waiting import wait_until

Figures = dict[str, float]
# Milliseconds to create a port, to plug it, and from there until every switch has confirmed it.
PortSteps = tuple[float, float, float]

COLD = "cold start (s)"
COLD_CPU = "control-plane CPU for that (s)"
CENTRAL_CPU = "of which central (s)"
SWITCH_CPU = "the switches' CPU for that (s)"
FLOWS = "flows on a node, median"
MEMORY = "control-plane memory, PSS (MB)"
CENTRAL_MEMORY = "of which central (MB)"
IDLE_CPU = "idle CPU (% of a core)"
ONE_MORE_PORT = "one more port, median (ms)"
ONE_MORE_RULE = "one more security rule, median (ms)"
FIRST_RULE_PORT = 1000
# After a figure's name, these name the ends of its spread.
LOW, HIGH = ": low", ": high"


def milliseconds(step: Callable[[], object]) -> float:
    start = time.perf_counter()
    step()
    return (time.perf_counter() - start) * 1000


def after_quiet(pids: Sequence[int], step: Callable[[], object]) -> float:
    """The step's milliseconds, once the control plane has finished what the last one left it to do."""
    await_quiet(pids)
    return milliseconds(step)


def percentile(values: Sequence[float], rank: int) -> float:
    return quantiles(values, n=100, method="inclusive")[rank - 1] if len(values) > 1 else values[0]


def spread(name: str, times: Sequence[float]) -> Figures:
    return {f"{name}, median (ms)": median(times), f"{name}, worst (ms)": max(times)}


def over_runs(runs: Sequence[Figures]) -> Figures:
    """Each figure's median, and its least and most if there are several."""
    figures = {}
    for name in runs[0]:
        values = [run[name] for run in runs]
        figures[name] = median(values)
        if len(runs) > 1:
            figures |= {name + LOW: min(values), name + HIGH: max(values)}
    return figures


def over_samples(name: str, times: Sequence[float]) -> Figures:
    return {name: median(times), name + LOW: percentile(times, 10), name + HIGH: percentile(times, 90)}


def switch_pids(hypervisors: Iterable[Hypervisor]) -> list[int]:
    daemons = (daemon for each in hypervisors for daemon in (each.ovs.database, each.ovs.switch))
    return [pid for daemon in daemons if (pid := daemon.server_pid())]


def at_rest(hypervisors: list[Hypervisor], central: list[int], agents: list[int], seconds: float) -> Figures:
    idle = idle_percent(central + agents, seconds)  # first, as OVN gives memory back when it is idle
    return {
        FLOWS: median(hypervisor.flows() for hypervisor in hypervisors),
        MEMORY: megabytes(central + agents),
        CENTRAL_MEMORY: megabytes(central),
        IDLE_CPU: idle,
    }


def one_more_port(cloud: Cloud, samples: int) -> Figures:
    places = islice(zip(cycle(cloud.networks), cycle(cloud.hypervisors)), samples)
    return port_figures([_add_port(cloud, network, hypervisor) for network, hypervisor in places])


def port_figures(runs: list[PortSteps]) -> Figures:
    totals = [sum(run) for run in runs]
    create, plug, live = (median(step) for step in zip(*runs, strict=True))
    return over_samples(ONE_MORE_PORT, totals) | {
        "create it, median (ms)": create,
        "plug it, median (ms)": plug,
        "until it is live, median (ms)": live,
    }


def one_more_rule(cloud: Cloud, samples: int) -> Figures:
    def add(port: int, group: Resource) -> None:
        cloud.api.create("security_group_rule", **tcp_rule(group, port))
        cloud.converge()

    rules = islice(enumerate(cycle(cloud.groups.values()), FIRST_RULE_PORT), samples)
    return over_samples(ONE_MORE_RULE, [after_quiet(cloud.pids, partial(add, *rule)) for rule in rules])


def confirmation_alone(confirm: Callable[[], None], samples: int) -> Figures:
    """How much of a change's time is the asking."""
    return {"confirming no change, median (ms)": median(milliseconds(confirm) for _ in range(samples))}


def _add_port(cloud: Cloud, network: Resource, hypervisor: Hypervisor) -> PortSteps:
    def is_live() -> bool:
        cloud.converge()
        # The switch may have told us of the interface before it told the controller.
        return bool(cloud.api.get("port", port["id"])["status"] == "ACTIVE")

    await_quiet(cloud.pids)
    start = time.perf_counter()
    port = cloud.api.create("port", **port_fields(cloud, network, hypervisor.name))
    created = (time.perf_counter() - start) * 1000
    plugged = milliseconds(lambda: hypervisor.plug([port]))
    return created, plugged, milliseconds(lambda: wait_until(is_live, f"port {port['id']} to be ACTIVE"))
