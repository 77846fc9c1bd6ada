"""The shims, what they should run, and what they say of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from controller.model.declaration import attribute, declare
from controller.model.record import Record
from controller.model.resource import Resource


@declare("shim", unique=(("node_id",),))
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
class SubnetRoute:
    destination: str
    # Empty for a destination on the link.
    nexthop: str
    subnet_id: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ShimService(Record):
    """Asks for daemons behind a port, on the node that it is bound to. The id is that of what needs them."""

    port_id: str
    # By the name of its module in the shim, each one's config: text, dataclasses and tuples.
    daemons: Mapping[str, Any]
    # Whether they are told of the network's guests.
    serves_guests: bool = False
    # Addresses besides the port's at which they answer the network's guests.
    answers_at: tuple[str, ...] = ()
    # Ports on the same node that are further interfaces of that namespace.
    further_port_ids: tuple[str, ...] = ()
    # The node, for a port that is bound to none because a rule places it.
    node_id: str = ""
    # For an interface that also carries the packets of networks with a larger MTU.
    least_mtu: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Namespace(Record):
    """What a shim runs behind one port. The id is the port's."""

    node_id: str
    network_id: str
    mac: str
    mtu: int
    addresses: tuple[str, ...]
    routes: tuple[SubnetRoute, ...]
    daemons: Mapping[str, Any]
    serves_guests: bool = False
    answers_at: tuple[str, ...] = ()
    # If it is only a further interface of another namespace, that one's id.
    joins: str = ""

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


@dataclass(frozen=True, slots=True)
class GuestOption:
    """As `ShimDhcpOption` in shim.proto."""

    ip_version: int
    name: str
    values: tuple[str, ...]
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Guest(Record):
    """A port as the daemons that serve its network know it. The id is the port's."""

    network_id: str
    mac: str
    addresses: tuple[GuestAddress, ...]
    options: tuple[GuestOption, ...]
    instance_id: str
    project_id: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Applied(Record):
    """A shim has carried out a record, or has failed to. The id is `applied_id`."""

    record: Namespace | Guest
    problem: str = ""
    # What its daemons say: a section of a config, an item in it, and its status.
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
