"""The way through conntrack, after which a table must screen the fragments that come back."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from controller.model.record import Record
from controller.pipeline import tables as t
from controller.pipeline.actions import Action, Ct, Drop, Nat, Resubmit, assign
from controller.pipeline.drops import Reason
from controller.pipeline.fields import ZONE, Field
from controller.pipeline.flow import Flow, Match
from controller.pipeline.table import Priority, Table
from controller.pipeline.traffic import ETH_TYPES, Kind
from controller.pipeline.values import ANY_FRAGMENT, ct_state


class Connection(NamedTuple):
    """As its first packet was, before any NAT."""

    protocol: int
    source: str
    destination: str
    source_port: int
    destination_port: int


class FragmentCheck(IntEnum):
    """In `fragment_check`."""

    PASSED = 0
    DUE = 1
    FAILED = 2


def track(
    zone: int | Field, table: Table, *, commit: bool = False, nat: Nat | None = None, mark: int | None = None
) -> tuple[Action, ...]:
    """Go through conntrack, and on to a table that has the flows of `screen`."""
    expected = assign(zone=zone) if isinstance(zone, int) else ()
    return *expected, *assign(fragment_check=FragmentCheck.DUE), Ct(zone, table, commit, nat, mark)


def screen(table: Table) -> Iterator[Flow]:
    check = *assign(fragment_check=FragmentCheck.FAILED), Resubmit(t.CHECK_ZONE), Resubmit(table)
    for eth_type in ETH_TYPES.values():
        due = Match(eth_type=eth_type, fragment=ANY_FRAGMENT, fragment_check=FragmentCheck.DUE)
        yield Flow(table, due, check, priority=Priority.VETO)
    yield Flow(
        table, Match(fragment_check=FragmentCheck.FAILED), Drop(Reason.STRAY_FRAGMENT), priority=Priority.VETO
    )


def commits() -> Iterator[tuple[Kind, Ct]]:
    """The packets that commit their connection once they are allowed, and how each does.

    A copy does, since conntrack may hand back strangers' fragments with it.
    """
    new = ct_state(tracked=True, invalid=False, new=True)
    for eth_type in ETH_TYPES.values():
        yield {"eth_type": eth_type, "ct_state": new}, Ct(ZONE, commit=True, on_copy=True)


@dataclass(frozen=True, slots=True, kw_only=True)
class NatShortcut(Record):
    """Asks for flows in `table` that translate the source with no recirculation. The id is the router's.

    A feature diverts there only packets that are sure to recirculate before any table reads that address.
    """

    table: Table
    # Conntrack skips a second NAT step in the same zone, unless another zone lies between.
    zone_between: int
