"""DHCP clients that configure nothing, and return each option's bytes."""

import os
import socket
import struct
from contextlib import suppress
from ipaddress import ip_address

_TRIES = 20
_COOKIE = bytes([99, 130, 83, 99])


def ask_ipv4(host, mac, codes):
    """The address and the options of a server's ACK."""

    def exchange(kind, extra=b""):
        xid = os.urandom(4)
        head = struct.pack("!4B4sHH16x16s192x", 1, 1, 6, 0, xid, 0, 0x8000, _bytes(mac)) + _COOKIE
        options = bytes([53, 1, kind, 57, 2, 5, 0, 55, len(codes), *codes]) + extra + b"\xff"
        reply = _exchange(client, head + options, ("255.255.255.255", 67), lambda got: got[4:8] == xid)
        return reply[16:20], _options4(reply)

    with host.entered(), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"eth0")
        client.bind(("", 68))
        address, offer = exchange(1)
        address, ack = exchange(3, bytes([50, 4, *address, 54, 4, *offer[54]]))
    assert ack[53] == b"\5"
    return str(ip_address(address)), ack


def ask_ipv6(host, mac, codes, stateless=False):
    """The addresses and the options of a server's advertisement, or of its reply if stateless."""
    xid = os.urandom(3)
    options = {1: b"\0\3\0\1" + _bytes(mac), 6: struct.pack(f"!{len(codes)}H", *codes)}
    options |= {} if stateless else {3: bytes(12)}
    request = bytes([11 if stateless else 1]) + xid
    request += b"".join(struct.pack("!HH", code, len(value)) + value for code, value in options.items())
    with host.entered(), socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as client:
        client.bind(("::", 546))
        servers = ("ff02::1:2", 547, 0, socket.if_nametoindex("eth0"))
        got = dict(_options6(_exchange(client, request, servers, lambda got: got[1:4] == xid)[4:]))
    return {str(ip_address(value[:16])) for code, value in _options6(got.get(3, b"")[12:]) if code == 5}, got


def lease_ipv6(host, duid):
    """Solicit until a server offers an address, and take it. It is never released."""

    def exchange(kind, options, is_answer=lambda options: True):
        xid = os.urandom(3)
        body = b"".join(struct.pack("!HH", code, len(value)) + value for code, value in options.items())
        reply = _exchange(
            client,
            bytes([kind]) + xid + body,
            ("ff02::1:2", 547, 0, socket.if_nametoindex("eth0")),
            lambda got: got[1:4] == xid and is_answer(dict(_options6(got[4:]))),
        )
        return dict(_options6(reply[4:]))

    def address_in(options):
        return dict(_options6(options.get(3, b"")[12:])).get(5, b"")[:16]

    with host.entered(), socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as client:
        client.bind(("::", 546))
        offer = exchange(1, {1: duid, 3: b"\xfe\0\0\1" + bytes(8)}, address_in)
        return str(ip_address(address_in(exchange(3, {1: duid, 2: offer[2], 3: offer[3]}))))


def _exchange(client, request, servers, is_answer):
    client.settimeout(0.5)
    for _ in range(_TRIES):
        with suppress(TimeoutError):
            client.sendto(request, servers)
            while not is_answer(reply := client.recv(4096)):
                pass
            return reply
    raise AssertionError("no DHCP server answered")


def _options4(reply):
    options = {}
    for bit, area in ((0, reply[240:]), (1, reply[108:236]), (2, reply[44:108])):
        at = 0
        while (not bit or options.get(52, b"\0")[0] & bit) and at < len(area) and area[at] not in (0, 255):
            options[area[at]] = area[at + 2 : at + 2 + area[at + 1]]
            at += 2 + area[at + 1]
    return options


def _options6(data):
    while data:
        code, size = struct.unpack_from("!HH", data)
        yield code, data[4 : 4 + size]
        data = data[4 + size :]


def _bytes(mac):
    return bytes.fromhex(mac.replace(":", ""))
