"""A flow, as apps write it."""

from collections.abc import Iterable
from dataclasses import dataclass

from controller.pipeline.actions import Action
from controller.pipeline.fields import Value
from controller.pipeline.table import Priority, Table


class Match(dict[str, Value]):
    """`Match(NAME=VALUE, ...)`, with the names of `fields`."""

    __slots__ = ()


@dataclass(slots=True, init=False)
class Flow:
    table: Table
    match: Match
    actions: tuple[Action, ...]
    priority: int
    # A role, or a provider bridge's name.
    bridge: str

    def __init__(
        self,
        table: Table,
        match: Match,
        *actions: Action | Iterable[Action],
        priority: int = Priority.NORMAL,
        bridge: str = "",
    ) -> None:
        flat: list[Action] = []
        for action in actions:
            if type(action) is tuple or not isinstance(action, Action):  # the first is only quicker
                flat += action
            else:
                flat.append(action)
        self.table, self.match, self.actions = table, match, tuple(flat)
        self.priority, self.bridge = priority, bridge or table.bridge
