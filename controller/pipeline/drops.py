"""Why a packet may be dropped. Each value ends the sentence "It was dropped because ..."."""

from enum import Enum


class Reason(Enum):
    UNKNOWN_PORT = "it came from an interface or VLAN that belongs to no live port or network"
    PORT_CLOSED = "its port is not live on this node"
    TAGGED_FRAME = "a guest may not send VLAN-tagged frames"
    NOT_HERE = "it came from another node or the wire, and its destination is not on this node"
    NO_UPLINK = "this node does not reach the destination's network"
    UNKNOWN_PEER = "it came through a tunnel from an address that is no node's"
    UNKNOWN_TUNNEL_KEY = "its tunnel key belongs to no network on this node"
    STALE_PEER = "its sender still uses this tunnel key for a deleted network"
    UNKNOWN_VLAN = "its local VLAN belongs to no network on this bridge"
    NO_PEERS = "no other node has a port on the network"
