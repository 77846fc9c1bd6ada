"""Why a packet may be dropped. Each value ends the sentence "It was dropped because ..."."""

from enum import Enum


class DropReason(Enum):
    """A feature declares its own in a subclass."""


def every_reason() -> list[DropReason]:
    return [reason for family in DropReason.__subclasses__() for reason in family]


class Reason(DropReason):
    """Those of the nodes, and those that several features give."""

    UNKNOWN_PORT = "it came from an interface or VLAN that belongs to no live port or network"
    PORT_CLOSED = "its port is not live on this node"
    TAGGED_FRAME = "it has a VLAN tag, which only a VLAN-transparent network carries, and no router"
    NOT_HERE = "it came from another node or a physical network, and its destination is not on this node"
    NO_UPLINK = "this node does not reach the destination's network"
    UNKNOWN_PEER = "it came through a tunnel from an address that is no node's"
    UNKNOWN_TUNNEL_KEY = "its tunnel key belongs to no network on this node"
    STALE_PEER = "its sender still uses this tunnel key for a deleted network"
    UNKNOWN_VLAN = "its local VLAN belongs to no network on this bridge"
    NOT_ROUTABLE = "a router does not forward a packet of that kind, or between those addresses"
    TOO_BIG = "it is larger than the next network's MTU"
    NO_GATEWAY = "it must pass the router's gateway node, and no such node reaches both networks"
    UNKNOWN_NEIGHBOUR = "the MAC of its next hop is not known"
    NOT_IP = "a port with port security carries only IP and ARP"
    INVALID_CONNECTION = "conntrack finds that it neither starts a connection nor fits one"
    STRAY_FRAGMENT = "conntrack released it, a fragment, along with a packet of another port or router"
    NO_PEERS = "no other node has a port on the network"
