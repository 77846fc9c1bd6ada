"""Flows as bytes.

os-ken's encoder is far slower than a switch takes flows. So it encodes each field's header and each
distinct action once. Each shape of match becomes a template, into which values are packed.
"""

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

from os_ken.ofproto import nicira_ext
from os_ken.ofproto import ofproto_v1_5 as ofp
from os_ken.ofproto import ofproto_v1_5_parser as parser

from controller.pipeline import actions as a
from controller.pipeline.fields import CT_MARK, ETH_SRC, FIELDS, OVERFLOW, Field
from controller.pipeline.flow import Flow
from controller.pipeline.table import Priority
from controller.pipeline.tables import DIGEST
from controller.southbound.openflow import cookies, extensions
from controller.southbound.openflow.extensions import NAT_DESTINATION, NAT_SOURCE, NO_TABLE

_KEY = struct.Struct("!BHHH")  # table, priority, then the match's own header
MATCH_OFFSET = 3
_NICIRA_HEADER = 10
# Inside `learn` a switch gives these back under their older names, and the flow would look changed.
_LEARNED_FROM = {ETH_SRC: "eth_src_nxm"}
PLAIN_ACTIONS: dict[a.Action, Any] = {
    a.PushVlan(): parser.OFPActionPushVlan,
    a.PopVlan(): parser.OFPActionPopVlan,
    a.DecrementTtl(): parser.OFPActionDecNwTtl,
    a.CtClear(): parser.NXActionCTClear,
}


# A field's name, with its mask unless it is given a plain number.
_Matched = str | tuple[str, int]
# Which value of a match; how far to shift it right; which bits to keep; and how far to shift those left.
_Slot = tuple[int, int, int, int]


class _Oxm(NamedTuple):
    rank: int
    size: int
    full_mask: int
    exact: bytes
    masked: bytes


def _match_names(field: Field) -> tuple[str, ...]:
    """A switch writes a match on a 128-bit register as its two halves, the high one first."""
    if not field.oxm.startswith("xxreg"):
        return (field.oxm,)
    number = int(field.oxm.removeprefix("xxreg"))
    return f"xreg{2 * number}", f"xreg{2 * number + 1}"


_ORDER = list(dict.fromkeys(name for field in FIELDS.values() for name in _match_names(field)))


@cache
def _oxm(name: str) -> _Oxm:
    number, kind = ofp.oxm_get_field_info_by_name(name)
    zero = bytes(kind.size)
    exact, masked = bytearray(), bytearray()
    ofp.oxm_serialize(number, zero, None, exact, 0)
    ofp.oxm_serialize(number, zero, zero, masked, 0)
    rank = _ORDER.index(name) if name in _ORDER else len(_ORDER)
    headers = bytes(exact[: -kind.size]), bytes(masked[: -2 * kind.size])
    return _Oxm(rank, kind.size, (1 << 8 * kind.size) - 1, *headers)


def _tlv(oxm: _Oxm, value: int, mask: int) -> bytes:
    if mask == oxm.full_mask:
        return oxm.exact + value.to_bytes(oxm.size)
    return oxm.masked + value.to_bytes(oxm.size) + mask.to_bytes(oxm.size)


def _key(table: int, priority: int, tlvs: bytes) -> bytes:
    return _KEY.pack(table, priority, ofp.OFPMT_OXM, 4 + len(tlvs)) + tlvs + bytes(-(4 + len(tlvs)) % 8)


DIGEST_KEY = _key(DIGEST.number, Priority.MISS, b"")


def encode_key(flow: Flow) -> bytes:
    """What makes two flows the same flow to a switch: table, priority and match."""
    shape: list[_Matched] = []
    values = []
    for name, value in flow.match.items():
        if isinstance(value, int):
            shape.append(name)
            values.append(value)
        else:
            number, mask = FIELDS[name].parse(value)
            shape.append((name, mask))
            values.append(number)
    key, size, slots = _key_template(flow.table.number, flow.priority, *shape)
    for index, right, bits, left in slots:
        key |= (values[index] >> right & bits) << left
    return key.to_bytes(size)


