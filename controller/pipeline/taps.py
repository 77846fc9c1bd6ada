"""Taps: where a port's filters show a copy of a packet to flow logs and captures.

A tap is a flow just above the one that it watches, on the nodes that have a log or a capture. It offers the
copy to two look-ups, whose meters drop only the copy, and then does what that flow does.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, ClassVar

from controller.model.port import Port
from controller.model.record import Record
from controller.model.resource import Resource
from controller.pipeline import tables as t
from controller.pipeline.actions import Action, Clone, Resubmit, Set, assign
from controller.pipeline.audience import Audience
from controller.pipeline.drops import DropReason
from controller.pipeline.fields import TAP_FILTER, Value
from controller.pipeline.flow import Flow, Match
from controller.pipeline.packet_ins import PacketIn
from controller.pipeline.program import View
from controller.pipeline.stages import mark, unmarked
from controller.pipeline.table import Table

TAPPING = Audience("taps", "")
_TAPPED = mark("tap")


class TapEvent(IntEnum):
    """In `tap_event`: what has happened at the port in `guest`."""

    # By a filter. Another may yet drop it.
    ALLOWED = 1
    DROPPED = 2
    # It has left or reached the port, past all its filters.
    PASSED = 3


@dataclass(frozen=True, slots=True, kw_only=True)
class Captured(Record):
    """All of a port's frames are wanted, even those that it is offered in a flood. The id is the port's."""

    network_id: str


class Filter(ABC):
    """Groups of rules that judge a port's packets. Its methods are as pure as an app."""

    # In `tap_filter`.
    number: ClassVar[int]
    group: ClassVar[type[Resource]]
    # Those that its taps give. `tap_reason` holds a place in this list.
    reasons: ClassVar[tuple[DropReason, ...]]
    judges_routers: ClassVar[bool] = False

    def __init__(self) -> None:
        if FILTERS.setdefault(self.number, self) is not self or not 0 <= self.number < 1 << TAP_FILTER.bits:
            raise ValueError(f"{type(self).__name__} needs a free number below {1 << TAP_FILTER.bits}")

    @abstractmethod
    def joins(self, group: Any, port: Port) -> bool: ...

    @abstractmethod
    def groups(self, view: View, port: Port) -> list[Resource]: ...

    @abstractmethod
    def ports(self, view: View, project_id: str, group_id: str | None) -> list[str]:
        """The project's ports that it filters, by this group or by any."""

    @abstractmethod
    def node(self, view: View, port_id: str) -> str | None:
        """Where it judges the port's packets, if anywhere. It must not wait for that node to report."""

    @abstractmethod
    def rule(self, view: View, packet: PacketIn, group: Any) -> Resource | None:
        """The group's rule that decided on a copy, if one did."""

    @abstractmethod
    def describe(self, rule: Any, name_of: Callable[[str], str]) -> str:
        """What the rule matches. `name_of` takes the id of a resource."""

    def reason(self, view: View, packet: PacketIn, port: Port) -> DropReason:
        return self.reasons[packet["tap_reason"]]

    def allowed(self) -> Action:
        return report(TapEvent.ALLOWED, tap_filter=self.number)

    def dropped(self, reason: DropReason, **registers: Value) -> Action:
        place = self.reasons.index(reason)
        return report(TapEvent.DROPPED, tap_filter=self.number, tap_reason=place, **registers)


# By number.
FILTERS: dict[int, Filter] = {}


def report(event: TapEvent, **registers: Value) -> Action:
    """The registers are set on the copy alone."""
    return Clone((*assign(tap_event=event, **registers), Resubmit(t.FLOW_LOG), Resubmit(t.CAPTURE)))


def tap(flow: Flow, *reports: Action, **narrower: Value) -> Flow:
    """For a flow that lets packets go on."""
    return Flow(flow.table, Match(flow.match, **narrower), reports, flow.actions, priority=flow.priority + 1)


def tap_drops(table: Table, match: Match, priority: int, dropped: Action) -> Flow:
    """For the flows of this priority that drop what matches. The packet still meets them, and is counted."""
    again = Set(_TAPPED, 1), Resubmit(table), Set(_TAPPED, 0)
    return Flow(table, unmarked(match, _TAPPED), dropped, again, priority=priority + 1)
