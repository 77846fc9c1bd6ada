"""What a node's Open vSwitch database says. It is never stored."""

from collections.abc import Mapping
from dataclasses import dataclass

from controller.model.record import Record


@dataclass(frozen=True, slots=True, kw_only=True)
class Interface(Record):
    """An interface of the integration bridge that has an `iface-id` and a port number.

    The id is `NODE_ID/NAME`.
    """

    node_id: str
    name: str
    port_id: str
    ofport: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Patch:
    """A pair of patch ports between the integration bridge and `bridge`."""

    bridge: str
    integration_name: str
    integration_ofport: int
    far_name: str
    far_ofport: int


@dataclass(frozen=True, slots=True, kw_only=True)
class TunnelPort:
    network_type: str
    name: str
    ofport: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Switch(Record):
    """A node's bridges, once Baryon has set them up. The id is the node's."""

    tunnel_patch: Patch
    tunnel_ports: tuple[TunnelPort, ...]
    # These only send, and copy a packet's DSCP to the outer header.
    marking_ports: tuple[TunnelPort, ...] = ()
    # By physical network. A mapping whose bridge is missing is left out.
    provider_patches: tuple[tuple[str, Patch], ...]
    # The names that are "true" in the datapath's capabilities, such as `nd_ext`.
    capabilities: frozenset[str]
    datapath_type: str
    # The userspace datapath drops a packet that needs more.
    most_recirculations: int | None = None
    # Before Open vSwitch 3.3, NAT that changes nothing can crash the userspace datapath.
    has_null_snat: bool = True

    def tunnel_type(self, ofport: int) -> str | None:
        ports = self.tunnel_ports + self.marking_ports
        return next((each.network_type for each in ports if each.ofport == ofport), None)


@dataclass(frozen=True, slots=True, kw_only=True)
class Link:
    name: str
    mtu: int


@dataclass(frozen=True, slots=True, kw_only=True)
class LinkMtus(Record):
    """A node's interfaces to physical networks, as far as its switch has them. The id is the node's."""

    # By physical network, and under None for the underlay: the one with the smallest MTU.
    smallest: Mapping[str | None, Link]


@dataclass(frozen=True, slots=True, kw_only=True)
class MigrationSignal(Record):
    """A migrating guest has just spoken on this node. It lasts for one pass. The id is the port's."""

    node_id: str
