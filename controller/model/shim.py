"""The shims, what they should run, and what they say of it."""

from collections.abc import Mapping
from dataclasses import dataclass

from controller.model.declaration import attribute, declare
from controller.model.dhcp import DhcpOption
from controller.model.record import Record
from controller.model.resource import Resource


@declare("shim", unique=(("node_id",),))
@dataclass(frozen=True, slots=True, kw_only=True)
class Shim(Resource):
    """Stored when a node's shim first connects. The API shows it as a DHCP agent."""

    node_id: str = attribute(references="nodes")
    alive: bool = attribute(True)
    # False as soon as it is missed. It stays `alive`, and keeps its services, for `node_timeout` more.
    connected: bool = attribute(True)
    admin_state_up: bool = attribute(True)


@dataclass(frozen=True, slots=True, kw_only=True)
class ShimSettings(Record):
    """There is exactly one: the server's settings, as far as rules need them."""

    id: str = "shims"
    metadata_address: str
    dns_domain: str
    lease_seconds: int


@dataclass(frozen=True, slots=True)
class ServedSubnet:
    id: str
    cidr: str
    options: tuple[DhcpOption, ...]
    stateless: bool = False


@dataclass(frozen=True, slots=True)
class SubnetRoute:
    destination: str
    # Empty for a destination on the link.
    nexthop: str
    subnet_id: str


@dataclass(frozen=True, slots=True)
class Dhcp:
    subnets: tuple[ServedSubnet, ...]
    domain: str
    lease_seconds: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Proxy(Record):
    """Asks for an haproxy behind a port, on the node that the port is bound to. The id is the port's."""

    config: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Namespace(Record):
    """What a shim runs behind one port. The id is the port's."""

    node_id: str
    network_id: str
    mac: str
    mtu: int
    addresses: tuple[str, ...]
    routes: tuple[SubnetRoute, ...]
    dhcp: Dhcp | None = None
    metadata_address: str = ""
    haproxy: str = ""

    @property
    def interface(self) -> str:
        return f"shim{self.id[:11]}"


@dataclass(frozen=True, slots=True)
class GuestAddress:
    address: str
    hostname: str
    leased: bool
    # What DNS knows it as, unless that is its host name, alone and in the network's domain.
    names: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Guest(Record):
    """A port as its network's DHCP, DNS and metadata servers know it. The id is the port's."""

    network_id: str
    mac: str
    addresses: tuple[GuestAddress, ...]
    options: tuple[DhcpOption, ...]
    instance_id: str
    project_id: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Applied(Record):
    """A shim has carried out a record, or has failed to. The id is `applied_id`."""

    record: Namespace | Guest
    problem: str = ""
    # haproxy's proxy, server and status.
    statuses: tuple[tuple[str, str, str], ...] = ()
    # The id of each subnet or port that a daemon would not take whole, and why.
    refused: tuple[tuple[str, str], ...] = ()


def applied_id(node_id: str, model: type[Record], record_id: str) -> str:
    return f"{node_id}/{model.__name__}/{record_id}"


@dataclass(frozen=True, slots=True, kw_only=True)
class NamespaceState(Record):
    """What the shim that should run a namespace last said of it. The id is the port's."""

    node_id: str
    # Whether that was about the namespace as it is wanted now.
    current: bool
    problem: str
    statuses: tuple[tuple[str, str, str], ...]
    refused: Mapping[str, str]
