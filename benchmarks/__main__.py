"""./run bench"""

import os
from collections.abc import Callable
from dataclasses import asdict
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.api import measure_api
from benchmarks.balancers import measure_balancers
from benchmarks.dataplane import measure_dataplane
from benchmarks.failover import measure_failover
from benchmarks.gateways import (
    false_failovers,
    outage_in_a_sandbox,
    outage_of_the_uplink,
    outage_with_packets,
    survival,
)
from benchmarks.measures import Figures
from benchmarks.neighbours import measure_neighbours, misses
from benchmarks.ovn.deployment import Installation
from benchmarks.ovn.measures import measure_ovn
from benchmarks.qos import measure_limits
from benchmarks.report import print_results, ratios, write_json
from benchmarks.revisions import install
from benchmarks.shapes import SHAPES, ShapeName
from benchmarks.shim import measure_shim
from benchmarks.simulated import measure_simulated
from benchmarks.sizes import measure_baryon
from benchmarks.tenants import SIZES, Size
from benchmarks.what_if import measure_what_if
from benchmarks.writers import Load, measure_writers
from controller.cli.output import Exit, say, warn
from controller.lab.errors import LabError
from controller.lab.openvswitch import Datapath

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


class SizeName(StrEnum):
    S = "S"
    M = "M"
    L = "L"
    XL = "XL"


class Failover(StrEnum):
    PAIR = "pair"
    GATEWAYS = "gateways"
    UPLINK = "uplink"
    CONNECTIONS = "connections"
    IDLE = "idle"


class Peer(StrEnum):
    OVN = "ovn"


def _in_a_folder(path: Path) -> Path:
    """Checked first, so that a long run is not lost at its end."""
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise typer.BadParameter(f"{path.parent} is not a folder that you can write to.")
    return path


Output = Annotated[Path, typer.Option(dir_okay=False, callback=_in_a_folder, help="The file to write.")]
Faults = Annotated[int, typer.Option(min=1, help="How often each fault is made.")]


def _report(results: dict[str, Figures], samples: int, output: Path) -> None:
    print_results(results)
    write_json(output, samples=samples, results=results)


@app.callback(invoke_without_command=True)
def sizes(
    context: typer.Context,
    size: Annotated[list[SizeName] | None, typer.Option(case_sensitive=False, help="Repeatable.")] = None,
    nodes: Annotated[int, typer.Option(min=1, help="Sandbox nodes, with --ports.")] = 10,
    ports: Annotated[list[int] | None, typer.Option(min=1, help="Another size. Repeatable.")] = None,
    simulated: Annotated[bool, typer.Option("--simulated", help="Simulate those nodes, as in XL.")] = False,
    cache: Annotated[Path | None, typer.Option(file_okay=False, help="Keep simulated clouds here.")] = None,
    peer: Annotated[Peer | None, typer.Option(case_sensitive=False, help="Measure it too.")] = None,
    baseline: Annotated[str | None, typer.Option(help="A revision of Baryon to measure too.")] = None,
    monitor_all: Annotated[bool, typer.Option(help="OVN's ovn-monitor-all.")] = True,
    samples: Annotated[int, typer.Option(min=1, help="How often a port, and a rule, is added.")] = 50,
    runs: Annotated[int, typer.Option(min=1, help="How often each start is made.")] = 3,
    idle: Annotated[float, typer.Option(min=0.1, help="Seconds over which idle CPU is measured.")] = 40,
    output: Output = Path("bench.json"),
) -> None:
    """With no command: measure a fresh cloud of each size, by default S."""
    if context.invoked_subcommand:
        return
    chosen = [
        *(SIZES[name] for name in size or ()),
        *(Size(nodes, count, simulated) for count in ports or ()),
    ]
    if (peer or baseline) and any(each.simulated for each in chosen):
        raise LabError(
            "Only this revision of Baryon runs on simulated switches. Leave out --peer and --baseline."
        )
    ovn = Installation.find(monitor_all) if peer else None
    about_peer = ovn.describe() if ovn else None
    clone = install(baseline) if baseline else None
    measured: list[dict[str, object]] = []
    save = partial(
        write_json, output, samples=samples, idle_seconds=idle, starts=runs, peer=about_peer, runs=measured
    )
    for each in chosen or [SIZES["S"]]:
        warn(f"Measuring Baryon with {each}...")
        ours: Figures = {}
        columns = {"Baryon": ours}
        measured.append({**asdict(each), "figures": ours})
        for figures in (
            measure_simulated(each, samples, idle, cache)
            if each.simulated
            else [measure_baryon(each, samples, idle, runs)]
        ):
            ours |= figures
            save()
        if baseline:
            warn(f"Measuring {baseline} with {each}...")
            columns[baseline] = earlier = measure_baryon(each, samples, idle, runs, clone)
            measured[-1]["baseline"] = {"revision": baseline, "figures": earlier}
            save()
        if ovn and about_peer:
            warn(f"Measuring OVN with {each}...")
            theirs = measure_ovn(ovn, each, samples, idle, runs)
            columns |= {f"OVN {about_peer['version']}": theirs, "OVN / Baryon": ratios(theirs, ours)}
            measured[-1] |= {"peer": theirs, "ratios": ratios(theirs, ours)}
            save()
        print_results(columns, str(each))
        say("")


