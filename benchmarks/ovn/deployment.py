"""The OVN that is on the PATH, run on the same sandbox nodes as a lab has."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from controller.lab.errors import LabError
from controller.lab.lab import remove
from controller.lab.node import Node
from controller.lab.openvswitch import Datapath
from controller.lab.plan import Plan, Site
from controller.lab.processes import Processes, environment, run
from controller.lab.wires import Wires

_PARALLEL_BUILDS = 8
_LOGGING = ("-vsyslog:off", "-vconsole:info")


@dataclass(frozen=True)
class Installation:
    prefix: Path
    monitor_all: bool

    @classmethod
    def find(cls, monitor_all: bool) -> Self:
        northd = shutil.which("ovn-northd")
        if not (northd and shutil.which("ovn-controller")):
            raise LabError(
                "Put ovn-northd and ovn-controller on the PATH. Debian has them in ovn-central and ovn-host."
            )
        return cls(Path(northd).resolve().parents[1], monitor_all)

    @property
    def ovsdb_server(self) -> str:
        """The one that was installed with OVN comes first: newer ones serve many clients faster."""
        folders = os.pathsep.join([str(self.prefix / "sbin"), environment({})["PATH"]])
        return shutil.which("ovsdb-server", path=folders) or "ovsdb-server"

    def describe(self) -> dict[str, object]:
        version, database = (
            run(program, "--version").splitlines()[0].split()[-1]
            for program in ("ovn-northd", self.ovsdb_server)
        )
        return {"name": "OVN", "version": version, "ovsdb_server": database, "monitor_all": self.monitor_all}


class Deployment:
    def __init__(self, installation: Installation, site: Site, nodes: int) -> None:
        self._installation = installation
        # Nothing dials a node's database over TCP, so any port will do.
        ports = {f"hv{number + 1}/ovsdb": 0 for number in range(nodes)}
        plan = Plan(nodes, Datapath.DUMMY, ports, environment={}, python=sys.executable)
        self._wires = Wires(site, plan)
        self.nodes = [Node(site, plan, number + 1) for number in range(nodes)]
        self.central = Processes(site.hosts / "central")
        self.agents = [node.processes / "ovn-controller" for node in self.nodes]
        self.north, self.south = (self.central.path / f"{name}.sock" for name in ("nb", "sb"))

    def build(self) -> None:
        self.central.path.mkdir(parents=True)
        for socket in (self.north, self.south):
            schema = self._installation.prefix / f"share/ovn/ovn-{socket.stem}.ovsschema"
            run("ovsdb-tool", "create", str(socket.with_suffix(".db")), str(schema))
        self._wires.create()
        with ThreadPoolExecutor(_PARALLEL_BUILDS) as pool:
            list(pool.map(self._build_node, self.nodes))

    def start(self) -> None:
        variables = _own_folders(self.central.path)
        for socket in (self.north, self.south):
            socket.unlink(missing_ok=True)
            server = [self._installation.ovsdb_server, str(socket.with_suffix(".db")), *_LOGGING]
            (self.central / socket.stem).start(
                [*server, f"--remote=punix:{socket}"], variables, socket.exists
            )
        northd = ["ovn-northd", f"--ovnnb-db=unix:{self.north}", f"--ovnsb-db=unix:{self.south}", *_LOGGING]
        (self.central / "ovn-northd").start(northd, variables, lambda: True)
        for node, agent in zip(self.nodes, self.agents, strict=True):
            command = ["ovn-controller", f"unix:{node.ovs.folder}/db.sock", *_LOGGING]
            agent.start(command, _own_folders(node.ovs.folder), lambda: True)

    def kill(self) -> None:
        for processes in (*self.agents, self.central):
            processes.kill()

    def agent_pids(self) -> list[int]:
        pids = [pid for agent in self.agents if (pid := agent.server_pid())]
        if len(pids) < len(self.agents):
            raise LabError("An ovn-controller has ended. The machine may be short of memory.")
        return pids

    def _build_node(self, node: Node) -> None:
        node.build(self._wires, self.nodes)
        settings = {
            "system-id": node.name,
            "hostname": node.name,
            "ovn-remote": f"unix:{self.south}",
            "ovn-encap-type": "geneve",
            "ovn-encap-ip": node.tunnel_ip,
            "ovn-bridge-datapath-type": Datapath.DUMMY,
            "ovn-bridge-mappings": ",".join(map(":".join, node.bridge_mappings.items())),
            "ovn-cms-options": "enable-chassis-as-gw" if node.gateway else "",
            "ovn-monitor-all": str(self._installation.monitor_all).lower(),
            # A busy machine would miss probes, and pay for the reconnections.
            "ovn-remote-probe-interval": "0",
            "ovn-openflow-probe-interval": "0",
        }
        pairs = (f'external_ids:{key}="{value}"' for key, value in settings.items())
        node.ovs.vsctl("set", "Open_vSwitch", ".", *pairs)


@contextmanager
def deployed(installation: Installation, nodes: int) -> Iterator[Deployment]:
    with tempfile.TemporaryDirectory(prefix="baryon-") as folder:
        site = Site(Path(folder).resolve() / "lab")
        try:
            deployment = Deployment(installation, site, nodes)
            deployment.build()
            deployment.start()
            yield deployment
        finally:
            remove(site.folder)


def _own_folders(folder: Path) -> dict[str, str]:
    """So that no daemon finds the machine's own Open vSwitch or OVN."""
    kinds = ("RUN", "LOG", "DB", "SYSCONF")
    return {f"{project}_{kind}DIR": str(folder) for project in ("OVS", "OVN") for kind in kinds}
