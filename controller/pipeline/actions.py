"""What a flow can do."""

import dataclasses
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from controller.pipeline.drops import DropReason
from controller.pipeline.fields import (
    ADDRESS,
    CT_ETH_DST,
    CT_ETH_SRC,
    ETH_DST,
    ETH_SRC,
    FIELDS,
    IPV4_MAPPED,
    MAC,
    NETWORK,
    TARGET,
    Field,
    Value,
)
from controller.pipeline.table import Table

# OpenFlow's reserved ports.
BACK = 0xFFFFFFF8
NORMAL = 0xFFFFFFFA
# How long a switch keeps what it has learned.
LEARNED_SECONDS = 300


class _Shared(type):
    """Equal arguments give the action that was lately made of them, which need not be encoded again."""

    if not TYPE_CHECKING:  # or it would hide each action's own signature
        __call__ = lru_cache(maxsize=1 << 12, typed=True)(type.__call__)


@dataclass(frozen=True, slots=True)
class Action(metaclass=_Shared):
    # The encoder keeps its result here, since many flows share one action.
    encoded: bytes = dataclasses.field(default=b"", init=False, repr=False, compare=False)


@dataclass(frozen=True, slots=True)
class Set(Action):
    field: Field
    value: int


@dataclass(frozen=True, slots=True)
class Copy(Action):
    """Copy as many low bits as the narrower field has."""

    source: Field
    destination: Field


@dataclass(frozen=True, slots=True)
class Resubmit(Action):
    """Run the packet through `table`, then go on with this flow's further actions."""

    table: Table


@dataclass(frozen=True, slots=True)
class Output(Action):
    ofport: int


@dataclass(frozen=True, slots=True)
class OutputTo(Action):
    field: Field


@dataclass(frozen=True, slots=True)
class PushVlan(Action):
    pass


@dataclass(frozen=True, slots=True)
class PopVlan(Action):
    pass


@dataclass(frozen=True, slots=True)
class Learn(Action):
    """Have the switch add a flow to `table`, which gives `result` the value that `value` has now.

    It matches each destination in `matches` against what the source has now. The switch forgets what it
    learned for an `owner_key` when the flow that learns is deleted.
    """

    table: Table
    value: Field
    owner_key: int
    limit: int = 1024
    seconds: int = LEARNED_SECONDS
    matches: tuple[Copy, ...] = (Copy(NETWORK, NETWORK), Copy(ETH_SRC, MAC))
    result: Field = TARGET
    # Whether `seconds` count from the last packet that the learned flow took.
    while_used: bool = False
    # A bit that is set if the flow was within `limit`, and else cleared.
    succeeded: Field | None = None


@dataclass(frozen=True, slots=True)
class Nat:
    """With neither address, only apply what the connection already has."""

    source: str = ""
    destination: str = ""
    port: int | None = None


# It keeps the source address, and the port too unless another connection has the same ends.
NULL_SNAT = Nat(source="0.0.0.0")


@dataclass(frozen=True, slots=True)
class Ct(Action):
    """Pass the packet through conntrack. With a `table` it goes on there, at the cost of a recirculation."""

    zone: int | Field
    table: Table | None = None
    commit: bool = False
    nat: Nat | None = None
    mark: int | None = None
    # Delete the connection if the packet is its reply.
    force: bool = False
    # Conntrack gets a copy, and whatever it hands back is dropped.
    on_copy: bool = False
    # Into `ct_eth_src` and `ct_eth_dst`.
    save_macs: bool = False


SAVE_MACS = Copy(ETH_SRC, CT_ETH_SRC), Copy(ETH_DST, CT_ETH_DST)


@dataclass(frozen=True, slots=True)
class Clone(Action):
    """Do these to a copy of the packet. A trace does not follow it."""

    actions: tuple[Action, ...]


@dataclass(frozen=True, slots=True)
class CtClear(Action):
    pass


# What fits in one OpenFlow message.
MAX_CONJUNCTIONS = 4000


@dataclass(frozen=True, slots=True)
class Conjunction(Action):
    """The flow meets one of `clauses` conditions, counted from 0. A flow with these has no other action.

    A packet that meets them all is looked up again, with `number` in the field `conjunction`.
    """

    number: int
    clause: int
    clauses: int


@dataclass(frozen=True, slots=True)
class DecrementTtl(Action):
    pass


@dataclass(frozen=True, slots=True)
class CheckSize(Action):
    """Set the one bit of `result` if the frame is longer than `size` bytes."""

    size: int
    result: Field


@dataclass(frozen=True, slots=True)
class FindLive(Action):
    """Put into `result` the first of these ports that exists and whose BFD, if any, is up. Else NO_PORT."""

    ofports: tuple[int, ...]
    result: Field


@dataclass(frozen=True, slots=True)
class Hash(Action):
    """Put into `result` a number below `count`, by the packet's addresses and ports, or its source alone."""

    count: int
    result: Field
    source_only: bool = False


@dataclass(frozen=True, slots=True)
class ToController(Action):
    meter: int


@dataclass(frozen=True, slots=True)
class Police(Action):
    """Drop the packet if it exceeds the meter's rate."""

    meter: int


@dataclass(frozen=True, slots=True)
class Drop(Action):
    reason: DropReason


# By field's name and value, those that were lately made, which need not be encoded again.
_recent_sets: dict[str, dict[Value, Set]] = defaultdict(dict)
_MOST_RECENT_SETS = 1 << 10


def assign(**values: Value) -> tuple[Set, ...]:
    return (*[_recent_sets[name].get(value) or _set(name, value) for name, value in values.items()],)


def _set(name: str, value: Value) -> Set:
    field, recent = FIELDS[name], _recent_sets[name]
    if len(recent) > _MOST_RECENT_SETS:
        recent.clear()
    made: Set = type.__call__(Set, field, value if isinstance(value, int) else field.parse(value).value)
    return recent.setdefault(value, made)


def load_address(field: Field) -> tuple[Action, ...]:
    """Put an address of either family into the `address` register."""
    copy = Copy(field, ADDRESS)
    return (copy,) if field.bits == ADDRESS.bits else (Set(ADDRESS, IPV4_MAPPED.value), copy)