@app.command()
def api(
    stored: Annotated[int, typer.Option(min=0, help="Ports in the database for the second round.")] = 20000,
    samples: Annotated[int, typer.Option(min=1, max=10000, help="Requests of each client.")] = 200,
    output: Output = Path("bench-api.json"),
) -> None:
    """Measure how fast ports are created and listed."""
    _report(measure_api(stored, samples), samples, output)


@app.command()
def writers(
    baseline: Annotated[str | None, typer.Option(help="A revision of Baryon to measure too.")] = None,
    api_only: Annotated[int, typer.Option(min=1, max=4, help="Such processes, for the last column.")] = 2,
    delay: Annotated[float, typer.Option(min=0, max=50, help="Milliseconds added to the database.")] = 2,
    seconds: Annotated[float, typer.Option(min=0.1, max=600, help="Of each figure.")] = 10,
    output: Output = Path("bench-writers.json"),
) -> None:
    """Measure the writes of 12 clients on their own networks, on a PostgreSQL that is some way off."""
    load = Load(delay, seconds)
    results = {baseline: measure_writers(load, clone=install(baseline))} if baseline else {}
    results["one controller"] = measure_writers(load)
    results[f"{api_only} API-only"] = measure_writers(load, api_only)
    print_results(results)
    write_json(output, **asdict(load), results=results)


