"""A whole cloud on one machine."""

import os
import re
import shutil
import signal
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

import httpx

from controller.lab.api import Api
from controller.lab.control_plane import SERVICES, Controller, controller_environment
from controller.lab.database import Database, kill_cluster
from controller.lab.errors import BadName, LabError
from controller.lab.guest import RECORD, Guest
from controller.lab.host import Client, Host, Machine
from controller.lab.loopback import is_listening, spare_port
from controller.lab.namespace import NAMESPACES, Namespace
from controller.lab.node import Node
from controller.lab.openvswitch import Datapath
from controller.lab.plan import (
    MANAGEMENT,
    MANAGEMENT_SUBNET,
    MAX_NODES,
    METADATA_ADDRESS,
    OUTSIDE_ADDRESSES,
    PUBLIC,
    SHIM_STATES,
    Plan,
    Site,
    address_in,
)
from controller.lab.processes import Processes, environment
from controller.lab.shim import Shim, start_nova
from controller.lab.waiting import wait_until
from controller.lab.wires import Wires

T = TypeVar("T")

_HOST_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}")
_PARALLEL_BUILDS = 8
_GLANCE_SECONDS = 1.0


@dataclass(frozen=True)
class Unit:
    """A part that can fail."""

    processes: Processes
    start: Callable[[], None]
    kill: Callable[[], None]
    # If not all of its processes are to freeze.
    freeze: Callable[[], None] | None = None


# A sandbox may have hundreds of switches, which wait for each other to leave a core.
_SANDBOX_SETTINGS = {"gateway_timeout": 1.2}


