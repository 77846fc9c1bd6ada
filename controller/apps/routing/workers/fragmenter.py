"""Cuts up IPv4 packets that are too large for the next network, which no flow can do."""

import struct
import time
from collections import Counter
from collections.abc import Iterator

from os_ken.lib.packet.packet_utils import checksum

from controller.apps.routing.flows.tables import CHOOSE_PATH
from controller.apps.routing.workers.icmp_errors import port_by_key, send_error
from controller.datagrams import Datagram
from controller.pipeline.packet_ins import PacketIn
from controller.pipeline.values import ETHERNET_HEADER_BYTES
from controller.workers import WorkerWindow

# In a second. A sender with more is told the MTU as well, since most then fragment for themselves.
UNTOLD_PACKETS = 10
_MORE_FRAGMENTS, _OFFSET = 0x2000, 0x1FFF
_UNIT, _PLAIN_HEADER = 8, 20
_END_OF_OPTIONS, _NO_OPERATION, _COPIED = 0, 1, 0x80


class Fragmenter:
    def __init__(self, window: WorkerWindow) -> None:
        self._window, self._second = window, 0
        self._sent: Counter[tuple[int, str]] = Counter()

    def take(self, packet: PacketIn) -> None:
        datagram, way_out = Datagram.read(packet.frame), port_by_key(self._window.view, packet["exit"])
        if not (datagram and way_out and datagram.may_fragment):
            send_error(self._window, packet)
            return
        registers = packet.registers | {"too_big": 0, "packet_in": 0}
        for piece in fragments(datagram, way_out.mtu):
            self._window.send(
                packet.node_id, packet.frame[:ETHERNET_HEADER_BYTES] + piece, CHOOSE_PATH, registers
            )
        if (second := int(time.monotonic())) != self._second:
            self._second, self._sent = second, Counter()
        self._sent[sender := (packet["router"], datagram.source)] += 1
        if self._sent[sender] > UNTOLD_PACKETS or _flags(datagram) & _MORE_FRAGMENTS:
            send_error(self._window, packet)


def _flags(datagram: Datagram) -> int:
    return int.from_bytes(datagram.data[6:8])


def fragments(datagram: Datagram, mtu: int) -> Iterator[bytes]:
    """The userspace conntrack refuses a small fragment unless it is the last, so a fragment is cut evenly."""
    payload, flags = datagram.payload, _flags(datagram)
    header = bytearray(datagram.data[: len(datagram.data) - len(payload)])
    units, room = -(-len(payload) // _UNIT), (mtu - len(header)) // _UNIT
    if not units or (flags & _OFFSET) + units > _OFFSET + 1:
        return
    if flags & _MORE_FRAGMENTS:
        count = -(-units // room)
        room = -(-units // count)
    for start in range(0, units, room):
        data = payload[start * _UNIT : (start + room) * _UNIT]
        more = _MORE_FRAGMENTS if start + room < units else 0
        struct.pack_into("!H", header, 2, len(header) + len(data))
        struct.pack_into("!H", header, 6, flags + start | more)
        header[10:12] = bytes(2)
        header[10:12] = checksum(bytes(header)).to_bytes(2)
        yield bytes(header) + data
        _blank_first_only_options(header)


def _blank_first_only_options(header: bytearray) -> None:
    at = _PLAIN_HEADER
    while at + 1 < len(header) and header[at] != _END_OF_OPTIONS:
        size = 1 if header[at] == _NO_OPERATION else min(max(header[at + 1], 2), len(header) - at)
        if not header[at] & _COPIED:
            header[at : at + size] = bytes([_NO_OPERATION]) * size
        at += size