@app.command()
def shapes(
    shape: Annotated[list[ShapeName] | None, typer.Option(case_sensitive=False, help="Only these.")] = None,
    nodes: Annotated[
        int, typer.Option(min=1, help="Sandbox nodes, for all but `reconnect` and `trunk`.")
    ] = 10,
    percent: Annotated[int, typer.Option(min=1, max=1000, help="Of each shape's full size.")] = 100,
    output: Output = Path("bench-shapes.json"),
) -> None:
    """Measure lopsided clouds, each at a tenth and at full size."""
    results = {}
    for name in shape or ShapeName:
        each = SHAPES[name]
        counts = [max(each.full_size * percent // divisor, least) for divisor, least in ((1000, 1), (100, 2))]
        warn(f"Measuring {counts[0]} and {counts[1]} {each.title}...")
        tenth, full = (each.measure(count, nodes) for count in counts)
        results[name] = {str(counts[0]): tenth, str(counts[1]): full, "ratio": ratios(full, tenth)}
        print_results(results[name], each.title)
        say("")
        write_json(output, nodes=nodes, results=results)


@app.command()
def dataplane(
    kernel: Annotated[bool, typer.Option("--kernel", help="Use the kernel's datapath.")] = False,
    seconds: Annotated[int, typer.Option(min=1, max=50, help="Of each run of iperf3.")] = 10,
    connections: Annotated[int, typer.Option(min=1, max=50000, help="How many are opened.")] = 10000,
    output: Output = Path("bench-dataplane.json"),
) -> None:
    """Measure TCP between two guests, beside a bare tunnel. Needs root."""
    datapath = Datapath.SYSTEM if kernel else Datapath.NETDEV
    results = measure_dataplane(datapath, seconds, connections)
    results["Baryon / bare"] = ratios(*results.values())
    print_results(results)
    write_json(output, datapath=datapath, seconds=seconds, results=results)


@app.command()
def balancers(
    count: Annotated[int, typer.Option(min=2, max=1000, help="Load balancers in the second round.")] = 200,
    seconds: Annotated[int, typer.Option(min=1, max=50, help="Of each run of iperf3.")] = 3,
    connections: Annotated[int, typer.Option(min=1, max=20000, help="How many are opened.")] = 1000,
    output: Output = Path("bench-balancers.json"),
) -> None:
    """Measure a load balancer in flows and in haproxy, alone and among many. Needs root."""
    results = measure_balancers(count, seconds, connections)
    print_results(results)
    write_json(output, seconds=seconds, connections=connections, results=results)


@app.command()
def what_if(
    nodes: Annotated[int, typer.Option(min=10, help="Simulated switches.")] = 200,
    ports: Annotated[int, typer.Option(min=500, help="In the other projects.")] = 20_000,
    own: Annotated[int, typer.Option(min=30, max=1000, help="Ports in the project that changes.")] = 500,
    samples: Annotated[int, typer.Option(min=1)] = 5,
    cache: Annotated[Path | None, typer.Option(help="A folder that keeps the stored cloud.")] = None,
    output: Output = Path("bench-what-if.json"),
) -> None:
    """Measure how long what-if takes for a large project, in a cloud of simulated switches."""
    results = {"what-if": measure_what_if(Size(nodes, ports, simulated=True), own, samples, cache)}
    print_results(results)
    write_json(output, nodes=nodes, ports=ports, own=own, results=results)


@app.command()
def qos(
    kbps: Annotated[int, typer.Option(min=100, max=100000, help="The bandwidth limit.")] = 2000,
    seconds: Annotated[int, typer.Option(min=10, max=600, help="Of each stream.")] = 10,
    output: Output = Path("bench-qos.json"),
) -> None:
    """Measure what gets through QoS limits, and fail if UDP is 10% off or TCP 20%. Needs root."""
    rates = measure_limits(kbps, seconds)
    results = {
        "limit": {str(stream): float(stream.limit) for stream in rates},
        "received": {str(stream): rate for stream, rate in rates.items()},
    }
    results["received / limit"] = ratios(results["received"], results["limit"])
    print_results(results)
    write_json(output, seconds=seconds, results=results)
    if missed := [str(stream) for stream, rate in rates.items() if not stream.tolerates(rate)]:
        raise LabError(f"Too far from the limit: {'; '.join(missed)}.")


@app.command()
def failover(
    nodes: Annotated[int, typer.Option(min=1, help="Sandbox nodes.")] = 3,
    ports: Annotated[int, typer.Option(min=1, help="Ports in the cloud.")] = 50,
    part: Annotated[list[Failover] | None, typer.Option(case_sensitive=False, help="Only these.")] = None,
    samples: Faults = 20,
    routers: Annotated[int, typer.Option(min=1, max=200, help="On the loaded gateway node.")] = 100,
    entries: Annotated[int, typer.Option(min=0, max=120000, help="In its conntrack table.")] = 100000,
    connections: Annotated[int, typer.Option(min=4, max=5000, help="That are to survive a move.")] = 1000,
    minutes: Annotated[float, typer.Option(min=0.1, help="For which `idle` waits.")] = 20,
    output: Output = Path("bench-failover.json"),
) -> None:
    """Measure the faults of an HA pair and, as root, those of gateway nodes. `idle` runs only if named."""
    parts: dict[Failover, Callable[[], Figures]] = {
        Failover.PAIR: lambda: measure_failover(Size(nodes, ports), samples),
        Failover.GATEWAYS: lambda: outage_with_packets(samples, routers, entries),
        Failover.UPLINK: lambda: outage_of_the_uplink(samples),
        Failover.CONNECTIONS: lambda: survival(connections),
        Failover.IDLE: lambda: false_failovers(minutes),
    }
    usual = [each for each in parts if each is not Failover.IDLE] if os.geteuid() == 0 else [Failover.PAIR]
    results = {}
    for each in part or usual:
        heading = str(Size(nodes, ports)) if each is Failover.PAIR else str(each)
        results[heading] = parts[each]()
        print_results({heading: results[heading]})
        write_json(output, samples=samples, results=results)


@app.command()
def gateways(
    nodes: Annotated[int, typer.Option(min=3, help="Sandbox nodes, with --ports.")] = 25,
    ports: Annotated[int | None, typer.Option(min=1, help="Measure a sandbox with this many ports.")] = None,
    samples: Faults = 20,
    output: Output = Path("bench-gateways.json"),
) -> None:
    """Measure how long routers are out when their gateway node fails. Without --ports it needs root."""
    if ports:
        size = Size(nodes, ports)
        _report({str(size): outage_in_a_sandbox(size, samples)}, samples, output)
    else:
        _report({"real packets": outage_with_packets(samples, routers=100, entries=100000)}, samples, output)


@app.command()
def shim(
    ports: Annotated[int, typer.Option(min=1, max=1000, help="Ports on the network.")] = 500,
    networks: Annotated[int, typer.Option(min=1, help="Networks on each shim.")] = 100,
    samples: Annotated[int, typer.Option(min=1, help="How many guests get a lease.")] = 20,
    output: Output = Path("bench-shim.json"),
) -> None:
    """Measure DHCP's speed and the shim's memory. Needs root."""
    _report({"Baryon": measure_shim(ports, networks, samples)}, samples, output)


@app.command()
def neighbours(
    seconds: Annotated[int, typer.Option(min=4, help="For which the quiet project writes.")] = 60,
    samples: Annotated[int, typer.Option(min=1, max=50, help="Of its boots, and of its failovers.")] = 7,
    output: Output = Path("bench-neighbours.json"),
) -> None:
    """Measure a quiet project beside a greedy one, and fail if it suffers. Needs root."""
    results = measure_neighbours(seconds, samples)
    _report(results, samples, output)
    if missed := misses(*results.values()):
        raise LabError(f"Beside the greedy project: {'; '.join(missed)}.")


@app.command()
def plot(
    results: Annotated[list[Path], typer.Argument(exists=True, dir_okay=False, help="JSON of sizes.")],
    output: Output = Path("cost.svg"),
) -> None:
    """Draw cost against size as an SVG."""
    from benchmarks.plot import draw  # only this command needs the `plot` extra

    draw(results, output)


if __name__ == "__main__":
    try:
        app(prog_name="./run bench")
    except (LabError, OSError) as error:
        warn(f"baryon: {error}")
        raise SystemExit(Exit.FAILED) from None
