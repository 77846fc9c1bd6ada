"""The messages that are sent or read by the thousand, packed directly. The rest are os-ken's."""

import struct
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

from os_ken.ofproto import ofproto_v1_5 as ofp
from os_ken.ofproto import ofproto_v1_5_parser as parser

from controller.pipeline.audience import Meter
from controller.southbound.openflow.encoder import MATCH_OFFSET
from controller.southbound.openflow.extensions import PROTOCOL

BUNDLE_ID = 1
BUNDLE_FLAGS = ofp.OFPBF_ATOMIC | ofp.OFPBF_ORDERED

# No request has it. Flow-mods share it, so that one serves every switch.
ANY_XID = 0

_HEADER = struct.Struct(ofp.OFP_HEADER_PACK_STR)
_BUNDLED_FLOW_MOD = struct.Struct("!2sHI 10sHI Q8x BB4x2s 12s4x")
_BUNDLE_ADD = bytes((ofp.OFP_VERSION, ofp.OFPT_BUNDLE_ADD_MESSAGE))
_OUR_BUNDLE_THEN_FLOW_MOD = struct.pack(
    "!I2xHBB", BUNDLE_ID, BUNDLE_FLAGS, ofp.OFP_VERSION, ofp.OFPT_FLOW_MOD
)
_NO_BUFFER_ANY_OUTPUT = struct.pack("!III", ofp.OFP_NO_BUFFER, ofp.OFPP_ANY, ofp.OFPG_ANY)
_INSTRUCTION = struct.Struct("!HH4x")
_FLOW_DESC = struct.Struct("!H2x1sx2s8xQ2xH")
_PORT_DESC = struct.Struct("!IH10x16s")
_METER_DESC = struct.Struct("!HHI")
_METER_BAND = struct.Struct("!4xII")
_BUNDLE_HEADER_SIZE, _COOKIE_OFFSET = 16, 24
# For its key and actions together.
ROOM_FOR_A_FLOW = 0xFFFF - _BUNDLED_FLOW_MOD.size - _INSTRUCTION.size
_MULTIPART_HEADER_SIZE = 16
_FLOW_DESC_HEADER_SIZE: int = ofp.OFP_FLOW_DESC_0_SIZE


class EncodedFlow(Protocol):
    @property
    def key(self) -> bytes: ...
    @property
    def actions(self) -> bytes: ...
    @property
    def cookie(self) -> int: ...
    @property
    def message(self) -> bytes:
        """What `adding` gives, or nothing."""


class DumpedFlow(NamedTuple):
    key: bytes
    cookie: int
    instructions: bytes
    statistics: bytes


def serialize(message: Any, xid: int) -> bytes:
    """`message` is os-ken's, or the bytes that this once gave for one that is sent often."""
    if isinstance(message, bytes):
        return message[:4] + xid.to_bytes(4) + message[8:]
    message.set_xid(xid)
    message.serialize()
    return bytes(message.buf)


def instructions(actions: bytes) -> bytes:
    return _INSTRUCTION.pack(ofp.OFPIT_APPLY_ACTIONS, 8 + len(actions)) + actions if actions else b""


def bundled_flow_mod(xid: int, command: int, key: bytes, cookie: int, actions: bytes) -> bytes:
    tail = key[MATCH_OFFSET:] + instructions(actions)
    length = _BUNDLED_FLOW_MOD.size + len(tail)
    head = _BUNDLED_FLOW_MOD.pack(
        _BUNDLE_ADD, length, xid, _OUR_BUNDLE_THEN_FLOW_MOD, length - _BUNDLE_HEADER_SIZE, xid,
        cookie, key[0], command, key[1:MATCH_OFFSET], _NO_BUFFER_ANY_OUTPUT,
    )  # fmt: skip
    return head + tail


def fits(key: bytes, actions: bytes) -> bool:
    return len(key) + len(actions) <= ROOM_FOR_A_FLOW


def adding(key: bytes, cookie: int, actions: bytes) -> bytes:
    """As `bundled_flow_mod` gives it. A cold start needs millions, and few differ in their sizes."""
    before, command, instruction = _adding_parts(key[:MATCH_OFFSET], len(key), len(actions))
    return b"".join((before, cookie.to_bytes(8), command, key[MATCH_OFFSET:], instruction, actions))


def pack(flows: Iterable[EncodedFlow]) -> bytes | None:
    """The messages that add these. None if one is too long."""
    try:
        return b"".join([flow.message or adding(flow.key, flow.cookie, flow.actions) for flow in flows])
    except struct.error:
        return None


