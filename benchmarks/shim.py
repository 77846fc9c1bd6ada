"""How soon a new port gets its lease, and what a shim's memory is."""

import time
from itertools import pairwise
from statistics import median

from benchmarks.measures import Figures
from benchmarks.packets import packet_lab
from benchmarks.usage import megabytes
from controller.lab.api import Resource
from controller.lab.guest import Guest
from controller.lab.lab import Lab
from controller.lab.waiting import wait_until


def measure_shim(ports: int, networks: int, samples: int) -> Figures:
    with packet_lab() as lab:
        return _creation_to_lease(lab, ports, samples) | _memory(lab, networks)


def _creation_to_lease(lab: Lab, ports: int, samples: int) -> Figures:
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


def _memory(lab: Lab, networks: int) -> Figures:
    for _ in range(networks):
        _network(lab)
    shim = lab.shims["hv1"]
    own = megabytes([shim.pid or 0])
    return {
        f"the shim with {networks} networks, PSS (MB)": own,
        "all that it runs, PSS (MB)": megabytes(shim.processes.pids()) - own,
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
