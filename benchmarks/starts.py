"""The controller's start: before empty switches, and before switches that hold their flows."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from threading import Event

from benchmarks.hypervisor import plug_where_bound
from benchmarks.measures import (
    CENTRAL_CPU,
    COLD,
    COLD_CPU,
    SWITCH_CPU,
    Figures,
    over_runs,
    percentile,
    switch_pids,
)
from benchmarks.usage import cpu_seconds
from benchmarks.workload import Cloud
from controller.lab.errors import LabError
from controller.lab.pair import flows_written_since
from controller.lab.waiting import wait_until

_SECONDS_BETWEEN_READS, _READERS = 0.1, 16


def cold_starts(cloud: Cloud, runs: int) -> Figures:
    """The ports are stored but not yet plugged, so each run's controller has decided nothing about them."""
    cloud.converge()
    cloud.controller.server.kill()
    plug_where_bound(cloud.ports, cloud.hypervisors)
    database, results = cloud.controller.database, []
    stored = {file: file.read_bytes() for file in database.parent.glob(f"{database.name}*")}
    for _ in range(runs):
        cloud.controller.server.kill()
        for file, content in stored.items():
            file.write_bytes(content)
        results.append(cold_start(cloud))
    return over_runs(results)


def cold_start(cloud: Cloud) -> Figures:
    """No controller is running."""
    for hypervisor in cloud.hypervisors:
        hypervisor.delete_flows()
    switches = switch_pids(cloud.hypervisors)
    switches_before, confirmed = cpu_seconds(switches), Event()

    start = time.perf_counter()
    start_controller(cloud)
    answering = time.perf_counter() - start
    with ThreadPoolExecutor(1) as reader:
        reading = reader.submit(read_until, cloud, confirmed)
        try:
            cloud.converge()
            took = time.perf_counter() - start
            cpu, switches_after = cpu_seconds(cloud.controller.server.pids()), cpu_seconds(switches)
        finally:
            confirmed.set()
    cloud.require_active_ports()
    require_flows(cloud)
    return {
        COLD: took,
        COLD_CPU: cpu,
        CENTRAL_CPU: cpu,
        SWITCH_CPU: switches_after - switches_before,
        "until the API answers (s)": answering,
        **read_figures(reading.result()),
    }


def read_figures(times: list[float]) -> Figures:
    return {
        "an API read meanwhile, 99th percentile (ms)": percentile(times, 99),
        "an API read meanwhile, worst (ms)": max(times),
    }


def restart(cloud: Cloud) -> Figures:
    cloud.controller.server.kill()
    start = time.monotonic()
    start_controller(cloud)
    cloud.converge()
    took, cpu = time.monotonic() - start, cpu_seconds(cloud.controller.server.pids())
    # A long dump can stall a gateway's BFD, and the flows of its failover would be counted.
    cloud.controller.server.freeze()
    with ThreadPoolExecutor(os.cpu_count()) as dumpers:
        young = dumpers.map(
            lambda each: flows_written_since(each.ovs, each.bridges(), start), cloud.hypervisors
        )
        rewritten = sum(map(len, young))
    cloud.controller.server.thaw()
    return {"controller restart (s)": took, "CPU for the restart (s)": cpu, "flows rewritten": rewritten}


def require_flows(cloud: Cloud) -> int:
    """Hold the controller's word against the switches' own counts. Returns their sum."""
    wanted = {node["name"]: node["flows"] for node in cloud.api.call("GET", "/baryon/v1/status")["nodes"]}
    held = {hypervisor.name: hypervisor.flows() for hypervisor in cloud.hypervisors}
    if short := [name for name in held if held[name] < wanted[name]]:
        raise LabError(f"The clock was stopped, but flows are missing on: {', '.join(short)}.")
    return sum(held.values())


def start_controller(cloud: Cloud) -> None:
    cloud.controller.start()
    wait_until(lambda: cloud.api.answers("/v2.0/networks?limit=1"), "the API to answer")


def read_until(cloud: Cloud, stop: Event) -> list[float]:
    """Each read is sent when it is due, whatever has become of the last, and timed from then."""

    def read(port_id: str, due: float) -> float:
        api.get("port", port_id)
        return (time.perf_counter() - due) * 1000

    reads, due = [], time.perf_counter()
    with (api := cloud.lab.api_of(cloud.controller.name)).http, ThreadPoolExecutor(_READERS) as readers:
        for port in cycle(cloud.ports):
            reads.append(readers.submit(read, port["id"], due))
            due += _SECONDS_BETWEEN_READS
            if stop.wait(max(due - time.perf_counter(), 0)):
                break
    return [each.result() for each in reads]