@lru_cache(maxsize=1 << 10)
def _adding_parts(place: bytes, key_size: int, actions_size: int) -> tuple[bytes, bytes, bytes]:
    """What lies before the cookie, before the match and before the actions."""
    whole = bundled_flow_mod(ANY_XID, ofp.OFPFC_ADD, place.ljust(key_size), 0, bytes(actions_size))
    match_end = _BUNDLED_FLOW_MOD.size + key_size - MATCH_OFFSET
    return (
        whole[:_COOKIE_OFFSET],
        whole[_COOKIE_OFFSET + 8 : _BUNDLED_FLOW_MOD.size],
        whole[match_end : len(whole) - actions_size],
    )


def _bundle_control(kind: int) -> bytes:
    return serialize(parser.OFPBundleCtrlMsg(PROTOCOL, BUNDLE_ID, kind, BUNDLE_FLAGS, []), ANY_XID)


OPEN_BUNDLE = _bundle_control(ofp.OFPBCT_OPEN_REQUEST)
COMMIT_BUNDLE = _bundle_control(ofp.OFPBCT_COMMIT_REQUEST)
DISCARD_BUNDLE = _bundle_control(ofp.OFPBCT_DISCARD_REQUEST)


@lru_cache(maxsize=1 << 10)
def ready(kind: Any, *values: Any, **options: Any) -> bytes:
    """A message that many switches are sent. os-ken takes longer to encode one than they do to answer it."""
    return serialize(kind(PROTOCOL, *values, **options), ANY_XID)


@lru_cache(maxsize=1 << 10)  # nodes number their meters alike
def meter_mod(command: int, meter: Meter) -> bytes:
    band = parser.OFPMeterBandDrop(meter.rate, meter.burst)
    flags = (ofp.OFPMF_KBPS if meter.kilobits else ofp.OFPMF_PKTPS) | ofp.OFPMF_BURST | ofp.OFPMF_STATS
    return serialize(parser.OFPMeterMod(PROTOCOL, command, flags, meter.number, [band]), ANY_XID)


def cut_into_flows(reply: bytes) -> Iterator[tuple[bytes, int, bytes, bytes]]:
    """The fields of each `DumpedFlow` in one reply, without parsing matches or actions."""
    at, end, unpack = _MULTIPART_HEADER_SIZE, len(reply), _FLOW_DESC.unpack_from
    while at < end:
        length, table, priority, cookie, match_length = unpack(reply, at)
        match = at + _FLOW_DESC_HEADER_SIZE
        statistics = match + (match_length + 7 & -8)
        rest = statistics + ((reply[statistics + 2] << 8 | reply[statistics + 3]) + 7 & -8)
        at += length
        yield table + priority + reply[match:statistics], cookie, reply[rest:at], reply[statistics:rest]


def is_empty(dump: Iterable[bytes]) -> bool:
    return all(len(reply) <= _MULTIPART_HEADER_SIZE for reply in dump)


def dumped_flows(replies: Iterable[bytes]) -> Iterator[DumpedFlow]:
    return (DumpedFlow(*fields) for reply in replies for fields in cut_into_flows(reply))


def cut_into_ports(reply: bytes) -> Iterator[tuple[int, bytes]]:
    """Each one's number and name."""
    at = _MULTIPART_HEADER_SIZE
    while at < len(reply):
        number, length, name = _PORT_DESC.unpack_from(reply, at)
        yield number, name.rstrip(b"\0")
        at += max(length, _PORT_DESC.size)


def cut_into_meters(reply: bytes) -> Iterator[Meter]:
    """Each by its first band."""
    at = _MULTIPART_HEADER_SIZE
    while at < len(reply):
        length, flags, number = _METER_DESC.unpack_from(reply, at)
        if length > _METER_DESC.size:
            rate, burst = _METER_BAND.unpack_from(reply, at + _METER_DESC.size)
            yield Meter(number, rate, burst, bool(flags & ofp.OFPMF_KBPS))
        at += max(length, _METER_DESC.size)


def flow_count(aggregate: bytes) -> int:
    return int(dict(parser.OFPStats.parser(aggregate, _MULTIPART_HEADER_SIZE).fields)["flow_count"])


def parse(message: bytes) -> Any:
    version, kind, length, xid = _HEADER.unpack_from(message)
    return parser.msg_parser(PROTOCOL, version, kind, length, xid, message)
