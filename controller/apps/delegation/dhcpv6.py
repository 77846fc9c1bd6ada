"""The messages of RFC 8415 that a requesting router needs. Any host may write an answer."""

import struct
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from ipaddress import IPv6Address, IPv6Network

from os_ken.lib.packet import ethernet, ipv6, packet, udp

from controller.apps.delegation.flows import CLIENT_PORT
from controller.pipeline.addresses import link_local
from controller.pipeline.values import IPV6, UDP

SERVER_PORT = 547
SUCCESS, NO_BINDING, NO_PREFIX_AVAILABLE = 0, 3, 6

_SERVERS, _SERVERS_MAC = "ff02::1:2", "33:33:00:01:00:02"
_CLIENT_ID, _SERVER_ID, _OPTION_REQUEST, _ELAPSED_TIME, _STATUS, _IA_PD, _IA_PREFIX = 1, 2, 6, 8, 13, 25, 26
_SOL_MAX_RT = 82
_LONGEST_DUID = 130
# With this enterprise number and IAID, a server knows a subnet as it did under Neutron's L3 agent.
_DUID_PREFIX, _IAID = struct.pack("!HI", 2, 8888), 1
_IA, _PREFIX = struct.Struct("!III"), struct.Struct("!IIB16s")


class Kind(IntEnum):
    SOLICIT = 1
    ADVERTISE = 2
    REQUEST = 3
    RENEW = 5
    REBIND = 6
    REPLY = 7
    RELEASE = 8


@dataclass(frozen=True, slots=True)
class Offer:
    # As it was sent: it may have host bits, or an impossible length.
    prefix: str
    # In seconds.
    preferred: int
    valid: int


@dataclass(frozen=True, slots=True)
class Answer:
    kind: int
    transaction: bytes
    client_id: bytes
    server_id: str
    # The message's if that is a failure, or else that of its IA_PD.
    status: int = SUCCESS
    t1: int = 0
    t2: int = 0
    offers: tuple[Offer, ...] = ()


def duid_of(subnet_id: str) -> bytes:
    """Each subnet is a client of its own, so its lease does not depend on any node or controller."""
    return _DUID_PREFIX + uuid.UUID(subnet_id).bytes


def message(
    kind: Kind, transaction: bytes, subnet_id: str, server_id: str, prefix: str, elapsed: float
) -> bytes:
    """`prefix` is the one that is held, or a hint."""
    block = IPv6Network(prefix)
    wanted = _option(_IA_PREFIX, _PREFIX.pack(0, 0, block.prefixlen, block.network_address.packed))
    options = [
        _option(_CLIENT_ID, duid_of(subnet_id)),
        _option(_SERVER_ID, bytes.fromhex(server_id)) if server_id else b"",
        _option(_ELAPSED_TIME, min(max(int(elapsed * 100), 0), 0xFFFF).to_bytes(2)),
        _option(_OPTION_REQUEST, _SOL_MAX_RT.to_bytes(2)) if kind is not Kind.RELEASE else b"",
        _option(_IA_PD, _IA.pack(_IAID, 0, 0) + wanted),
    ]
    return bytes([kind]) + transaction + b"".join(options)


def frame(mac: str, payload: bytes) -> bytes:
    built = packet.Packet(
        protocols=[
            ethernet.ethernet(_SERVERS_MAC, mac, IPV6),
            ipv6.ipv6(src=link_local(mac), dst=_SERVERS, nxt=UDP, hop_limit=1),
            udp.udp(src_port=CLIENT_PORT, dst_port=SERVER_PORT),
            payload,
        ]
    )
    built.serialize()
    return bytes(built.data)


def read(payload: bytes) -> Answer | None:
    """None for what is malformed, or names no client or server."""
    try:
        options = list(_options(payload[4:]))
        found = dict(options)
        if not (_CLIENT_ID in found and 0 < len(found.get(_SERVER_ID, b"")) <= _LONGEST_DUID):
            return None
        head = payload[0], payload[1:4], found[_CLIENT_ID], found[_SERVER_ID].hex()
        own = [body for code, body in options if code == _IA_PD and _IA.unpack_from(body)[0] == _IAID]
        if (status := _status(found)) or not own:
            return Answer(*head, status)
        _, t1, t2 = _IA.unpack_from(own[0])
        inner = list(_options(own[0][_IA.size :]))
        fields = (_PREFIX.unpack_from(body) for code, body in inner if code == _IA_PREFIX)
        offers = tuple(
            Offer(f"{IPv6Address(address)}/{length}", preferred, valid)
            for preferred, valid, length, address in fields
        )
        return Answer(*head, _status(dict(inner)), t1, t2, offers)
    except struct.error:
        return None


def _option(code: int, body: bytes) -> bytes:
    return struct.pack("!HH", code, len(body)) + body


def _options(data: bytes) -> Iterator[tuple[int, bytes]]:
    start = 0
    while start < len(data):
        code, length = struct.unpack_from("!HH", data, start)
        yield code, struct.unpack_from(f"{length}s", data, start + 4)[0]
        start += 4 + length


def _status(options: dict[int, bytes]) -> int:
    return struct.unpack_from("!H", options[_STATUS])[0] if _STATUS in options else SUCCESS
