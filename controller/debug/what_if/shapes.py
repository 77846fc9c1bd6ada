"""Finds the keys of the flows that may fit a packet, as a switch's classifier does: one try for each shape.

One index serves all nodes, before and after, since they have most of their keys in common.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from controller.debug.trace.packet import start_of
from controller.pipeline import fields as f
from controller.southbound.openflow import decoder
from controller.southbound.openflow.encoder import MATCH_OFFSET, match_tlvs

PROTOCOL_FIELDS = f.IP_PROTO, f.CT_PROTO, f.PROTOCOL
PORT_FIELDS = f.TCP_SRC, f.TCP_DST, f.UDP_SRC, f.UDP_DST, f.SCTP_SRC, f.SCTP_DST, f.CT_TP_DST, f.SERVICE
_OTHERS = f.CT_TP_SRC, f.MESSAGE_TYPE, f.ICMPV4_TYPE, f.ICMPV4_CODE, f.ICMPV6_TYPE, f.ICMPV6_CODE
SERVICE_FIELDS = {
    oxm: [each for each in (*PROTOCOL_FIELDS, *PORT_FIELDS, *_OTHERS) if each.oxm == oxm]
    for oxm in {each.oxm for each in (*PROTOCOL_FIELDS, *PORT_FIELDS, *_OTHERS)}
}
# Table, priority, and the match's type and length.
_HEADER = MATCH_OFFSET + 4
_KEYS_A_STEP = 2000


class Shape:
    """Keys that differ only in their values. Here a key is read as one number."""

    def __init__(self, key: bytes) -> None:
        # But for protocol and ports: each field's place in a packet, its mask, and its place in the key.
        self._fields: list[tuple[int, int, int]] = []
        self._size, self._values, self._layout = len(key), 0, (1 << 8 * len(key)) - 1
        # The bits of a packet that it reads.
        self.read = 0
        self._has_service, end = False, _HEADER
        for tlv in match_tlvs(key):
            oxm, (_, whole) = decoder.read_tlv(tlv)
            bits, end, mask = decoder.width(oxm), end + len(tlv), whole
            place = 8 * (len(key) - end) + bits * (tlv[2] & 1)
            self._layout &= ~((1 << bits) - 1 << place)
            for each in SERVICE_FIELDS.get(oxm, ()):
                mask &= ~((1 << each.bits) - 1 << each.offset)
            self._has_service |= mask != whole
            if mask:
                self._fields.append((start := start_of(oxm), mask, place))
                self._values, self.read = self._values | mask << place, self.read | mask << start
        self._sample = int.from_bytes(key) & self._layout
        # Only where protocol or ports leave several keys for a packet.
        self._by_values: dict[int, set[bytes]] = defaultdict(set)

    def take(self, numbers: list[int]) -> list[int]:
        """Returns those that have another shape."""
        layout, sample = self._layout, self._sample
        for each in numbers if self._has_service else ():
            if each & layout == sample:
                self._by_values[each & self._values].add(each.to_bytes(self._size))
        return [each for each in numbers if each & layout != sample]

    def keys_for(self, bits: int) -> Iterable[bytes]:
        values = 0
        for start, mask, place in self._fields:
            values |= (bits >> start & mask) << place
        if self._has_service:
            return sorted(self._by_values.get(values, ()))
        return [(self._sample | values).to_bytes(self._size)]


class BridgeShapes:
    def __init__(self) -> None:
        self._added: dict[int, Collection[bytes]] = {}
        # By header. Keys wait until a packet meets their table.
        self._waiting: dict[bytes, list[bytes]] = defaultdict(list)
        self._shapes: dict[int, dict[bytes, list[Shape]]] = defaultdict(dict)

    def add(self, parts: Iterable[Collection[bytes]]) -> Iterator[None]:
        waiting = self._waiting
        for keys in parts:
            if id(keys) not in self._added:
                self._added[id(keys)] = keys
                for key in keys:
                    waiting[key[:_HEADER]].append(key)
                yield

    def sort_out(self, table: int) -> Iterator[None]:
        for header in [each for each in self._waiting if each[0] == table]:
            keys, shapes = self._waiting.pop(header), self._shapes[table].setdefault(header, [])
            for start in range(0, len(keys), _KEYS_A_STEP):
                numbers = list(map(int.from_bytes, keys[start : start + _KEYS_A_STEP]))
                for shape in shapes:
                    numbers = numbers and shape.take(numbers)
                while numbers:
                    shapes.append(Shape(numbers[0].to_bytes(len(keys[0]))))
                    numbers = shapes[-1].take(numbers)
                yield

    def of(self, table: int) -> list[Shape]:
        return [shape for shapes in self._shapes[table].values() for shape in shapes]
