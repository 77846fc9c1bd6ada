"""python -m benchmarks.shim: needs root, because its lab carries real packets."""

import re
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Annotated

import typer

from benchmarks.measures import Figures
from controller.cli.output import Exit, fail, print_table
from controller.lab.api import Resource
from controller.lab.errors import LabError
from controller.lab.guest import Guest
from controller.lab.lab import Lab
from controller.lab.waiting import wait_until


def creation_to_lease(lab: Lab, ports: int, samples: int) -> Figures:
    network = _network(lab)
    lab.api.create_many("port", [{"network_id": network["id"]}] * ports)
    lab.api.converge()
    runs = [_lease(lab, network, f"guest{number}") for number in range(samples)]
    create, plug, live, lease = (median(step) for step in zip(*runs, strict=True))
    lab.api.update("subnet", network["subnet_id"], enable_dhcp=False)
    return {
        f"creation to lease among {ports} ports, median (ms)": median(map(sum, runs)),
        "create the port (ms)": create,
        "make and plug the guest (ms)": plug,
        "until the port is ACTIVE (ms)": live,
        "run the DHCP client (ms)": lease,
    }


def memory(lab: Lab, networks: int) -> Figures:
    for _ in range(networks):
        _network(lab)
    shim = lab.shims["hv1"]
    own = _megabytes(shim.pid or 0)
    return {
        f"the shim with {networks} networks, PSS (MB)": own,
        "all that it runs, PSS (MB)": sum(map(_megabytes, shim.processes.pids())) - own,
    }


def _network(lab: Lab) -> Resource:
    network = lab.api.create("network")
    subnet = lab.api.create("subnet", network_id=network["id"], ip_version=4, cidr="10.0.0.0/16")
    lab.api.converge()
    return network | {"subnet_id": subnet["id"]}


def _lease(lab: Lab, network: Resource, name: str) -> list[float]:
    """The milliseconds of each step."""
    marks = [time.perf_counter()]
    port = lab.api.create("port", network_id=network["id"], **{"binding:host_id": "hv3"})
    marks.append(time.perf_counter())
    guest = Guest(name, lab.nodes["hv3"], port["id"])
    guest.plug(port["mac_address"], network["mtu"])
    marks.append(time.perf_counter())
    wait_until(lambda: lab.api.get("port", port["id"])["status"] == "ACTIVE", f"{name} to be ACTIVE")
    marks.append(time.perf_counter())
    guest.dhcp.ask_ipv4()
    marks.append(time.perf_counter())
    return [(end - start) * 1000 for start, end in pairwise(marks)]


def _megabytes(pid: int) -> float:
    rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return int(re.findall(r"^Pss:\s+(\d+)", rollup, re.MULTILINE)[0]) / 1024


def bench(
    ports: Annotated[int, typer.Option(min=1, max=1000, help="Ports on the network.")] = 500,
    networks: Annotated[int, typer.Option(min=1, help="Networks on each shim.")] = 100,
    samples: Annotated[int, typer.Option(min=1, help="How many guests get a lease.")] = 20,
) -> None:
    """Measure DHCP's speed and the shim's memory."""
    try:
        with tempfile.TemporaryDirectory() as folder, Lab.up(Path(folder)) as lab:
            figures = creation_to_lease(lab, ports, samples) | memory(lab, networks)
    except LabError as error:
        fail(str(error), Exit.FAILED)
    print_table(["", ""], [[name, f"{figure:.1f}"] for name, figure in figures.items()])


if __name__ == "__main__":
    typer.run(bench)
