"""Reads the frames that the controller is asked about.

Guests write them, so each length is checked here. os-ken's parser takes a packet's word for its lengths.
"""

from dataclasses import dataclass, replace
from ipaddress import ip_address

from os_ken.lib.packet import arp, packet_utils

from controller.pipeline import values as v

_IPV4_HEADER_BYTES, _IPV6_HEADER_BYTES, _ARP_BYTES = 20, 40, 28
_FRAGMENT_OFFSET = 0x1FFF
_ICMPV4_ERRORS = {3, 4, 5, 11, 12}
_FIRST_ICMPV6_QUERY, _ICMPV6_REDIRECT = 128, 137
_MORE_FRAGMENTS, _DONT_FRAGMENT = 0x20, 0x40
_IPV6_FRAGMENT = 44
_IPV6_OPTIONS = {0, 43, 60}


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
        data, eth_type = _contents(frame)
        if eth_type == v.IPV4 and len(data) >= _IPV4_HEADER_BYTES and data[0] >> 4 == 4:
            version, addresses = 4, (data[12:16], data[16:20])
            start, length = (data[0] & 15) * 4, int.from_bytes(data[2:4])
            protocol, later = data[9], bool(int.from_bytes(data[6:8]) & _FRAGMENT_OFFSET)
        elif eth_type == v.IPV6 and len(data) >= _IPV6_HEADER_BYTES and data[0] >> 4 == 6:
            version, addresses = 6, (data[8:24], data[24:40])
            length = _IPV6_HEADER_BYTES + int.from_bytes(data[4:6])
            start, protocol, later = _past_extensions(data)
        else:
            return None
        if not _IPV4_HEADER_BYTES <= start <= length <= len(data):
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
    def may_fragment(self) -> bool:
        """Whether a router may cut it up."""
        return self.version == 4 and not self.data[6] & _DONT_FRAGMENT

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
    data, eth_type = _contents(frame)
    if eth_type == v.ARP and len(data) >= _ARP_BYTES:
        claim, _, _ = arp.arp.parser(data)
        return claim.src_ip, claim.src_mac
    datagram = Datagram.read(frame)
    if (
        datagram
        and datagram.version == 6
        and len(datagram.payload) >= 24
        and datagram.data[7] == v.FULL_HOP_LIMIT
    ):
        return str(ip_address(datagram.payload[8:24])), source_mac(frame)
    return None


def _contents(frame: bytes) -> tuple[bytes, int]:
    """What follows the Ethernet header and one VLAN tag, if there is any, and its type."""
    start = v.ETHERNET_HEADER_BYTES + (v.TAG_BYTES if int.from_bytes(frame[12:14]) in v.TAG_TYPES else 0)
    return frame[start:], int.from_bytes(frame[start - 2 : start])


def _past_extensions(data: bytes) -> tuple[int, int, bool]:
    """Where an IPv6 packet's payload starts, its protocol, and whether it is a later fragment."""
    start, protocol, later = _IPV6_HEADER_BYTES, data[6], False
    while protocol in {*_IPV6_OPTIONS, _IPV6_FRAGMENT} and start + 8 <= len(data) and not later:
        is_fragment = protocol == _IPV6_FRAGMENT
        later = is_fragment and bool(int.from_bytes(data[start + 2 : start + 4]) >> 3)
        protocol = data[start]
        start += 8 if is_fragment else 8 * (1 + data[start + 1])
    return start, protocol, later