@lru_cache(maxsize=1 << 12)
def _key_template(table: int, priority: int, *shape: _Matched) -> tuple[int, int, list[_Slot]]:
    """The key in which every value is zero, as a number; its size; and where the values go."""
    masks: dict[_Oxm, int] = defaultdict(int)
    slots: list[tuple[_Oxm, _Slot]] = []
    for index, matched in enumerate(shape):
        field = FIELDS[matched if isinstance(matched, str) else matched[0]]
        whole = (1 << field.bits) - 1
        for half, oxm in enumerate(map(_oxm, reversed(_match_names(field)))):
            bits = whole >> 64 * half & oxm.full_mask
            if mask := (whole if isinstance(matched, str) else matched[1]) >> 64 * half & bits:
                masks[oxm] |= mask << field.offset
                slots.append((oxm, (index, 64 * half, bits, field.offset)))
    tlvs, value_ends = b"", {}
    for oxm, mask in sorted(masks.items()):
        value_ends[oxm] = _KEY.size + len(tlvs) + len(oxm.exact) + oxm.size
        tlvs += _tlv(oxm, 0, mask)
    size = len(key := _key(table, priority, tlvs))
    placed = [(*slot[:3], slot[3] + 8 * (size - value_ends[oxm])) for oxm, slot in slots]
    return int.from_bytes(key), size, placed


@cache
def _ranks() -> dict[bytes, int]:
    return {header: _oxm(name).rank for name in _ORDER for header in (_oxm(name).exact, _oxm(name).masked)}


def match_tlvs(key: bytes) -> Iterator[bytes]:
    """Each field of a key's match, with its header."""
    at, end = _KEY.size, MATCH_OFFSET + _KEY.unpack_from(key)[-1]
    while at < end:
        start, at = at, at + 4 + key[at + 3]
        yield key[start:at]


def in_our_order(key: bytes) -> bytes:
    """A dumped flow's key as `encode_key` would give it, whichever order the switch wrote its fields in."""
    table, priority, _, _ = _KEY.unpack_from(key)
    tlvs = sorted(match_tlvs(key), key=lambda tlv: _ranks().get(tlv[:4], len(_ORDER)))
    return _key(table, priority, b"".join(tlvs))


def _os_ken_action(action: a.Action) -> Any:
    match action:
        case a.Copy(source, target):
            bits = min(source.bits, target.bits)
            return parser.OFPActionCopyField(bits, source.offset, target.offset, [source.oxm, target.oxm])
        case a.Resubmit(table):
            return parser.NXActionResubmitTable(table_id=table.number)
        case a.Output(ofport):
            return parser.OFPActionOutput(ofport, max_len=0)
        case a.OutputTo(field):
            return parser.NXActionOutputReg(_bit_range(field), field.oxm, max_len=0)
        case a.CheckSize(size, result):
            return extensions.check_packet_larger(size, _oxm(result.oxm).exact, result.offset)
        case a.FindLive(ofports, result):
            return extensions.load_first_live(ofports, _oxm(result.oxm).exact, _bit_range(result))
        case a.Hash(count, result, source_only):
            return extensions.multipath(count, source_only, _oxm(result.oxm).exact, _bit_range(result))
        case a.Clone(actions):
            return extensions.clone(encode_actions(actions))
        case a.ToController(meter):
            return extensions.metered_controller(meter)
        case a.Police(meter):
            return parser.OFPActionMeter(meter)
        case a.Conjunction(number, clause, clauses):
            return parser.NXActionConjunction(clause, clauses, number)
        case a.Learn():
            return _learn(action)
        case a.Ct():
            return _ct(action)
    return PLAIN_ACTIONS[action]()


def _bit_range(field: Field) -> int:
    return int(nicira_ext.ofs_nbits(field.offset, field.offset + field.bits - 1))


def _learn(action: a.Learn) -> Any:
    def spec(kind: Any, source: Field, destination: Field) -> Any:
        name = _LEARNED_FROM.get(source, source.oxm)
        return kind((name, source.offset), (destination.oxm, destination.offset), destination.bits)

    return extensions.learn_with_limit(
        action.limit,
        (action.succeeded.oxm, action.succeeded.offset) if action.succeeded else None,
        table_id=action.table.number,
        hard_timeout=0 if action.while_used else action.seconds,
        idle_timeout=action.seconds if action.while_used else 0,
        priority=Priority.NORMAL,
        cookie=cookies.learned(action.owner_key),
        specs=[
            *(spec(parser.NXFlowSpecMatch, each.source, each.destination) for each in action.matches),
            spec(parser.NXFlowSpecLoad, action.value, action.result),
        ],
    )


