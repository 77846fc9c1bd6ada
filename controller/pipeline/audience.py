"""Who needs what. An app addresses its flows to an audience, and the engine knows the nodes in it."""

from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from controller.pipeline.flow import Flow


class Pool(StrEnum):
    """Numbers that each node hands out by itself."""

    VLAN = "local VLAN"
    ZONE = "conntrack zone"
    METER = "meter"


@dataclass(frozen=True, slots=True)
class Claim:
    """Each node of the audience keeps a lease from `pool` for `owner`."""

    pool: Pool
    owner: str
    segment: str = ""


# As a claim's segment: the zone is kept empty for a later claim, which then waits for no flush.
RESERVED = "reserved"


@dataclass(frozen=True, slots=True)
class Meter:
    number: int
    # Both count packets, or kilobits. The rate is for a second.
    rate: int
    burst: int
    kilobits: bool = False

    @property
    def rate_text(self) -> str:
        return f"{self.rate} {'kbit' if self.kilobits else 'packets'}/s"


class MeterCounters(NamedTuple):
    # Packets, in the `age` seconds since the switch was given the meter.
    offered: int = 0
    stopped: int = 0
    age: float = 0


# A meter's number is this plus its lease's. Those below bound what is sent to the controller.
LEASED_METERS = 65536


class Audience(NamedTuple):
    kind: str
    id: str

    def gets(self, *items: "Item") -> "Parcel":
        """An audience among the items means that these nodes join it too."""
        return tuple.__new__(Parcel, (self, items))


Item = Flow | Claim | Meter | Audience


class Parcel(NamedTuple):
    audience: Audience
    items: tuple[Item, ...]


EVERY_NODE = Audience("everyone", "")


@lru_cache(maxsize=1 << 14)  # most items are one node's, and each keeps its audience
def node(node_id: str) -> Audience:
    return Audience("node", node_id)


def hosts_of(network_id: str) -> Audience:
    """The nodes with a guest on the network."""
    return Audience("hosts", network_id)


def nodes_on(network_id: str) -> Audience:
    """The nodes that switch the network's frames."""
    return Audience("network", network_id)


def users_of(plugin: str) -> Audience:
    """The nodes that divert something to the plugin's tables."""
    return Audience("plugin", plugin)


def lease_id(node_id: str, pool: str, owner: str) -> str:
    return f"{node_id}/{pool}/{owner}"


def resource_of(owner: str) -> str:
    """A claim's owner is a resource's id, which may be followed by a slash and what the number is for."""
    return owner.partition("/")[0]


def gateways_of(router_id: str) -> Audience:
    """The router's gateway node and its standbys, if it has any."""
    return Audience("gateways", router_id)


def nodes_routing(router_id: str) -> Audience:
    """The nodes with a guest behind the router, and its gateway node."""
    return Audience("router", router_id)
