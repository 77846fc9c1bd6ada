"""Flows that no switch refuses to read, whatever their values. Most that many nodes share are such."""

from functools import lru_cache

from controller.pipeline import fields as f
from controller.pipeline import tables as t
from controller.pipeline.actions import Action, Conjunction, OutputTo, Resubmit, Set
from controller.pipeline.flow import Flow, Match
from controller.southbound.openflow.encoder import encode_actions, encode_key, is_conjunction, match_tlvs

# None has a prerequisite.
_REGISTERS = [each for each in f.FIELDS.values() if each.is_register]
_MOST_CLAUSES = 64


def _field_of(tlv: bytes) -> int:
    return int.from_bytes(tlv[:3]) >> 1


def _kind_of(action: bytes) -> bytes:
    """What an action does and to which field, without the value."""
    return action[:8] if action[0] == 0 else action[:10]


def _kinds(*actions: Action) -> frozenset[bytes]:
    return frozenset(_kind_of(encode_actions([each])) for each in actions)


_FIELDS = frozenset(
    _field_of(tlv)
    for field in (*_REGISTERS, f.ETH_TYPE)
    for tlv in match_tlvs(encode_key(Flow(t.CLASSIFY, Match({field.name: 0}))))
)
_ACTIONS = _kinds(*(Set(field, 0) for field in (*_REGISTERS, f.TUNNEL_DST)), Resubmit(t.CLASSIFY))
_TO_TUNNEL = encode_actions([OutputTo(f.SOURCE)])
_CONJUNCTION_SIZE = len(encode_actions([Conjunction(0, 0, 2)]))


def _is_plain_field(tlv: bytes) -> bool:
    half = 4 + tlv[3] // 2
    outside_mask = tlv[2] & 1 and int.from_bytes(tlv[4:half]) & ~int.from_bytes(tlv[half:])
    return _field_of(tlv) in _FIELDS and not outside_mask


def _is_sound_conjunction(action: bytes) -> bool:
    return is_conjunction(action) and action[10] < action[11] and 2 <= action[11] <= _MOST_CLAUSES


@lru_cache(maxsize=1 << 8)
def _is_plain_match(key: bytes) -> bool:
    return all(map(_is_plain_field, match_tlvs(key)))


def is_plain(key: bytes, actions: bytes) -> bool:
    if is_conjunction(actions):
        starts = range(0, len(actions), _CONJUNCTION_SIZE)
        sound = all(_is_sound_conjunction(actions[at : at + _CONJUNCTION_SIZE]) for at in starts)
        return sound and _is_plain_match(key)
    at = 0
    while at < len(actions):
        if actions.startswith(_TO_TUNNEL, at):
            at += len(_TO_TUNNEL)
        elif _kind_of(actions[at : at + 10]) in _ACTIONS:
            at += actions[at + 3]
        else:
            return False
    return _is_plain_match(key)
