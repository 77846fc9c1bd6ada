"""Keeps fragments with their owner.

The userspace conntrack holds a datagram's fragments until it has them all. Before Open vSwitch 3.6 it
releases those that expire, and those that did not fit in their batch, along with whichever packet it
handles next, and they take that packet's way. Only their zone gives them away. So what conntrack hands back
must be dropped, go through conntrack again, or go to a table that screens it.
"""

from collections.abc import Iterator
from enum import IntEnum

from controller.apps.security.flows.traffic import ETH_TYPES
from controller.model.derived import Cloud, Zone
from controller.pipeline import tables as t
from controller.pipeline.actions import Action, Ct, Drop, Nat, Resubmit, assign
from controller.pipeline.audience import EVERY_NODE, Parcel, node, resource_of
from controller.pipeline.drops import Reason
from controller.pipeline.fields import Field
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import View, app
from controller.pipeline.table import Priority, Table
from controller.pipeline.values import ANY_FRAGMENT


class _Check(IntEnum):
    """In `fragment_check`."""

    PASSED = 0
    DUE = 1
    FAILED = 2


def track(
    zone: int | Field, table: Table, *, commit: bool = False, nat: Nat | None = None, mark: int | None = None
) -> tuple[Action, ...]:
    """Go through conntrack, and on to a table that has the flows of `screen`."""
    expected = assign(zone=zone) if isinstance(zone, int) else ()
    return *expected, *assign(fragment_check=_Check.DUE), Ct(zone, table, commit, nat, mark)


def screen(table: Table) -> Iterator[Flow]:
    check = *assign(fragment_check=_Check.FAILED), Resubmit(t.CHECK_ZONE), Resubmit(table)
    for eth_type in ETH_TYPES.values():
        due = Match(eth_type=eth_type, fragment=ANY_FRAGMENT, fragment_check=_Check.DUE)
        yield Flow(table, due, check, priority=Priority.VETO)
    yield Flow(
        table, Match(fragment_check=_Check.FAILED), Drop(Reason.STRAY_FRAGMENT), priority=Priority.VETO
    )


@app(Cloud)
def screen_fragments(view: View, cloud: Cloud) -> Iterator[Parcel]:
    for table in (t.ACL_VERDICT, t.COMMITTED, t.FORWARD_PORT, t.AFTER_NAT_IN, t.AFTER_NAT_OUT):
        yield EVERY_NODE.gets(*screen(table))


@app(Zone, about=lambda zone: resource_of(zone.owner))
def list_zone(view: View, zone: Zone) -> Iterator[Parcel]:
    """OpenFlow cannot compare two fields."""
    same = Match(zone=zone.number, ct_zone=zone.number)
    yield node(zone.node_id).gets(Flow(t.CHECK_ZONE, same, assign(fragment_check=_Check.PASSED)))
