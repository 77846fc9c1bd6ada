"""What the engine works out from resources and reports. It is never stored."""

from dataclasses import dataclass, replace
from typing import Any

from controller.model.record import Record


@dataclass(frozen=True, slots=True, kw_only=True)
class Cloud(Record):
    """There is exactly one. The flows that every node has are there for it."""

    id: str = "cloud"


@dataclass(frozen=True, slots=True, kw_only=True)
class LocalVlan(Record):
    """A network as one node knows it. The id is the lease's."""

    node_id: str
    network_id: str
    vlan: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Zone(Record):
    """A conntrack zone that is its owner's alone, and was empty when it got it. The id is the lease's."""

    node_id: str
    owner: str
    number: int


@dataclass(frozen=True, slots=True, kw_only=True)
class LivePort(Record):
    """A guest's port that may pass traffic. The id is the port's."""

    node_id: str
    network_id: str
    key: int
    ofport: int
    zone: int
    # Whether it has a `Subinterface`, and the tag of that.
    shares_interface: bool = False
    vlan: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Subinterface(Record):
    """A plugin has ports share the interface of one of them, each under its tag. The id is a port's."""

    parent_id: str
    # 0 for the parent itself, whose frames have none.
    vlan: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Centralised(Record):
    """A plugin needs one node to route all of a router's packets. The id is that of what needs it."""

    router_id: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Policed(Record):
    """A plugin must see all of a port's packets on the port's own node. The id is the port's."""


@dataclass(frozen=True, slots=True, kw_only=True)
class FlowMac(Record):
    """A MAC that is no port's, and whose frames the flows of one node take."""

    node_id: str
    mac: str


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeError(Record):
    """A node cannot take what a resource needs there."""

    node_id: str
    resource_id: str
    message: str
    # The switch refused one of the resource's flows, so all of them are withheld from it.
    rejected: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class AppError(Record):
    """An app or a rule has raised for a resource, and so gives nothing for it.

    Only verdicts may read one. A port that closed for it would end the failure, and open again.
    """

    resource_id: str
    message: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Verdict(Record):
    """The status that a resource will have once the nodes confirm. The id is the resource's."""

    model: type[Record]
    status: str
    reason: str = ""
    # The node whose confirmation cannot be done without.
    node_id: str = ""

    def applied_to(self, resource: Any) -> Any:
        return resource if resource.status == self.status else replace(resource, status=self.status)


@dataclass(frozen=True, slots=True, kw_only=True)
class MetadataOnly(Record):
    """A network without DHCP whose instances can ask a router for metadata. The id is the network's."""
