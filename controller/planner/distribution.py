"""Who needs what: hands each audience's items to the nodes that are in it."""

from collections.abc import Callable, Generator, Iterable, Iterator, MutableMapping
from dataclasses import dataclass, field
from typing import Any

from controller.pipeline.audience import EVERY_NODE, Audience, node
from controller.planner.counting import count
from controller.planner.overlay import Overlay
from controller.planner.view import Unit
from controller.planner.wanted import NodeWants, Suspects, Wanted

AppOutput = set[tuple[Audience, Wanted | Audience]]
# Work on more flows than this pauses, so that no one resource holds the event loop.
ITEMS_A_STEP = 100


@dataclass(slots=True)
class _Group:
    """The counts say how many units gave each item or link."""

    items: dict[Wanted, int] = field(default_factory=dict)
    links: dict[Audience, int] = field(default_factory=dict)
    members: set[str] = field(default_factory=set)

    def copy(self) -> "_Group":
        return _Group(self.items.copy(), self.links.copy(), self.members.copy())


class Distribution:
    def __init__(self) -> None:
        self.wants: MutableMapping[str, NodeWants] = {}
        self.suspects: Suspects = set()
        self.claimants: set[str] = set()
        self._groups: MutableMapping[Audience, _Group] = {}
        self._outputs: MutableMapping[Unit, tuple[tuple[Audience, Wanted | Audience], ...]] = {}
        self._to_regroup: set[str] = set()
        # Each keeps what it shows before that changes here.
        self.forks: list[Any] = []

    def fork(self) -> "Distribution":
        fork = Distribution()
        wants = fork.wants = Overlay(self.wants, lambda each: each.copy(fork.suspects, fork.claimants))
        fork._groups, fork._outputs = Overlay(self._groups, _Group.copy), Overlay(self._outputs)
        fork.claimants |= self.claimants
        # A conflict that lasts is looked at in each pass.
        tables = {table for table, _ in self.suspects}
        for node_id in self.wants if tables else ():
            if not tables.isdisjoint(self.wants[node_id].tables.values()):
                wants.keep(node_id)
        self.forks.append(fork)
        return fork

    def edit(self, node_id: str) -> NodeWants | None:
        """A node's wants, for one who is about to change them."""
        for fork in self.forks:
            fork.wants.keep(node_id)
        return self.wants.get(node_id)

    def add_node(self, node_id: str) -> None:
        if not self.edit(node_id):
            self.wants[node_id] = NodeWants(node_id, self.suspects, self.claimants)
            self._to_regroup.add(node_id)

    def remove_node(self, node_id: str) -> None:
        if wants := self.edit(node_id):
            del self.wants[node_id]
            self.suspects -= {each for each in self.suspects if each[0] in wants.tables.values()}
            self._to_regroup.discard(node_id)
            self.claimants.discard(node_id)
            for audience in wants.audiences:
                self._group(audience).members.remove(node_id)
                self._prune(audience)

    def output_of(self, unit: Unit) -> AppOutput:
        return set(self._outputs.get(unit, ()))

    def members(self, audience: Audience) -> set[str]:
        return self._groups[audience].members if audience in self._groups else set()

    def replace(self, unit: Unit, output: AppOutput) -> Generator[None, None, int]:
        """Returns how many items have come or gone."""
        kept: AppOutput = set()
        steps = 0
        for fork in self.forks:
            fork._outputs.keep(unit)
        if earlier := self._outputs.pop(unit, ()):
            # The old tuples are kept where they are equal: the nodes' tables hold their entries.
            kept = set(earlier)
            gone, output = kept - output, output - kept
            kept -= gone
            for audience, item in gone:
                self._count(audience, item, -1)
                if (steps := steps + 1) % ITEMS_A_STEP == 0:
                    yield
        if kept or output:
            self._outputs[unit] = (*kept, *output)
        for audience, item in output:
            self._count(audience, item, +1)
            if (steps := steps + 1) % ITEMS_A_STEP == 0:
                yield
        return steps

    def regroup(self) -> Iterator[None]:
        """Follow the links from each node whose links changed. Links may form cycles, so they are walked."""
        while self._to_regroup:
            self.edit(node_id := self._to_regroup.pop())
            wants, after = self.wants[node_id], self._reach(node_id)
            before, wants.audiences = wants.audiences, after
            for audience in before - after:
                group = self._group(audience)
                group.members.remove(node_id)
                yield from _in_steps(wants.remove, group.items)
                self._prune(audience)
            for audience in after - before:
                group = self._group(audience)
                group.members.add(node_id)
                yield from _in_steps(wants.add, group.items)

    def _reach(self, node_id: str) -> set[Audience]:
        frontier = [EVERY_NODE, node(node_id)]
        reached = set(frontier)
        while frontier:
            if (group := self._groups.get(frontier.pop())) and group.links:
                further = group.links.keys() - reached
                reached |= further
                frontier += further
        return reached

    def _count(self, audience: Audience, item: Wanted | Audience, step: int) -> None:
        group = self._group(audience)
        if isinstance(item, Audience):
            if count(group.links, item, step):
                self._to_regroup |= group.members
        elif count(group.items, item, step):
            change = NodeWants.add if step > 0 else NodeWants.remove
            for node_id in group.members:
                if self.forks:
                    self.edit(node_id)
                change(self.wants[node_id], (item,))
        if step < 0:
            self._prune(audience)

    def _group(self, audience: Audience) -> _Group:
        for fork in self.forks:
            fork._groups.keep(audience)
        return self._groups.get(audience) or self._groups.setdefault(audience, _Group())

    def _prune(self, audience: Audience) -> None:
        group = self._groups[audience]
        if not (group.items or group.links or group.members):
            del self._groups[audience]


def _in_steps(change: Callable[[Iterable[Wanted]], None], items: Iterable[Wanted]) -> Iterator[None]:
    listed = list(items)
    for start in range(0, len(listed), ITEMS_A_STEP):
        change(listed[start : start + ITEMS_A_STEP])
        yield