def _ct(action: a.Ct) -> Any:
    inside = b"" if action.mark is None else _encode_set(a.Set(CT_MARK, action.mark))
    if action.save_macs:
        inside += encode_actions(a.SAVE_MACS)
    if nat := action.nat:
        flags = NAT_SOURCE if nat.source else NAT_DESTINATION if nat.destination else 0
        address = "" if nat == a.NULL_SNAT else nat.source or nat.destination
        lowest = {f"range_ipv{6 if ':' in address else 4}_min": address}
        translation = parser.NXActionNAT(flags, **lowest, range_proto_min=nat.port)
        inside = _serialize(translation) + inside
    zone = action.zone
    where = (zone.oxm, _bit_range(zone)) if isinstance(zone, Field) else (None, zone)
    table = action.table.number if action.table else NO_TABLE
    tracking = parser.NXActionCT(action.commit | action.force << 1, *where, table, alg=0, actions=[])
    whole = parser.NXActionUnknown(tracking.subtype, tracking.serialize_body() + inside)
    return extensions.clone(_serialize(whole)) if action.on_copy else whole


def _serialize(theirs: Any) -> bytes:
    encoded = bytearray()
    theirs.serialize(encoded, 0)
    # os-ken counts a Nicira action's padding, and leaves it out.
    return bytes(encoded.ljust(theirs.len, b"\0"))


@cache
def _set_template(field: Field) -> tuple[int, int, int]:
    """The action that sets it to zero, as a number; how far to shift a value left; and its size."""
    oxm = _oxm(field.oxm)
    tlv = _tlv(oxm, 0, (1 << field.bits) - 1 << field.offset)
    size = 4 + len(tlv) + 7 & -8
    blank = (struct.pack("!HH", ofp.OFPAT_SET_FIELD, size) + tlv).ljust(size, b"\0")
    return int.from_bytes(blank), 8 * (size - 4 - len(oxm.exact) - oxm.size) + field.offset, size


def _encode_set(action: a.Set) -> bytes:
    if action.value >> action.field.bits:
        raise ValueError(f"{action.value} does not fit in {action.field}")
    blank, left, size = _set_template(action.field)
    return (blank | action.value << left).to_bytes(size)


@lru_cache(maxsize=1 << 13)
def _encode_other(action: a.Action) -> bytes:
    return b"" if isinstance(action, a.Drop) else _serialize(_os_ken_action(action))


def _encode_action(action: a.Action) -> bytes:
    """The commonest goes round the cache, since hashing an action is slow."""
    encoded = _encode_set(action) if isinstance(action, a.Set) else _encode_other(action)
    object.__setattr__(action, "encoded", encoded)
    return encoded


def encode_actions(actions: Iterable[a.Action]) -> bytes:
    return b"".join([action.encoded or _encode_action(action) for action in actions])


_CONJUNCTION = _encode_action(a.Conjunction(0, 0, 2))


def is_conjunction(actions: bytes) -> bool:
    return actions.startswith(_CONJUNCTION[:_NICIRA_HEADER])


def join_conjunctions(encoded: Sequence[bytes]) -> list[bytes] | None:
    """Several flows' distinct conjunctions, in lists that fit a message. None if any does something else."""
    if not all(map(is_conjunction, encoded)):
        return None
    size = len(_CONJUNCTION)
    distinct = {actions[at : at + size] for actions in encoded for at in range(0, len(actions), size)}
    joined = b"".join(sorted(distinct, key=lambda action: action[-4:] + action))
    room = size * a.MAX_CONJUNCTIONS
    return [joined[at : at + room] for at in range(0, len(joined), room)]


def overflow_key(key: bytes, number: int) -> bytes:
    """Another key, from 1 up, that matches the same packets. The field that tells them apart comes last."""
    table, priority, _, _ = _KEY.unpack_from(key)
    tlv = _tlv(_oxm(OVERFLOW.oxm), 0, number << OVERFLOW.offset)
    return _key(table, priority, b"".join(match_tlvs(key)) + tlv)


def without_overflow(key: bytes) -> bytes:
    table, priority, _, _ = _KEY.unpack_from(key)
    return _key(table, priority, b"".join(tlv for tlv in match_tlvs(key) if not _is_overflow(tlv)))


def _is_overflow(tlv: bytes) -> bool:
    """The stages' marks lie in the same field, below it."""
    oxm = _oxm(OVERFLOW.oxm)
    return tlv.startswith(oxm.masked) and int.from_bytes(tlv[-oxm.size :]) >> OVERFLOW.offset != 0
