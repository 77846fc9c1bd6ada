"""The frames that a router sends, and what it reads from those that it is asked about."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from ipaddress import ip_address, ip_network
from typing import Any

from os_ken.lib.packet import arp, ethernet, icmpv6, ipv4, ipv6, packet, packet_utils

from controller.model.subnet import Subnet
from controller.pipeline import values as v

BROADCAST = "ff:ff:ff:ff:ff:ff"
ALL_NODES, ALL_NODES_MAC = "ff02::1", "33:33:00:00:00:01"
ND_ROUTER, ND_SOLICITED, ND_OVERRIDE = 4, 2, 1

_ETHERNET = 14
_TTL, _ND_HOP_LIMIT = 64, 255
# An error is at most 576 bytes over IPv4, and 1280 over IPv6.
_QUOTE = {4: 576 - 28, 6: 1280 - 48}
_ICMPV4_ERRORS = {3, 4, 5, 11, 12}
_FIRST_ICMPV6_QUERY, _ICMPV6_REDIRECT = 128, 137
_MORE_FRAGMENTS = 0x20
_IPV6_FRAGMENT = 44
_IPV6_OPTIONS = {0, 43, 60}
# The longest that RFC 8319 allows, so that guests keep their router while no controller runs.
ROUTER_LIFETIME = 65535
_REACHABLE_MILLISECONDS = 3_600_000
_PREFIX_VALID, _PREFIX_PREFERRED = 30 * 86400, 7 * 86400
_ON_LINK, _AUTONOMOUS = 4, 2
_MANAGED, _OTHER_CONFIGURATION = 2, 1
_MTU_OPTION, _DNS_OPTION = 5, 25


def destination_mac(frame: bytes) -> str:
    return frame[:6].hex(":")


def source_mac(frame: bytes) -> str:
    return frame[6:12].hex(":")


def is_unicast(mac: str) -> bool:
    return not int(mac[:2], 16) & 1 and mac != "00:00:00:00:00:00"


@dataclass(frozen=True, slots=True)
class Datagram:
    version: int
    source: str
    destination: str
    protocol: int
    later_fragment: bool
    data: bytes
    payload: bytes

    @classmethod
    def read(cls, frame: bytes) -> "Datagram | None":
        """None unless the frame really holds the whole packet that its header promises."""
        data, eth_type = frame[_ETHERNET:], int.from_bytes(frame[12:_ETHERNET])
        if eth_type == v.IPV4 and len(data) >= 20 and data[0] >> 4 == 4:
            start, length, protocol = (data[0] & 15) * 4, int.from_bytes(data[2:4]), data[9]
            version, addresses, later = (
                4,
                (data[12:16], data[16:20]),
                bool(int.from_bytes(data[6:8]) & 0x1FFF),
            )
        elif eth_type == v.IPV6 and len(data) >= 40 and data[0] >> 4 == 6:
            start, length, protocol = 40, 40 + int.from_bytes(data[4:6]), data[6]
            version, addresses, later = 6, (data[8:24], data[24:40]), False
            while protocol in {*_IPV6_OPTIONS, _IPV6_FRAGMENT} and start + 8 <= len(data) and not later:
                later = protocol == _IPV6_FRAGMENT and bool(int.from_bytes(data[start + 2 : start + 4]) >> 3)
                protocol, start = (
                    data[start],
                    start + 8 * (1 + data[start + 1] * (protocol != _IPV6_FRAGMENT)),
                )
        else:
            return None
        if not 20 <= start <= length <= len(data):
            return None
        source, destination = (str(ip_address(each)) for each in addresses)
        return cls(version, source, destination, protocol, later, data[:length], data[start:length])

    def posing_as_whole(self) -> "Datagram":
        """Userspace conntrack will not translate an error that quotes an IPv4 fragment, even the first."""
        header = bytearray(self.data[: len(self.data) - len(self.payload)])
        header[6] &= ~_MORE_FRAGMENTS
        header[10:12] = bytes(2)
        header[10:12] = packet_utils.checksum(bytes(header)).to_bytes(2)
        return replace(self, data=bytes(header) + self.payload)

    @property
    def deserves_error(self) -> bool:
        """Never an error about an error, a later fragment, or a packet that no single host sent."""
        source = ip_address(self.source)
        if self.later_fragment or source.is_multicast or source.is_unspecified or source.is_loopback:
            return False
        if self.source == "255.255.255.255" or (self.protocol in (v.ICMPV4, v.ICMPV6) and not self.payload):
            return False
        if self.protocol == v.ICMPV6:
            return self.payload[0] >= _FIRST_ICMPV6_QUERY and self.payload[0] != _ICMPV6_REDIRECT
        return self.protocol != v.ICMPV4 or self.payload[0] not in _ICMPV4_ERRORS


def claimed_address(frame: bytes) -> tuple[str, str] | None:
    """The address and MAC that an ARP packet or a neighbour advertisement claims."""
    if int.from_bytes(frame[12:_ETHERNET]) == v.ARP and len(frame) >= _ETHERNET + 28:
        claim, _, _ = arp.arp.parser(frame[_ETHERNET:])
        return claim.src_ip, claim.src_mac
    datagram = Datagram.read(frame)
    if (
        datagram
        and datagram.version == 6
        and len(datagram.payload) >= 24
        and datagram.data[7] == _ND_HOP_LIMIT
    ):
        return str(ip_address(datagram.payload[8:24])), source_mac(frame)
    return None


def _frame(source: str, destination: str, eth_type: int, *layers: Any) -> bytes:
    frame = packet.Packet(protocols=[ethernet.ethernet(destination, source, eth_type), *layers])
    frame.serialize()
    return bytes(frame.data)


def _discovery(macs: tuple[str, str], source: str, destination: str, kind: int, body: Any) -> bytes:
    header = ipv6.ipv6(src=source, dst=destination, nxt=v.ICMPV6, hop_limit=_ND_HOP_LIMIT)
    return _frame(*macs, v.IPV6, header, icmpv6.icmpv6(type_=kind, data=body))


def icmp_error(macs: tuple[str, str], source: str, about: Datagram, kind: int, code: int, mtu: int) -> bytes:
    body = struct.pack("!I", mtu) + about.data[: _QUOTE[about.version]]
    if about.version == 6:
        header = ipv6.ipv6(src=source, dst=about.source, nxt=v.ICMPV6, hop_limit=_TTL)
        return _frame(*macs, v.IPV6, header, icmpv6.icmpv6(type_=kind, code=code, data=body))
    # os-ken wants a class for each type's body, though every error has this one layout.
    checksum = packet_utils.checksum(struct.pack("!BBH", kind, code, 0) + body)
    header = ipv4.ipv4(src=source, dst=about.source, proto=v.ICMPV4, ttl=_TTL)
    return _frame(*macs, v.IPV4, header, struct.pack("!BBH", kind, code, checksum) + body)


@lru_cache(maxsize=4096)  # each is sent several times, and os-ken is slow
def solicitation(mac: str, source: str, wanted: str) -> bytes:
    """Who has `wanted`? Asked of everyone, so that a holder with a new MAC hears it too."""
    if ":" not in wanted:
        return _frame(
            mac, BROADCAST, v.ARP, arp.arp_ip(v.ARP_REQUEST, mac, source, "00:00:00:00:00:00", wanted)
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


def router_advertisement(
    macs: tuple[str, str], link_local: str, mtu: int, subnets: Sequence[Subnet]
) -> bytes:
    modes = {subnet.ipv6_ra_mode for subnet in subnets}
    flags = _MANAGED | _OTHER_CONFIGURATION if "dhcpv6-stateful" in modes else 0
    flags |= _OTHER_CONFIGURATION if "dhcpv6-stateless" in modes else 0
    options = [icmpv6.nd_option_sla(hw_src=macs[0]), struct.pack("!BB2xI", _MTU_OPTION, 1, mtu)]
    for subnet in subnets:
        prefix = ip_network(subnet.cidr)
        options.append(
            icmpv6.nd_option_pi(
                pl=prefix.prefixlen,
                res1=_ON_LINK | (0 if subnet.ipv6_ra_mode == "dhcpv6-stateful" else _AUTONOMOUS),
                val_l=_PREFIX_VALID,
                pre_l=_PREFIX_PREFERRED,
                prefix=str(prefix.network_address),
            )
        )
    if servers := dict.fromkeys(each for subnet in subnets for each in subnet.dns_nameservers if ":" in each):
        header = struct.pack("!BB2xI", _DNS_OPTION, 1 + 2 * len(servers), ROUTER_LIFETIME)
        options.append(header + b"".join(ip_address(each).packed for each in servers))
    body = icmpv6.nd_router_advert(_TTL, flags, ROUTER_LIFETIME, _REACHABLE_MILLISECONDS, options=options)
    return _discovery(macs, link_local, ALL_NODES, v.ROUTER_ADVERTISEMENT, body)
