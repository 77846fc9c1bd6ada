"""Dumped bytes as values. Matches are read field by field; os-ken parses the actions of strangers."""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from os_ken.ofproto import ofproto_v1_5 as ofp
from os_ken.ofproto import ofproto_v1_5_parser as parser

from controller.pipeline import actions as a
from controller.pipeline.fields import FIELDS, Field, Masked
from controller.pipeline.table import Table
from controller.southbound.openflow.encoder import PLAIN_ACTIONS, match_tlvs
from controller.southbound.openflow.extensions import NAT_SOURCE, NO_TABLE

_TYPE_AND_LENGTH = struct.Struct("!HH")
_INSTRUCTION_HEADER = 8
_DECLARED = {(field.oxm, field.offset, field.bits): field for field in FIELDS.values()}
_COPY_FIELD_BYTES = 20
_FROM_IN_PORT = 0xFFF8
_PLAIN = {theirs: ours for ours, theirs in PLAIN_ACTIONS.items()}


@dataclass(frozen=True, slots=True)
class Foreign(a.Action):
    """Something that Baryon never writes. `syntax` is ovs-ofctl's, where that is known."""

    name: str
    syntax: str = ""


def priority_of(key: bytes) -> int:
    return int.from_bytes(key[1:3])


@lru_cache(maxsize=1 << 16)
def read_tlv(tlv: bytes) -> tuple[str, Masked]:
    number, value, mask, _ = ofp.oxm_parse(tlv, 0)
    bits = int.from_bytes(mask) if mask else (1 << 8 * len(value)) - 1
    return ofp.oxm_to_user_header(number), Masked(int.from_bytes(value), bits)


def read_match(key: bytes) -> dict[str, Masked]:
    """By OpenFlow's name of each field."""
    return dict(map(read_tlv, match_tlvs(key)))


def read_counters(statistics: bytes) -> tuple[int, int]:
    """Packets and bytes."""
    counters = dict(parser.OFPStats.parser(statistics, 0).fields)
    return counters.get("packet_count", 0), counters.get("byte_count", 0)


def read_age(statistics: bytes) -> float:
    """The seconds since the flow was added."""
    seconds, nanoseconds = dict(parser.OFPStats.parser(statistics, 0).fields)["duration"]
    return float(seconds + nanoseconds / 1e9)


@cache
def width(oxm: str) -> int:
    return 8 * int(getattr(ofp.oxm_get_field_info_by_name(oxm)[1], "size", 0))


def as_text(oxm: str, value: int) -> str | None:
    """The value of a field that holds a MAC or an IP address."""
    kind = ofp.oxm_get_field_info_by_name(oxm)[1]
    shown = kind.to_user(value.to_bytes(kind.size)) if width(oxm) else None
    return shown if isinstance(shown, str) else None


def slices(oxm: str, masked: Masked) -> Iterator[tuple[Field, int]]:
    """Each run of the mask's bits as a field, with its value."""
    value, mask = masked
    while mask:
        offset = (mask & -mask).bit_length() - 1
        bits = (~(mask >> offset) & (mask >> offset) + 1).bit_length() - 1
        yield _field(oxm, offset, bits), value >> offset & (1 << bits) - 1
        mask &= -1 << offset + bits


def read_actions(instructions: bytes, table_at: Callable[[int], Table]) -> tuple[a.Action, ...]:
    actions: list[a.Action] = []
    for kind, instruction in _pieces(instructions):
        if kind == ofp.OFPIT_GOTO_TABLE:
            actions.append(a.Resubmit(table_at(instruction[4])))
        elif kind != ofp.OFPIT_APPLY_ACTIONS:
            actions.append(Foreign(f"instruction {kind}"))
        else:
            for action_kind, action in _pieces(instruction[_INSTRUCTION_HEADER:]):
                actions += _read_action(action_kind, action, table_at)
    return tuple(actions)


def _pieces(data: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at < len(data):
        kind, length = _TYPE_AND_LENGTH.unpack_from(data, at)
        yield kind, data[at : at + length]
        at += length


def _field(oxm: str, offset: int, bits: int) -> Field:
    name = oxm if bits == width(oxm) else f"{oxm}[{offset}..{offset + bits - 1}]"
    return _DECLARED.get((oxm, offset, bits)) or Field(name, oxm, bits, offset)


def _ranged(oxm: str, bit_range: int) -> Field:
    return _field(oxm, bit_range >> 6, (bit_range & 0x3F) + 1)


def _read_action(kind: int, data: bytes, table_at: Callable[[int], Table]) -> list[a.Action]:
    if kind == ofp.OFPAT_SET_FIELD:
        return [a.Set(*each) for each in slices(*read_tlv(data[4 : 8 + data[7]]))]
    if kind == ofp.OFPAT_COPY_FIELD:
        data = data[:_COPY_FIELD_BYTES]  # os-ken would take the padding for a third field
    try:
        theirs = parser.OFPAction.parser(data, 0)
    except (AssertionError, KeyError, ValueError, struct.error):  # os-ken's ways to say that it cannot
        return [Foreign(f"action {kind}")]
    name = type(theirs).__name__.removeprefix("OFPAction").removeprefix("NXAction").lower()
    return [_PLAIN.get(type(theirs)) or _translate(theirs, table_at) or Foreign(name)]


def _translate(theirs: Any, table_at: Callable[[int], Table]) -> a.Action | None:
    match theirs:
        case parser.OFPActionOutput():
            return a.Output(theirs.port)
        case parser.OFPActionMeter():
            return a.Police(theirs.meter_id)
        case parser.OFPActionGroup():
            return Foreign("group", f"group:{theirs.group_id}")
        case parser.OFPActionSetQueue():
            return Foreign("set_queue", f"set_queue:{theirs.queue_id}")
        case parser.NXActionOutputReg():
            return a.OutputTo(_ranged(theirs.src, theirs.ofs_nbits))
        case parser.NXActionResubmitTable() if theirs.in_port == _FROM_IN_PORT:
            return a.Resubmit(table_at(theirs.table_id))
        case parser.NXActionConjunction():
            return a.Conjunction(theirs.id, theirs.clause, theirs.n_clauses)
        case parser.OFPActionCopyField():
            source, destination = (each.type for each in theirs.oxm_ids)
            return a.Copy(
                _field(source, theirs.src_offset, theirs.n_bits),
                _field(destination, theirs.dst_offset, theirs.n_bits),
            )
        case parser.NXActionCT() if all(isinstance(each, parser.NXActionNAT) for each in theirs.actions):
            return a.Ct(
                _ranged(theirs.zone_src, theirs.zone_ofs_nbits) if theirs.zone_src else theirs.zone_ofs_nbits,
                None if theirs.recirc_table == NO_TABLE else table_at(theirs.recirc_table),
                commit=bool(theirs.flags & 1),
                nat=next(map(_nat, theirs.actions), None),
            )
    return None


def _nat(theirs: Any) -> a.Nat:
    address, port = theirs.range_ipv4_min or theirs.range_ipv6_min, theirs.range_proto_min
    if theirs.flags & NAT_SOURCE:
        return a.Nat(source=address or a.NULL_SNAT.source, port=port)
    return a.Nat(destination=address, port=port)
