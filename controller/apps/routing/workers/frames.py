"""The frames that a router sends."""

import struct
from collections.abc import Collection, Sequence
from functools import lru_cache
from ipaddress import ip_address, ip_network
from typing import Any, NamedTuple

from os_ken.lib.packet import arp, ethernet, icmpv6, ipv4, ipv6, packet, packet_utils

from controller.datagrams import Datagram
from controller.pipeline import values as v

ALL_NODES, ALL_NODES_MAC = "ff02::1", "33:33:00:00:00:01"
ND_ROUTER, ND_SOLICITED, ND_OVERRIDE = 4, 2, 1

# An error is at most 576 bytes over IPv4, and 1280 over IPv6.
_QUOTE = {4: 576 - 28, 6: 1280 - 48}
# The longest that RFC 8319 allows, so that guests keep their router while no controller runs.
ROUTER_LIFETIME = 65535
_REACHABLE_MILLISECONDS = 3_600_000
PREFIX_VALID, PREFIX_PREFERRED = 30 * 86400, 7 * 86400
_ON_LINK, _AUTONOMOUS = 4, 2
_MANAGED, _OTHER_CONFIGURATION = 2, 1
_MTU_OPTION, _DNS_OPTION = 5, 25


def _frame(source: str, destination: str, eth_type: int, *layers: Any) -> bytes:
    frame = packet.Packet(protocols=[ethernet.ethernet(destination, source, eth_type), *layers])
    frame.serialize()
    return bytes(frame.data)


def _discovery(macs: tuple[str, str], source: str, destination: str, kind: int, body: Any) -> bytes:
    header = ipv6.ipv6(src=source, dst=destination, nxt=v.ICMPV6, hop_limit=v.FULL_HOP_LIMIT)
    return _frame(*macs, v.IPV6, header, icmpv6.icmpv6(type_=kind, data=body))


def icmp_error(macs: tuple[str, str], source: str, about: Datagram, kind: int, code: int, mtu: int) -> bytes:
    body = struct.pack("!I", mtu) + about.data[: _QUOTE[about.version]]
    if about.version == 6:
        header = ipv6.ipv6(src=source, dst=about.source, nxt=v.ICMPV6, hop_limit=v.FRESH_TTL)
        return _frame(*macs, v.IPV6, header, icmpv6.icmpv6(type_=kind, code=code, data=body))
    # os-ken wants a class for each type's body, though every error has this one layout.
    checksum = packet_utils.checksum(struct.pack("!BBH", kind, code, 0) + body)
    header = ipv4.ipv4(src=source, dst=about.source, proto=v.ICMPV4, ttl=v.FRESH_TTL)
    return _frame(*macs, v.IPV4, header, struct.pack("!BBH", kind, code, checksum) + body)


@lru_cache(maxsize=4096)  # each is sent several times, and os-ken is slow
def solicitation(mac: str, source: str, wanted: str) -> bytes:
    """Who has `wanted`? Asked of everyone, so that a holder with a new MAC hears it too."""
    if ":" not in wanted:
        return _frame(
            mac, v.BROADCAST, v.ARP, arp.arp_ip(v.ARP_REQUEST, mac, source, "00:00:00:00:00:00", wanted)
        )
    tail = ip_address(wanted).packed[-3:]
    group, group_mac = str(ip_address("ff02::1:ff00:0") + int.from_bytes(tail)), f"33:33:ff:{tail.hex(':')}"
    body = icmpv6.nd_neighbor(dst=wanted, option=icmpv6.nd_option_sla(hw_src=mac))
    return _discovery((mac, group_mac), source, group, v.NEIGHBOUR_SOLICITATION, body)


def neighbour_advertisement(macs: tuple[str, str], address: str, destination: str, flags: int) -> bytes:
    body = icmpv6.nd_neighbor(res=flags, dst=address, option=icmpv6.nd_option_tla(hw_src=macs[0]))
    return _discovery(macs, address, destination, v.NEIGHBOUR_ADVERTISEMENT, body)


def announcement(mac: str, address: str) -> bytes:
    if ":" in address:
        return neighbour_advertisement((mac, ALL_NODES_MAC), address, ALL_NODES, ND_ROUTER | ND_OVERRIDE)
    return solicitation(mac, address, address)


class Prefix(NamedTuple):
    cidr: str
    autonomous: bool
    # In seconds.
    valid: int
    preferred: int


def router_advertisement(
    macs: tuple[str, str],
    link_local: str,
    mtu: int,
    modes: Collection[str | None],
    prefixes: Sequence[Prefix],
    servers: Sequence[str],
    former_servers: Sequence[str],
) -> bytes:
    """With no subnet's mode in `modes`, it says that this is a router no more."""
    flags = _MANAGED | _OTHER_CONFIGURATION if "dhcpv6-stateful" in modes else 0
    flags |= _OTHER_CONFIGURATION if "dhcpv6-stateless" in modes else 0
    options = [icmpv6.nd_option_sla(hw_src=macs[0]), struct.pack("!BB2xI", _MTU_OPTION, 1, mtu)]
    for prefix in prefixes:
        block = ip_network(prefix.cidr)
        options.append(
            icmpv6.nd_option_pi(
                pl=block.prefixlen,
                res1=_ON_LINK | (_AUTONOMOUS if prefix.autonomous else 0),
                val_l=prefix.valid,
                pre_l=prefix.preferred,
                prefix=str(block.network_address),
            )
        )
    for addresses, lifetime in ((servers, ROUTER_LIFETIME), (former_servers, 0)):
        if addresses:
            header = struct.pack("!BB2xI", _DNS_OPTION, 1 + 2 * len(addresses), lifetime)
            options.append(header + b"".join(ip_address(each).packed for each in addresses))
    lifetime = ROUTER_LIFETIME if modes else 0
    body = icmpv6.nd_router_advert(v.FRESH_TTL, flags, lifetime, _REACHABLE_MILLISECONDS, options=options)
    return _discovery(macs, link_local, ALL_NODES, v.ROUTER_ADVERTISEMENT, body)
