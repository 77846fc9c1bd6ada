"""Where a plugin's tables sit: each stage stands before one of the core's tables.

A flow at the top of that table diverts a packet and marks it. When the packet is sent back, the mark lets it
by, to the next stage or to the table's own flows. So a stage that diverts nothing costs nothing.
"""

from dataclasses import dataclass

from controller.pipeline import tables as t
from controller.pipeline.actions import Action, Resubmit, Set
from controller.pipeline.audience import Audience, users_of
from controller.pipeline.fields import STAGES, Field, Masked
from controller.pipeline.flow import Flow, Match
from controller.pipeline.table import Priority, Table

# The usual places, and the registers that say whose packet it is there.
FROM_GUEST = t.FIND_SOURCE  # `source`, after its security groups
TO_GUEST = t.DELIVER  # `target`, before its security groups; floods do not pass here
TO_ROUTER = t.ROUTER_IN  # `router` and `target`, before NAT is undone
ROUTED = t.NEXT_HOP  # `router`, `target` and `exit`, between the two NATs, on the one node that routes it
FROM_ROUTER = t.ROUTER_OUT  # the same, after NAT

LAST_ORDER = 1000
ABOVE_STAGES = Priority.STAGE + LAST_ORDER + 1


@dataclass(frozen=True, slots=True, eq=False)
class Stage:
    table: Table
    before: Table
    order: int
    mark: Field

    @property
    def onward(self) -> Resubmit:
        """What lets a packet go on."""
        return Resubmit(self.before)

    @property
    def passed(self) -> int:
        """In `stages`: this one and no other."""
        return 1 << self.mark.offset - STAGES.offset

    def divert(self, match: Match, *first: Action) -> tuple[Audience, Flow]:
        """Lead what matches to the stage's table, and bring a node what all the plugin's users get."""
        # The mark comes off afterwards, since the caller may offer the frame to another port.
        actions = Set(self.mark, 1), *first, Resubmit(self.table), Set(self.mark, 0)
        priority = Priority.STAGE + LAST_ORDER - self.order
        return users_of(self.table.plugin), Flow(
            self.before, unmarked(match, self.mark), actions, priority=priority
        )


DECLARED: list[Field] = []


def mark(name: str) -> Field:
    """A bit of `stages`."""
    if len(DECLARED) == STAGES.bits:
        raise ValueError(f"{name} cannot be a stage: all {STAGES.bits} are taken")
    DECLARED.append(Field(f"passed_{name}", STAGES.oxm, 1, STAGES.offset + len(DECLARED)))
    return DECLARED[-1]


def unmarked(match: Match, bit: Field) -> Match:
    return Match(match, stages=Masked(0, 1 << bit.offset - STAGES.offset))


def stage(table: Table, *, before: Table, order: int) -> Stage:
    """Of the stages before one table, that with the lowest `order` comes first."""
    if not 0 <= order <= LAST_ORDER:
        raise ValueError(f"the order of {table} must be from 0 to {LAST_ORDER}")
    return Stage(table, before, order, mark(table.name))
