"""A whole cloud as a Mininet network."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Self

from mininet.link import Intf, TCLink
from mininet.topo import SingleSwitchTopo, Topo

from controller.lab.api import Api
from controller.lab.errors import LabError
from controller.lab.guest import Guest
from controller.lab.host import Host
from controller.lab.lab import Lab
from controller.lab.mininet import underlay
from controller.lab.mininet.network import Network
from controller.lab.mininet.parts import Cable, LabHost, UnderlaySwitch
from controller.lab.node import UNDERLAY_BRIDGE
from controller.lab.pair import Pair
from controller.lab.plan import MANAGEMENT, PUBLIC, Site
from controller.lab.processes import Processes, environment
from controller.lab.sessions import await_sessions
from controller.lab.sweeper import swept_folder
from controller.lab.wires import socket_name

_PROGRAMS = {"mnexec": "mininet", "ifconfig": "net-tools", "iperf": "iperf"}
_WITNESSES = 3


class Cloud(Network):
    """A lab whose underlay is a Mininet topology, and whose guests are Mininet's `hosts`.

    While it runs, this thread is in a namespace of the lab, which Mininet takes for the machine's own.
    """

    lab: Lab

    def __init__(
        self, underlay: Topo | None = None, controllers: int = 1, settings: Mapping[str, object] | None = None
    ) -> None:
        super().__init__(switch=UnderlaySwitch, link=TCLink, controller=None)
        self._underlay = underlay or SingleSwitchTopo(3)
        self._controllers, self._settings = controllers, settings
        self._pair: Pair | None = None
        self._guests: dict[tuple[str, str, str], Cable] = {}
        self._running = ExitStack()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Start the controllers, the hypervisors and the underlay, or leave nothing."""
        if os.geteuid() != 0:
            raise LabError("Mininet needs root. Use sudo.")
        if self._controllers not in (1, 2):
            raise LabError(f"A cloud has 1 or 2 controllers, not {self._controllers}.")
        underlay.check(self._underlay)
        with ExitStack() as running:
            running.callback(self._close_shells)
            folder = running.enter_context(swept_folder())
            running.enter_context(_environment_for(folder))
            _check_programs()
            nodes = len(self._underlay.hosts())
            self.lab = Lab.up(folder, nodes, settings=self._settings, controllers=self._controllers)
            running.callback(self.lab.api.http.close)
            if self.lab.database:
                self._pair = running.enter_context(closing(Pair(self.lab)))
            running.enter_context(self.lab.wires.entered())
            self._add_infrastructure()
            underlay.lay(self._underlay, self.lab, self)
            self.built = True
            self._running = running.pop_all()

    def stop(self) -> None:
        self._running.close()

    @property
    def api(self) -> Api:
        """The leader's."""
        return self._pair.find_leader() if self._pair else self.lab.api

    def leader(self) -> str:
        url = self.api.url
        return next(name for name, controller in self.lab.controllers.items() if controller.url == url)

    def gateway_of(self, router: str) -> str:
        """The hypervisor that does a router's source NAT."""
        for found in self.api.list("router", name=router):
            for agent in self.api.call("GET", f"/v2.0/routers/{found['id']}/l3-agents")["agents"]:
                if agent["ha_state"] == "active":
                    return str(agent["host"])
        raise LabError(f"No router named {router!r} has a gateway.")

    def settle(self) -> None:
        """Wait until the switches hold every change, and whatever stands by is ready to take over."""
        if self._pair and all(each.server.server_pid() for each in self.lab.controllers.values()):
            self._pair.settle()
        self.api.converge()
        gateways = [node for node in self.lab.nodes.values() if node.gateway]
        if len(gateways) > 1 and any(router["external_gateway_info"] for router in self.api.list("router")):
            witnesses = min(len(self.lab.nodes) - len(gateways), _WITNESSES)
            await_sessions(gateways, peers=len(gateways) - 1 + witnesses)

    def plug(self, port_id: str, hypervisor: str, name: str, dhcp: bool = False) -> LabHost:
        """Start a guest on a port."""
        if name in self:
            raise LabError(f"The cloud already has a node named {name}. Choose another name.")
        self.lab.api = self.api
        self.lab.plug(port_id, hypervisor, name, dhcp)
        self.follow_guests()
        host: LabHost = self[name]
        return host

    def follow_guests(self) -> None:
        """Catch up with `baryon lab plug` and `unplug`."""
        plugged = {(name, guest.node.name, guest.port_id): guest for name, guest in self.lab.guests.items()}
        for gone in self._guests.keys() - plugged.keys():
            cable = self._guests.pop(gone)
            self.links.remove(cable)
            cable.intf2.node.delIntf(cable.intf2)
            cable.intf1.node.delIntf(cable.intf1)
            self.delHost(cable.intf1.node)
        for key, guest in plugged.items():
            if guest.name not in self:
                self._guests[key] = self._add_guest(guest)

    def configLinkStatus(self, src: str, dst: str, status: str) -> None:
        ends = [end for pair in self.node(src).connectionsTo(self.node(dst)) for end in pair]
        if not ends:
            raise LabError(f"There is no link between {src} and {dst}.")
        for end in ends:
            # A guest only loses its carrier: with its own end down, it would forget its routes.
            if end.node not in self.hosts and (complaint := end.ifconfig(status)):
                raise LabError(f"{end.node} could not set {end} {status}: {complaint.strip()}")

    def _add_infrastructure(self) -> None:
        lab = self.lab
        for wire in (MANAGEMENT, PUBLIC):
            self.nameToNode[wire] = LabHost(wire, lab.wires)
        for host in (*lab.controllers.values(), *([lab.database] if lab.database else [])):
            self._add_cable(self._add_node(host), MANAGEMENT, MANAGEMENT)
        self._add_cable(self._add_node(lab.outside), "eth0", PUBLIC)
        for host in lab.nodes.values():
            hypervisor = self._add_node(host)
            Intf(UNDERLAY_BRIDGE, hypervisor).updateAddr()  # the first, so its name means its tunnel address
            for wire in (MANAGEMENT, PUBLIC):
                self._add_cable(hypervisor, wire, wire)

    def _add_node(self, host: Host) -> LabHost:
        node = self.nameToNode[host.name] = LabHost(host.name, host)
        return node

    def _add_cable(self, node: LabHost, interface: str, wire: str) -> None:
        self.links.append(Cable(node, interface, self[wire], socket_name(node.place, wire)))

    def _add_guest(self, guest: Guest) -> Cable:
        self.hosts.append(node := self._add_node(guest))
        self.links.append(cable := Cable(node, "eth0", self[guest.node.name], guest.tap))
        return cable

    def _close_shells(self) -> None:
        for node in self.values():
            node.terminate()


@contextmanager
def _environment_for(folder: Path) -> Iterator[None]:
    """Mininet passes our environment on to all that it starts, and the mark in it makes that the lab's."""
    before = dict(os.environ)
    path = os.pathsep.join([str(Path(sys.executable).parent), environment({})["PATH"]])
    os.environ.update(Processes(Site(folder).state / "mininet").mark, PATH=path, no_proxy="*")
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def _check_programs() -> None:
    for program, package in _PROGRAMS.items():
        if not shutil.which(program):
            raise LabError(
                f"{program}, of Debian's {package}, is not installed. `./run mininet` installs it."
            )
