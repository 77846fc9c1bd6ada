"""Marked packets and neighbour discovery, built and read byte by byte, with none of the controller's code."""

import os
import struct
from ipaddress import ip_address
from typing import NamedTuple

ICMP, TCP, UDP, ICMPV6, SCTP = 1, 6, 17, 58, 132
ARP, IPV4, IPV6 = b"\x08\x06", b"\x08\x00", b"\x86\xdd"
BROADCAST = b"\xff" * 6

_MAGIC = os.urandom(8)
_MARK = struct.Struct("!8s?I")
# The types of a request and of its reply.
_ECHO = {(4, ICMP): (8, 0), (6, ICMPV6): (128, 129)}
_SOLICITATION, _ADVERTISEMENT = 135, 136
_SYN, _SYN_ACK, _DO_NOT_FRAGMENT = 0x02, 0x12, 0x4000


class Marked(NamedTuple):
    source: object
    destination: object
    protocol: int
    # A ping has its id in both.
    source_port: int
    destination_port: int
    size: int
    mark: int
    is_reply: bool = False

    @property
    def is_ping(self):
        return (self.source.version, self.protocol) in _ECHO

    @property
    def origin(self):
        return self.source, self.source_port if self.protocol in (TCP, UDP, SCTP) else 0

    def reply(self):
        ends = self.destination, self.source, self.protocol, self.destination_port, self.source_port
        return Marked(*ends, self.size, self.mark, is_reply=True)

    def frame(self, source_mac, destination_mac):
        header = _transport_header(self)
        room = self.size - (20 if self.source.version == 4 else 40) - len(header)
        body = header + _MARK.pack(_MAGIC, self.is_reply, self.mark).ljust(room, b"\0")
        return destination_mac + source_mac + _ip(self.source, self.destination, self.protocol, body, 64)


class Discovery(NamedTuple):
    """ARP, or its like for IPv6. An answer has no `wanted`."""

    mac: bytes
    address: object
    wanted: object = None


def _transport_header(packet):
    ports, is_reply = struct.pack("!HH", packet.source_port, packet.destination_port), packet.is_reply
    length = packet.size - (20 if packet.source.version == 4 else 40)
    if packet.is_ping:
        kind = _ECHO[packet.source.version, packet.protocol][is_reply]
        return struct.pack("!BBHHH", kind, 0, 0, packet.source_port, 1)
    if packet.protocol == TCP:
        return ports + struct.pack(
            "!IIBBHI", 1000, 1001 * is_reply, 5 << 4, _SYN_ACK if is_reply else _SYN, 65535, 0
        )
    if packet.protocol == UDP:
        return ports + struct.pack("!HH", length, 0)
    # An INIT, or its acknowledgement.
    return (
        ports + struct.pack("!IIBBH", is_reply, 0, 1 + is_reply, 0, length - 12)
        if packet.protocol == SCTP
        else b""
    )


def _checksum(data):
    return (0xFFFF - int.from_bytes(data + bytes(len(data) % 2)) % 0xFFFF).to_bytes(2)


def _crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return (crc ^ 0xFFFFFFFF).to_bytes(4, "little")


def _ip(source, destination, protocol, body, ttl):
    """From the frame's type on, with the body's checksum filled in."""
    ends = source.packed + destination.packed
    pseudo = ends + struct.pack("!HH", protocol, len(body))
    if protocol == SCTP:
        body = body[:8] + _crc32c(body) + body[12:]
    elif at := {TCP: 16, UDP: 6}.get(protocol, 2 * ((source.version, protocol) in _ECHO)):
        body = body[:at] + _checksum(body if protocol == ICMP else pseudo + body) + body[at + 2 :]
    if source.version == 6:
        return IPV6 + struct.pack("!IHBB", 6 << 28, len(body), protocol, ttl) + ends + body
    start = struct.pack("!BBHHHBB", 0x45, 0, 20 + len(body), 0, _DO_NOT_FRAGMENT, ttl, protocol)
    return IPV4 + start + _checksum(start + ends) + ends + body


def multicast_mac(address):
    if address.version == 6:
        return b"\x33\x33" + address.packed[-4:]
    return b"\x01\x00\x5e" + (int(address) & 0x7FFFFF).to_bytes(3)


def question(mac, address, wanted):
    if address.version == 4:
        return BROADCAST + mac + _arp(1, mac, address, bytes(6), wanted)
    group = ip_address(ip_address("ff02::1:ff00:0").packed[:13] + wanted.packed[13:])
    body = struct.pack("!B7x", _SOLICITATION) + wanted.packed + b"\1\1" + mac
    return multicast_mac(group) + mac + _ip(address, group, ICMPV6, body, 255)


def answer(mac, asked):
    if asked.wanted.version == 4:
        return asked.mac + mac + _arp(2, mac, asked.wanted, asked.mac, asked.address)
    body = struct.pack("!B3xB3x", _ADVERTISEMENT, 0x60) + asked.wanted.packed + b"\2\1" + mac
    return asked.mac + mac + _ip(asked.wanted, asked.address, ICMPV6, body, 255)


def _arp(operation, mac, address, other_mac, other):
    return (
        ARP
        + struct.pack("!H2sBBH", 1, IPV4, 6, 4, operation)
        + mac
        + address.packed
        + other_mac
        + other.packed
    )


def read(frame):
    """A `Discovery`, a `Marked`, the mark that an ICMP error quotes, or None."""
    kind, packet = frame[12:14], frame[14:]
    if kind == ARP:
        wanted = ip_address(packet[24:28]) if packet[7] == 1 else None
        return Discovery(packet[8:14], ip_address(packet[14:18]), wanted)
    if kind == IPV4:
        source, destination, protocol, body = packet[12:16], packet[16:20], packet[9], packet[20:]
    elif kind == IPV6:
        source, destination, protocol, body = packet[8:24], packet[24:40], packet[6], packet[40:]
    else:
        return None
    source, destination = ip_address(source), ip_address(destination)
    if (kind, protocol) == (IPV6, ICMPV6) and body[0] in (_SOLICITATION, _ADVERTISEMENT):
        target = ip_address(body[8:24])
        return Discovery(frame[6:12], *((source, target) if body[0] == _SOLICITATION else (target,)))
    if (at := body.find(_MAGIC)) < 0:
        return None
    _, is_reply, mark = _MARK.unpack_from(body, at)
    ports = struct.unpack_from("!HH", body) if protocol in (TCP, UDP, SCTP) else (0, 0)
    if echo := _ECHO.get((source.version, protocol)):
        if body[0] not in echo:
            return mark
        is_reply, ports = body[0] == echo[1], (int.from_bytes(body[4:6]),) * 2
    return Marked(source, destination, protocol, *ports, len(packet), mark, is_reply)
