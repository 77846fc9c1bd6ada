"""Every packet field and register that a flow may name."""

from dataclasses import dataclass
from functools import lru_cache
from ipaddress import IPv6Address
from typing import NamedTuple

from controller.model.address_scope import AddressScope
from controller.model.network import Network
from controller.model.port import Port
from controller.model.resource import Resource
from controller.model.router import Router


class Masked(NamedTuple):
    value: int
    mask: int


# A number, a MAC, an IP address, a CIDR or a masked number.
Value = int | str | Masked


@dataclass(frozen=True, slots=True, eq=False)
class Field:
    """`bits` bits, from `offset`, of the OpenFlow field `oxm`."""

    name: str
    oxm: str
    bits: int
    offset: int = 0
    # The kind of resource whose key it holds, which `baryon flows` then names.
    key_of: type[Resource] | None = None

    @property
    def is_register(self) -> bool:
        return "reg" in self.oxm or self.oxm == "metadata"

    def parse(self, value: Value) -> Masked:
        if isinstance(value, int):
            return Masked(value, (1 << self.bits) - 1)
        return _parse_address(value, self.bits) if isinstance(value, str) else value

    def __repr__(self) -> str:
        return self.name


MAC_BITS = 48
IPV6_BITS = 128
# A 128-bit register holds an IPv4 address as ::ffff:a.b.c.d.
IPV4_MAPPED = Masked(0xFFFF << 32, (1 << IPV6_BITS) - (1 << 32))


@lru_cache(maxsize=1 << 10)  # several of a port's flows name each of its addresses
def _parse_address(text: str, bits: int) -> Masked:
    """`ip_interface` would take longer than all the rest of a flow's encoding."""
    if bits == MAC_BITS:
        return Masked(int(text.replace(":", ""), 16), (1 << MAC_BITS) - 1)
    host, _, prefix = text.partition("/")
    size = IPV6_BITS if ":" in host else 32
    packed = IPv6Address(host).packed if ":" in host else bytes(map(int, host.split(".")))
    if 8 * len(packed) != size:
        raise ValueError(f"{text!r} is neither an IP address nor a CIDR")
    mask = (1 << size) - (1 << size - int(prefix or size))
    value = int.from_bytes(packed) & mask
    return Masked(value | IPV4_MAPPED.value, mask | IPV4_MAPPED.mask) if size < bits else Masked(value, mask)


FIELDS: dict[str, Field] = {}


def _field(
    name: str, bits: int, oxm: str = "", offset: int = 0, key_of: type[Resource] | None = None
) -> Field:
    FIELDS[name] = Field(name, oxm or name, bits, offset, key_of)
    return FIELDS[name]


# In the order in which Open vSwitch writes a match, so that a dumped flow has the bytes that were sent.
CONJUNCTION = _field("conjunction", 32, "conj_id")
IN_PORT = _field("in_port", 32)
ETH_SRC = _field("eth_src", 48)
ETH_DST = _field("eth_dst", 48)
ETH_TYPE = _field("eth_type", 16)
VLAN = _field("vlan", 16, "vlan_vid")
VLAN_PRIORITY = _field("vlan_priority", 8, "vlan_pcp")
IPV4_SRC = _field("ipv4_src", 32)
IPV4_DST = _field("ipv4_dst", 32)
IPV6_SRC = _field("ipv6_src", 128)
IPV6_DST = _field("ipv6_dst", 128)
FRAGMENT = _field("fragment", 8, "ip_frag")
DSCP = _field("dscp", 8, "ip_dscp")
TTL = _field("ttl", 8, "nw_ttl")
IP_PROTO = _field("ip_proto", 8)
TCP_SRC = _field("tcp_src", 16)
TCP_DST = _field("tcp_dst", 16)
TCP_FLAGS = _field("tcp_flags", 16)
UDP_SRC = _field("udp_src", 16)
UDP_DST = _field("udp_dst", 16)
SCTP_SRC = _field("sctp_src", 16)
SCTP_DST = _field("sctp_dst", 16)
ICMPV4_TYPE = _field("icmpv4_type", 8)
ICMPV4_CODE = _field("icmpv4_code", 8)
ICMPV6_TYPE = _field("icmpv6_type", 8)
ICMPV6_CODE = _field("icmpv6_code", 8)
ND_TARGET = _field("nd_target", 128, "ipv6_nd_target")
ND_SLL = _field("nd_sll", 48, "ipv6_nd_sll")
ND_TLL = _field("nd_tll", 48, "ipv6_nd_tll")
ND_FLAGS = _field("nd_flags", 32, "nd_reserved")
ND_OPTION = _field("nd_option", 8, "nd_options_type")
ARP_OP = _field("arp_op", 16)
ARP_SPA = _field("arp_spa", 32)
ARP_TPA = _field("arp_tpa", 32)
ARP_SHA = _field("arp_sha", 48)
ARP_THA = _field("arp_tha", 48)
TUNNEL_KEY = _field("tunnel_key", 64, "tunnel_id")
TUNNEL_SRC = _field("tunnel_src", 32, "tun_ipv4_src")
TUNNEL_DST = _field("tunnel_dst", 32, "tun_ipv4_dst")

