"""Names for the values that flows match and set."""

from collections.abc import Iterator

from controller.pipeline.fields import Masked

ARP, IPV4, IPV6 = 0x0806, 0x0800, 0x86DD
# Of the frames that measure the underlay: an Ethernet type for local use, and a tunnel key of no network.
PROBE, PROBE_KEY = 0x88B5, 0
ICMPV4, TCP, UDP, ICMPV6, SCTP = 1, 6, 17, 58, 132
ROUTER_SOLICITATION, ROUTER_ADVERTISEMENT, NEIGHBOUR_SOLICITATION, NEIGHBOUR_ADVERTISEMENT = range(133, 137)
NO_FRAGMENT, ANY_FRAGMENT = Masked(0, 1), Masked(1, 1)
LATER_FRAGMENT = Masked(2, 2)
ARP_REQUEST, ARP_REPLY = 1, 2
MULTICAST = Masked(1 << 40, 1 << 40)
BROADCAST = "ff:ff:ff:ff:ff:ff"
ETHERNET_HEADER_BYTES = 14
FRESH_TTL = 64
# Neighbour discovery that has crossed a router has less.
FULL_HOP_LIMIT = 255
LINK_LOCAL = "fe80::/10"
# By IP version.
EVERYWHERE = {4: "0.0.0.0/0", 6: "::/0"}

CT_FLAGS = ("new", "established", "related", "reply", "invalid", "tracked", "source_nat", "destination_nat")

UNTAGGED = 0
_TAG_PRESENT = 0x1000
ANY_TAG = Masked(_TAG_PRESENT, _TAG_PRESENT)
# The Ethernet types of 802.1Q and 802.1ad.
TAG_TYPES = (0x8100, 0x88A8)
TAG_BYTES = 4

# In `source`, `target` and `mac`: no table knew the answer.
UNKNOWN = 0
# In `arrival_port`: the frame may leave by the port that it came from.
NO_PORT = 0xFFFF
# On br-int, the numbers of a gateway's pass and of a node's BFD sessions.
PASS_PORT, BFD_PORTS = 65000, range(65001, 65012)
# On br-int, the port by which a gateway sends its standbys copies of packets.
SYNC_PORT = 65012
# In `in_port`: the frame came from a shared interface, and may leave by it again for any port but `source`.
SHARED_PORT = 65100
# Port keys stay below this bit.
UPLINK_BIT = 1 << 31
# In br-tun's `target`: a router's MAC that lives on no node.
NOWHERE = 0xFFFFFFFF
# In `scope`. Nothing may be forwarded in the second.
NO_SCOPE, BEHIND_NAT = 0, 0xFFFFFFFF


def ct_state(**flags: bool) -> Masked:
    """For example `ct_state(tracked=True, new=False)`."""
    bits = {name: 1 << CT_FLAGS.index(name) for name in flags}
    return Masked(sum(bits[name] for name, wanted in flags.items() if wanted), sum(bits.values()))


def tagged(vlan: int) -> int:
    return _TAG_PRESENT | vlan


def uplink_key(local_vlan: int) -> int:
    """What stands in `source` for the far side of a network's patch port."""
    return UPLINK_BIT | local_vlan


def port_blocks(low: int, high: int) -> Iterator[Masked]:
    """The fewest aligned blocks that cover a range."""
    while low <= high:
        size = min(low & -low or 0x10000, 1 << (high - low + 1).bit_length() - 1)
        yield Masked(low, 0x10000 - size)
        low += size
