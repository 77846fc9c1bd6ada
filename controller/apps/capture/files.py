"""A capture's lines as a file for tcpdump and Wireshark. Only pcapng has room for directions and reasons."""

import struct
from base64 import b64decode
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

_ETHERNET, _LONGEST_FRAME = 1, 262144
_SECTION, _INTERFACE, _PACKET = 0x0A0D0D0A, 1, 6
_END, _COMMENT, _FLAGS = 0, 1, 2
_DIRECTIONS = {"ingress": 1, "egress": 2}


class FileFormat(NamedTuple):
    header: bytes
    # From a line's `packet`.
    record: Callable[[Mapping[str, Any]], bytes]


def _pcap_record(packet: Mapping[str, Any]) -> bytes:
    frame = b64decode(packet["frame"])
    return struct.pack("<IIII", *divmod(round(packet["time"] * 1e6), 10**6), len(frame), len(frame)) + frame


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)


def _block(kind: int, body: bytes) -> bytes:
    length = struct.pack("<I", 12 + len(body))
    return struct.pack("<I", kind) + length + body + length


def _option(code: int, value: bytes) -> bytes:
    return struct.pack("<HH", code, len(value)) + _padded(value)


def _pcapng_record(packet: Mapping[str, Any]) -> bytes:
    frame, microseconds = b64decode(packet["frame"]), round(packet["time"] * 1e6)
    options = _option(_FLAGS, struct.pack("<I", _DIRECTIONS[packet["direction"]]))
    if packet["because"]:
        options += _option(_COMMENT, f"Dropped because {packet['because']}".encode())
    head = struct.pack("<IIIII", 0, *divmod(microseconds, 2**32), len(frame), len(frame))
    return _block(_PACKET, head + _padded(frame) + options + _option(_END, b""))


FORMATS = {
    "pcap": FileFormat(struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, _LONGEST_FRAME, _ETHERNET), _pcap_record),
    "pcapng": FileFormat(
        _block(_SECTION, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))
        + _block(_INTERFACE, struct.pack("<H2xI", _ETHERNET, _LONGEST_FRAME)),
        _pcapng_record,
    ),
}
