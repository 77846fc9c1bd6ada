"""What the benchmarks with real packets share."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_interface
from pathlib import Path

from controller.lab.api import Resource
from controller.lab.errors import LabError
from controller.lab.host import Host
from controller.lab.lab import Lab
from controller.lab.openvswitch import Datapath
from controller.lab.plan import OUTSIDE_ADDRESSES, PUBLIC

_UPSTREAM = ip_interface(OUTSIDE_ADDRESSES[0])
OUTSIDE = str(_UPSTREAM.ip)


@contextmanager
def packet_lab(nodes: int = 3, datapath: Datapath = Datapath.NETDEV) -> Iterator[Lab]:
    if os.geteuid() != 0:
        raise LabError("Real packets need root. Run it again with sudo.")
    with (
        tempfile.TemporaryDirectory(prefix="baryon-") as folder,
        Lab.up(Path(folder) / "lab", nodes, datapath) as lab,
    ):
        yield lab


def add_subnet(lab: Lab, cidr: str = "10.0.0.0/24", **network_fields: object) -> Resource:
    """On a network of its own, without DHCP."""
    network = lab.api.create("network", **network_fields)
    return lab.api.create("subnet", network_id=network["id"], ip_version=4, cidr=cidr, enable_dhcp=False)


def add_outside_subnet(lab: Lab) -> Resource:
    flat = {"provider:network_type": "flat", "provider:physical_network": PUBLIC, "router:external": True}
    return add_subnet(lab, str(_UPSTREAM.network), **flat)


def serve_iperf(host: Host, port: int) -> None:
    """For one run: a server that is still ending a run refuses the next."""
    listener = host.processes / f"iperf3-{port}"
    command = host.command("iperf3", "--server", "--one-off", "--forceflush", f"--port={port}")
    listener.start(command, {}, lambda: "listening" in listener.log.read_text())
