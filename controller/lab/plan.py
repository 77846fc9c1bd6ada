"""What a lab is made of, and the addresses that it uses."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass
from ipaddress import IPv4Interface, IPv4Network
from pathlib import Path

from controller.lab.namespace import Namespace
from controller.lab.openvswitch import Datapath

MAX_NODES = 500
GATEWAYS = 2

MANAGEMENT = "mgmt"
UNDERLAY = "underlay"
PUBLIC = "public"
PHYSNET1 = "physnet1"
PROVIDER_BRIDGES = {PUBLIC: "br-ex", PHYSNET1: "br-vlan"}
PHYSNET1_VLANS = (100, 199)

# From the range set aside for benchmarks, so that the usual private and documentation ranges stay free.
MANAGEMENT_SUBNET = IPv4Network("198.18.0.0/22")
UNDERLAY_SUBNET = IPv4Network("198.19.0.0/22")
METADATA_ADDRESS = "198.18.169.254"
# The stand-in for Nova's metadata service runs on mgmt.
NOVA_ADDRESS, NOVA_PORT, NOVA_SECRET = str(MANAGEMENT_SUBNET[1]), 8775, "lab"
SHIM_STATES = Path("/run")
OUTSIDE_ADDRESSES = ("203.0.113.1/24", "2001:db8:ff::1/64")


def address_in(subnet: IPv4Network, number: int) -> IPv4Interface:
    return IPv4Interface((subnet[number], subnet.prefixlen))


def default_folder() -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    return Path(os.environ.get("BARYON_LAB") or state / "baryon/lab")


@dataclass(frozen=True)
class Site:
    """Where a lab keeps things. Every name follows from the folder, so a broken lab can still be found."""

    folder: Path

    @property
    def state(self) -> Path:
        """All that the lab writes is below this, so the folder may hold the user's own files too."""
        return self.folder / "baryon-lab"

    @property
    def hosts(self) -> Path:
        return self.state / "hosts"

    @property
    def plan(self) -> Path:
        return self.state / "plan.json"

    @property
    def namespace_prefix(self) -> str:
        return f"baryon-{hashlib.sha256(os.fsencode(self.folder)).hexdigest()[:10]}-"

    def shim_state(self, node: str) -> Path:
        """Outside the folder, because dnsmasq runs as nobody, and a socket's path must be short."""
        return SHIM_STATES / (self.namespace_prefix + node)

    def namespace(self, host: str) -> Namespace:
        return Namespace(self.namespace_prefix + host)


@dataclass(frozen=True)
class Plan:
    """What `up` decided, kept so that a unit starts again just as it first did."""

    nodes: int
    datapath: Datapath
    # TCP ports, by "HOST/SERVICE". Only a sandbox has any: in a namespace the usual ones are free.
    ports: dict[str, int]
    # The controllers' environment, and the interpreter that runs them.
    environment: dict[str, str]
    python: str
    controllers: int = 1
    # Of a Neutron that the controllers follow, and that asks for no token. Ports are bound there.
    neutron_url: str = ""

    @property
    def sandbox(self) -> bool:
        return self.datapath is Datapath.DUMMY

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=2))

    @classmethod
    def load(cls, path: Path) -> "Plan":
        saved = json.loads(path.read_text())
        return cls(**{**saved, "datapath": Datapath(saved["datapath"])})
