"""The kinds of packet that a guest needs in order to be on a network at all."""

from controller.pipeline import values as v
from controller.pipeline.fields import Value

Kind = dict[str, Value]

ETH_TYPES = {4: v.IPV4, 6: v.IPV6}
_EVERY_HOST, _LINK_MULTICAST, _DHCPV6_SERVERS = "255.255.255.255", "ff02::/16", "ff02::1:2"
_DHCP_SERVER, _DHCP_CLIENT = 67, 68
_DHCPV6_SERVER, _DHCPV6_CLIENT = 547, 546
_REDIRECT = 137
_LISTENER_QUERY, _LISTENER_REPORT, _LISTENER_DONE, _LISTENER_REPORT_V2 = 130, 131, 132, 143


def icmpv6(icmp_type: int) -> Kind:
    return {"eth_type": v.IPV6, "ip_proto": v.ICMPV6, "icmpv6_type": icmp_type}


def _udp(eth_type: int, port: int) -> Kind:
    return {"eth_type": eth_type, "ip_proto": v.UDP, "udp_dst": port}


def _discovery(icmp_type: int) -> Kind:
    return icmpv6(icmp_type) | {"ttl": v.FULL_HOP_LIMIT}


# A hypervisor sends this in a guest's name when the guest has moved.
REVERSE_ARP: Kind = {"eth_type": 0x8035}
DHCP_REQUEST = _udp(v.IPV4, _DHCP_SERVER) | {"udp_src": _DHCP_CLIENT}
DHCP_REPLY = _udp(v.IPV4, _DHCP_CLIENT) | {"udp_src": _DHCP_SERVER}
NEIGHBOUR_DISCOVERY = [_discovery(v.NEIGHBOUR_SOLICITATION), _discovery(v.NEIGHBOUR_ADVERTISEMENT)]
MLD = [
    icmpv6(icmp_type) | {"ipv6_dst": "ff00::/8"}
    for icmp_type in (_LISTENER_QUERY, _LISTENER_REPORT, _LISTENER_DONE, _LISTENER_REPORT_V2)
]
# A DHCP client listens to any source port, so all of them count.
SERVERS_ONLY = [
    _udp(v.IPV4, _DHCP_CLIENT),
    _udp(v.IPV6, _DHCPV6_CLIENT),
    icmpv6(v.ROUTER_ADVERTISEMENT),
    icmpv6(_REDIRECT),
]

# No router forwards any of these. `exemptions` adds what depends on a network's addresses.
ALWAYS_OUT: list[Kind] = [
    {"eth_type": v.ARP},
    REVERSE_ARP,
    *(
        kind | {"ipv6_dst": on_link}
        for kind in (_discovery(v.ROUTER_SOLICITATION), *NEIGHBOUR_DISCOVERY)
        for on_link in (v.LINK_LOCAL, _LINK_MULTICAST)
    ),
    *(kind | {"ttl": 1} for kind in MLD),
    DHCP_REQUEST | {"eth_dst": v.BROADCAST, "ipv4_dst": _EVERY_HOST},
    _udp(v.IPV6, _DHCPV6_SERVER) | {"udp_src": _DHCPV6_CLIENT, "ipv6_dst": _DHCPV6_SERVERS},
]
ALWAYS_IN: list[Kind] = [
    {"eth_type": v.ARP},
    *map(_discovery, (v.ROUTER_SOLICITATION, v.ROUTER_ADVERTISEMENT)),
    *NEIGHBOUR_DISCOVERY,
    *(kind | {"ipv6_src": v.LINK_LOCAL} for kind in MLD),
    DHCP_REPLY | {"ipv4_dst": _EVERY_HOST},
    _udp(v.IPV6, _DHCPV6_CLIENT) | {"udp_src": _DHCPV6_SERVER, "ipv6_src": v.LINK_LOCAL},
]
