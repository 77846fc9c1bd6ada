"""The kinds of packet that a guest needs in order to be on a network at all."""

from controller.pipeline.fields import Value
from controller.pipeline.values import (
    ARP,
    FULL_HOP_LIMIT,
    ICMPV6,
    IPV4,
    IPV6,
    LINK_LOCAL,
    NEIGHBOUR_ADVERTISEMENT,
    NEIGHBOUR_SOLICITATION,
    ROUTER_ADVERTISEMENT,
    ROUTER_SOLICITATION,
    UDP,
)

Kind = dict[str, Value]

ETH_TYPES = {4: IPV4, 6: IPV6}
_DHCP_SERVER, _DHCP_CLIENT = 67, 68
_DHCPV6_SERVER, _DHCPV6_CLIENT = 547, 546
_REDIRECT = 137
_LISTENER_QUERY, _LISTENER_REPORT, _LISTENER_DONE, _LISTENER_REPORT_V2 = 130, 131, 132, 143


def icmpv6(icmp_type: int) -> Kind:
    return {"eth_type": IPV6, "ip_proto": ICMPV6, "icmpv6_type": icmp_type}


def _udp(eth_type: int, port: int) -> Kind:
    return {"eth_type": eth_type, "ip_proto": UDP, "udp_dst": port}


def _discovery(icmp_type: int) -> Kind:
    return icmpv6(icmp_type) | {"ttl": FULL_HOP_LIMIT}


# A hypervisor sends this in a guest's name when the guest has moved.
REVERSE_ARP: Kind = {"eth_type": 0x8035}
DHCP_REQUEST = _udp(IPV4, _DHCP_SERVER) | {"udp_src": _DHCP_CLIENT}
MLD = [
    icmpv6(icmp_type) | {"ipv6_dst": "ff00::/8"}
    for icmp_type in (_LISTENER_QUERY, _LISTENER_REPORT, _LISTENER_DONE, _LISTENER_REPORT_V2)
]
# A DHCP client listens to any source port, so all of them count.
SERVERS_ONLY = [
    _udp(IPV4, _DHCP_CLIENT),
    _udp(IPV6, _DHCPV6_CLIENT),
    icmpv6(ROUTER_ADVERTISEMENT),
    icmpv6(_REDIRECT),
]

_BOTH_WAYS: list[Kind] = [
    {"eth_type": ARP},
    *map(_discovery, (ROUTER_SOLICITATION, NEIGHBOUR_SOLICITATION, NEIGHBOUR_ADVERTISEMENT)),
    *MLD,
]
ALWAYS_OUT = [
    *_BOTH_WAYS,
    REVERSE_ARP,
    DHCP_REQUEST,
    _udp(IPV6, _DHCPV6_SERVER) | {"udp_src": _DHCPV6_CLIENT},
]
ALWAYS_IN: list[Kind] = [
    *_BOTH_WAYS,
    _discovery(ROUTER_ADVERTISEMENT),
    _udp(IPV4, _DHCP_CLIENT) | {"udp_src": _DHCP_SERVER},
    _udp(IPV6, _DHCPV6_CLIENT) | {"udp_src": _DHCPV6_SERVER, "ipv6_src": LINK_LOCAL},
]