# Registers. Patch ports clear them, so each bridge fills its own.
NETWORK = _field("network", 32, "xreg0", key_of=Network)  # the one that the frame is on
SOURCE = _field("source", 32, "xreg0", 32, key_of=Port)  # the one that it came from, or `uplink_key`
TARGET = _field("target", 32, "xreg1", key_of=Port)  # the one that it goes to; on br-tun, a node's address
ROUTER = _field("router", 32, "xreg1", 32, key_of=Router)  # the one that it entered, by `target`
MAC = _field("mac", 48, "xreg2")  # the key or the result of a look-up
PACKET_IN = _field("packet_in", 8, "xreg2", 48)  # why it is sent to the controller
TAP_EVENT = _field("tap_event", 2, "xreg2", 56)  # on a tap's copy: what has happened to the packet
TAP_FILTER = _field("tap_filter", 2, "xreg2", 58)  # which filter did that
TAP_REASON = _field("tap_reason", 4, "xreg2", 60)  # and why it dropped it
FROM_UPLINK = _field("from_uplink", 1, "xreg3")
FROM_OUTSIDE = _field("from_outside", 1, "xreg3", 1)
TO_OUTSIDE = _field("to_outside", 1, "xreg3", 2)
TRANSLATED = _field("translated", 1, "xreg3", 3)  # its destination has been through NAT
TO_TRANSLATE = _field("to_translate", 1, "xreg3", 4)  # its source will go through NAT
TOO_BIG = _field("too_big", 1, "xreg3", 5)
BORROWED_MAC = _field("borrowed_mac", 1, "xreg3", 6)  # its source MAC is a router's from another node
CLEARED = _field("cleared", 1, "xreg3", 7)  # it has passed the fence
FLOOD_LIST = _field("flood_list", 5, "xreg3", 16)
MARKED = _field("marked", 1, "xreg3", 21)  # the cloud has set its DSCP, which the underlay may therefore see
FRAGMENT_CHECK = _field("fragment_check", 2, "xreg3", 22)  # whether conntrack gave back what it was given
ARRIVING = _field("arriving", 1, "xreg3", 8)  # the packet goes to `guest`, and does not come from it
FLOODED = _field("flooded", 1, "xreg3", 9)  # `guest` is one of many that are offered it
FORGED = _field("forged", 1, "xreg3", 10)  # it claims a source that is not `guest`'s
INGRESS = _field("ingress", 1, "xreg3", 11)  # the direction of the rules that judge it
HEADLESS = _field("headless", 1, "xreg3", 12)  # it is a later fragment, which shows no ports
FAMILY = _field("family", 3, "xreg3", 13)  # the IP version of `address`, in a claim to a source
PROTOCOL = _field("protocol", 8, "xreg3", 24)  # the IP protocol that the rules judge
SERVICE = _field("service", 16, "xreg3", 32)  # the server's port, or ICMP's code
MESSAGE_TYPE = _field("message_type", 8, "xreg3", 48)  # ICMP's type
EXIT = _field("exit", 32, "xreg4", key_of=Port)  # the router's, that it leaves by
SCOPE = _field("scope", 32, "xreg4", 32, key_of=AddressScope)  # the one that it came from
GUEST = _field("guest", 32, "xreg5", key_of=Port)  # the one whose security is applied
OUTLET = _field("outlet", 16, "xreg5", 32)  # that port's number on the switch
ZONE = _field("zone", 16, "xreg5", 48)  # that port's conntrack zone
ADDRESS = _field("address", 128, "xxreg3")  # the address that is looked up, of either family

CT_STATE = _field("ct_state", 32)
CT_ZONE = _field("ct_zone", 16)
CT_MARK = _field("ct_mark", 32)
# The MACs of the frame that a connection was committed with, if `Ct.save_macs` asked for them.
CT_ETH_SRC = _field("ct_eth_src", 48, "ct_label")
CT_ETH_DST = _field("ct_eth_dst", 48, "ct_label", 64)
CT_IPV4_SRC = _field("ct_ipv4_src", 32, "ct_nw_src")
CT_IPV4_DST = _field("ct_ipv4_dst", 32, "ct_nw_dst")
CT_IPV6_SRC = _field("ct_ipv6_src", 128)
CT_IPV6_DST = _field("ct_ipv6_dst", 128)
CT_PROTO = _field("ct_proto", 8, "ct_nw_proto")
CT_TP_SRC = _field("ct_tp_src", 16)
CT_TP_DST = _field("ct_tp_dst", 16)
STAGES = _field("stages", 48, "metadata")  # a register, with a bit for each stage that the packet has passed
# Zero in every packet. Its masks tell apart the flows that share out a long list of conjunctions.
OVERFLOW = _field("overflow", 16, "metadata", 48)
# `in_port` as an action can write it.
ARRIVAL_PORT = _field("arrival_port", 16, "in_port_nxm")

_SPARE_OXM, _SPARE_END = "xreg3", 64


def register(name: str, bits: int) -> Field:
    """Give a plugin some of the spare bits."""
    offset = max(each.offset + each.bits for each in FIELDS.values() if each.oxm == _SPARE_OXM)
    if name in FIELDS:
        raise ValueError(f"the field {name} exists")
    if offset + bits > _SPARE_END:
        raise ValueError(f"the register {name} needs {bits} bits, and {_SPARE_END - offset} are left")
    return _field(name, bits, _SPARE_OXM, offset)
