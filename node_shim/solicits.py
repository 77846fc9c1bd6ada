"""Hears which DHCPv6 client now speaks from each MAC, by a copy of what enters a namespace."""

import ctypes
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

_EVERY_PROTOCOL, _SO_ATTACH_FILTER = 3, 26
_OPTIONS_AT, _FRAME_BYTES = 66, 1514
_CLIENT_ID, _IA_NA = 1, 3
_FRAMES_A_LOOK = 256
# Classic BPF. Each pair loads a field and compares it: IPv6, UDP, port 547, and the message Solicit.
_LOAD_HALF, _LOAD_BYTE, _JUMP_IF_EQUAL, _RETURN = 0x28, 0x30, 0x15, 0x06
_FILTER = (
    *((_LOAD_HALF, 0, 0, 12), (_JUMP_IF_EQUAL, 0, 7, 0x86DD)),
    *((_LOAD_BYTE, 0, 0, 20), (_JUMP_IF_EQUAL, 0, 5, 17)),
    *((_LOAD_HALF, 0, 0, 56), (_JUMP_IF_EQUAL, 0, 3, 547)),
    *((_LOAD_BYTE, 0, 0, 62), (_JUMP_IF_EQUAL, 0, 1, 1)),
    *((_RETURN, 0, 0, _FRAME_BYTES), (_RETURN, 0, 0, 0)),
)


class Client(NamedTuple):
    """As dnsmasq's file of leases writes them."""

    duid: str
    iaids: frozenset[str]


class SolicitListener:
    def __init__(self, interface: str) -> None:
        self._socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK, 0)
        program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in _FILTER))
        where = struct.pack("HP", len(_FILTER), ctypes.addressof(program))
        self._socket.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, where)
        self._socket.bind((interface, _EVERY_PROTOCOL))

    def __del__(self) -> None:
        self._socket.close()

    @property
    def is_attached(self) -> bool:
        """False once its interface has been deleted."""
        return bool(self._socket.getsockname()[0])

    def heard(self) -> dict[str, Client]:
        """By MAC, the last client that asked for an address since the last call."""
        clients = {}
        with suppress(OSError):  # there is no more, or the interface is down
            for _ in range(_FRAMES_A_LOOK):
                frame = self._socket.recv(_FRAME_BYTES)
                options = list(_options(frame[_OPTIONS_AT:]))
                duid = next((value.hex(":") for code, value in options if code == _CLIENT_ID), "")
                iaids = frozenset(str(int.from_bytes(value[:4])) for code, value in options if code == _IA_NA)
                if duid and iaids:
                    clients[frame[6:12].hex(":")] = Client(duid, iaids)
        return clients


def _options(data: bytes) -> Iterator[tuple[int, bytes]]:
    while len(data) >= 4:
        code, size = struct.unpack_from("!HH", data)
        yield code, data[4 : 4 + size]
        data = data[4 + size :]