class Lab:
    """The lab in `folder`. All of its state is there, so any process may open it."""

    def __init__(self, folder: Path) -> None:
        self.site = site = Site(folder.resolve())
        try:
            self.plan = plan = Plan.load(site.plan)
        except (OSError, ValueError):
            raise LabError(f"There is no lab in {site.folder}. Start one with: baryon lab up") from None
        self.wires = Wires(site, plan)
        self.controllers = {
            host.name: host for host in (Controller(site, plan, n + 1) for n in range(plan.controllers))
        }
        self.database = Database(site, plan) if plan.controllers > 1 else None
        self.nodes = {host.name: host for host in (Node(site, plan, n + 1) for n in range(plan.nodes))}
        addresses = [controller.endpoints["grpc"] for controller in self.controllers.values()]
        self.shims = {
            name: Shim(node, addresses)
            for name, node in self.nodes.items()
            if node.gateway and not plan.sandbox
        }
        url = self.controllers["controller1"].url
        self.mgmt = Client(site, plan, "mgmt", _client_environment(url, site, plan))
        self.outside = Machine(site, plan, "outside")
        self.api = Api(url, self.mgmt)

    @classmethod
    def up(
        cls,
        folder: Path,
        nodes: int = 3,
        datapath: Datapath = Datapath.NETDEV,
        settings: Mapping[str, object] | None = None,
        controllers: int = 1,
        clone: Path | None = None,
    ) -> Self:
        """Start a lab, or leave nothing. `settings` are the controller's, named as in its config file.

        The controllers run this very code, or that of another `clone` in which `./run` has been used.
        """
        if not 1 <= nodes <= MAX_NODES:
            raise LabError(f"A lab has 1 to {MAX_NODES} nodes, not {nodes}.")
        sandbox = datapath is Datapath.DUMMY
        if not sandbox and os.geteuid() != 0:
            raise LabError(
                f"The {datapath} datapath needs root. Use sudo, or: baryon lab up --datapath dummy"
            )
        services = [
            "database",
            *(f"controller{n + 1}/{each}" for n in range(controllers) for each in SERVICES),
        ]
        services += [f"hv{n + 1}/ovsdb" for n in range(nodes)]
        plan = Plan(
            nodes=nodes,
            datapath=datapath,
            ports={service: spare_port() for service in services} if sandbox else {},
            environment=controller_environment({**(_SANDBOX_SETTINGS if sandbox else {}), **(settings or {})})
            | ({"PYTHONPATH": str(clone)} if clone else {}),
            python=str(clone / ".venv/bin/python") if clone else sys.executable,
            controllers=controllers,
        )
        site = Site(folder.resolve())
        if site.state.exists():
            raise LabError(
                f"There is already a lab in {site.folder}. End it with `baryon lab down`, "
                "or set BARYON_LAB to another folder."
            )
        try:
            site.state.mkdir(parents=True)
        except OSError as error:
            raise LabError(
                f"Cannot make a lab in {site.folder}: {error.strerror}. Set BARYON_LAB to another folder."
            ) from None
        try:
            _remove_what_runs(site)  # someone may have deleted the folder of a running lab
            plan.save(site.plan)
            lab = cls(folder)
            lab._build()
        except BaseException:
            remove(folder)
            raise
        return lab

    def down(self) -> None:
        self.api.http.close()
        remove(self.site.folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.down()

    @property
    def guests(self) -> dict[str, Guest]:
        records = sorted(self.site.hosts.glob(f"*/{RECORD}"))
        return {record.parent.name: Guest.load(record, self.nodes) for record in records}

    @property
    def hosts(self) -> dict[str, Host]:
        others = {host.name: host for host in (self.mgmt, self.outside, self.wires, self.database) if host}
        return {**others, **self.controllers, **self.nodes, **self.guests}

    @property
    def units(self) -> dict[str, Unit]:
        units = {name: Unit(c.server, c.start, c.server.kill) for name, c in self.controllers.items()}
        if database := self.database:
            units[database.name] = Unit(database.server, database.start, database.server.kill)
        peers = self.nodes.values()
        for name, node in self.nodes.items():
            units[name] = Unit(node.processes, partial(node.power_on, peers), node.power_off)
            units[f"{name}-ovs"] = Unit(node.ovs.processes, partial(node.start_switch, peers), node.ovs.kill)
        for name, shim in self.shims.items():
            # What a shim has started outlives it, but not its node.
            kill, freeze = (
                partial(shim.processes.signal_server, n) for n in (signal.SIGKILL, signal.SIGSTOP)
            )
            units[f"{name}-shim"] = Unit(shim.processes, shim.start, kill, freeze)
            units[name] = replace(units[name], start=partial(_in_turn, units[name].start, shim.start))
        return units

    def api_of(self, controller: str) -> Api:
        return Api(self.controllers[controller].url, self.mgmt)

    def role_of(self, controller: str) -> str | None:
        """None if it does not answer."""
        with (api := self.api_of(controller)).http, suppress(httpx.TransportError):
            return str(api.http.get("/baryon/v1/status", timeout=_GLANCE_SECONDS).json()["role"])
        return None

    def turn_to_living_controller(self) -> None:
        """Point `api` and the clients on mgmt at whichever of a pair answers."""
        running = [each for each in self.controllers.values() if each.server.server_pid()]
        living = next((each for each in running if len(running) == 1 or self.role_of(each.name)), None)
        if living:
            self.api = self.api_of(living.name)
            self.mgmt.variables = _client_environment(living.url, self.site, self.plan)

    def host(self, name: str) -> Host:
        return _named("host", name, self.hosts)

    def kill(self, unit: str) -> None:
        _named("unit", unit, self.units).kill()

    def start(self, unit: str) -> None:
        _named("unit", unit, self.units).start()

    def freeze(self, unit: str) -> None:
        named = _named("unit", unit, self.units)
        (named.freeze or named.processes.freeze)()

    def thaw(self, unit: str) -> None:
        _named("unit", unit, self.units).processes.thaw()

    def plug(self, port_id: str, node: str, name: str, dhcp: bool = False) -> Guest:
        """Bind the port to the node and start a guest on it, as Nova would. Returns once it is ACTIVE."""
        host = _named("node", node, self.nodes)
        api = Api(self.plan.neutron_url, self.mgmt) if self.plan.neutron_url else self.api
        ports = partial(api.list, "port")
        found = ports(id=port_id.lower()) or ports(name=port_id) or ports(name=port_id.lower())
        if len(found) != 1:
            raise BadName(
                f"{len(found) or 'No'} ports have the id or name {port_id!r}. See: openstack port list"
            )
        port_id = (port := found[0])["id"]
        guest = Guest(name, host, port_id)
        self._check_room_for(guest)
        network = api.get("network", port["network_id"])
        for kind, resource in (("port", port), ("network", network)):
            if not resource["admin_state_up"]:
                enable = f"openstack {kind} set --enable {resource['id']}"
                raise LabError(f"The {kind} is disabled, so the instance would be cut off. First: {enable}")
        addresses = [(ip["ip_address"], api.get("subnet", ip["subnet_id"])) for ip in port["fixed_ips"]]
        if dhcp and not (self.shims and any(subnet["enable_dhcp"] for _, subnet in addresses)):
            cause = "None of its subnets has DHCP" if self.shims else "A sandbox has no shims"
            raise LabError(f"{cause}, so port {port_id} would get no lease. Plug it without --dhcp.")
        leased = [each for each in addresses if dhcp and each[1]["enable_dhcp"]]
        binding = {"binding:host_id": guest.node.name, "device_owner": port["device_owner"] or "compute:nova"}
        try:
            guest.plug(port["mac_address"], network["mtu"])
            guest.configure([each for each in addresses if each not in leased])
            api.update("port", port_id, **binding)
            wait_until(
                partial(self._is_active, api, port_id), f"port {port_id} to be ACTIVE on {guest.node.name}"
            )
            guest.ask_dhcp([subnet for _, subnet in leased])
        except BaseException:
            guest.unplug()
            raise
        return guest

    def unplug(self, name: str) -> None:
        _named("instance", name, self.guests).unplug()

    def page_url(self) -> str:
        """Where this machine's browser finds the web page. Except in a sandbox, that takes a forwarder."""
        if self.plan.sandbox:
            return f"{self.api.url}/ui/"
        forwarder, note = self.mgmt.processes / "forwarder", self.mgmt.folder / "forwarder.port"
        if not forwarder.server_pid():
            note.write_text(str(spare_port()))
        port = note.read_text()
        command = self.plan.python, "-m", "controller.lab.forwarder", str(self.site.folder), port
        forwarder.start(command, self.plan.environment, partial(is_listening, int(port)))
        return f"http://127.0.0.1:{port}/ui/"

    def status(self) -> dict[str, Any]:
        return {
            "folder": str(self.site.folder),
            "datapath": self.plan.datapath.value,
            "controllers": {name: controller.describe() for name, controller in self.controllers.items()},
            "database": self.controllers["controller1"].database_url,
            "hosts": {name: host.status() for name, host in self.hosts.items()},
            "metadata_address": METADATA_ADDRESS,
        }

    def _build(self) -> None:
        self.wires.create()
        if self.database:
            self.database.build(self.wires)
        pool = ThreadPoolExecutor(_PARALLEL_BUILDS)
        try:
            builds = [pool.submit(controller.build, self.wires) for controller in self.controllers.values()]
            builds += [
                pool.submit(node.build, self.wires, self.nodes.values()) for node in self.nodes.values()
            ]
            self._build_clients()
            for build in builds:
                build.result()
        finally:
            pool.shutdown(cancel_futures=True)
        for name in self.controllers:
            with (api := self.api_of(name)).http:
                wait_until(partial(api.answers, "/readyz"), f"{name} to be ready")
        self.api.create_many("node", [node.registration() for node in self.nodes.values()])
        with ThreadPoolExecutor() as starters:
            list(starters.map(Shim.start, self.shims.values()))
        agents = partial(self.api.list, "agent", binary="baryon-shim")
        wait_until(lambda: len(agents()) == len(self.shims), "the shims to connect")
        self.api.converge()

    def _build_clients(self) -> None:
        self.mgmt.create()
        self.outside.create()
        if not self.plan.sandbox:
            self.wires.connect(self.mgmt, MANAGEMENT, MANAGEMENT, str(address_in(MANAGEMENT_SUBNET, 1)))
            self.wires.connect(self.outside, PUBLIC, "eth0", *OUTSIDE_ADDRESSES)
            start_nova(self.mgmt)

    def _check_room_for(self, guest: Guest) -> None:
        if not _HOST_NAME.fullmatch(guest.name):
            raise BadName(f"{guest.name!r} is no host name. Use up to 63 letters, digits and hyphens.")
        if guest.name.lower() in map(str.lower, self.hosts):
            raise BadName(f"The lab already has a host named {guest.name}. Choose another name.")
        for other in self.guests.values():
            if (other.node, other.port_id) == (guest.node, guest.port_id):
                raise LabError(
                    f"Port {guest.port_id} is already plugged on {guest.node.name}. "
                    f"Free it with: baryon lab unplug {other.name}"
                )

    def _is_active(self, api: Api, port_id: str) -> bool:
        status = api.get("port", port_id)["status"]
        if status == "ERROR":
            raise LabError(f"Port {port_id} is in ERROR. `baryon status` says why.")
        return bool(status == "ACTIVE")


def remove(folder: Path) -> None:
    """Take away the lab in `folder`, whatever state it is in, and nothing else."""
    site = Site(folder.resolve())
    _remove_what_runs(site)
    if site.state.exists():
        shutil.rmtree(site.state)
        with suppress(OSError):  # the user has files there too
            site.folder.rmdir()


def _remove_what_runs(site: Site) -> None:
    kill_cluster(site)
    Processes(site.state).kill()
    for path in NAMESPACES.glob(f"{site.namespace_prefix}*"):
        Namespace(path.name).delete()
    for path in SHIM_STATES.glob(f"{site.namespace_prefix}*"):
        shutil.rmtree(path)


def _in_turn(*steps: Callable[[], None]) -> None:
    for step in steps:
        step()


def _named(kind: str, name: str, known: Mapping[str, T]) -> T:
    for known_name, thing in known.items():
        if known_name.lower() == name.lower():
            return thing
    raise BadName(f"The lab has no {kind} named {name!r}. It has: {', '.join(known) or 'none'}.")


def _client_environment(url: str, site: Site, plan: Plan) -> dict[str, str]:
    return {
        "OS_AUTH_TYPE": "none",
        "OS_ENDPOINT": url,
        "BARYON_URL": url,
        "BARYON_LAB": str(site.folder),
        "PATH": os.pathsep.join([str(Path(plan.python).parent), environment({})["PATH"]]),
        "no_proxy": "*",
        "NO_PROXY": "*",
    }
