"""Who needs what: hands each audience's items to the nodes that are in it."""

from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field

from controller.pipeline.audience import EVERY_NODE, Audience, node
from controller.planner.counting import count
from controller.planner.view import Unit
from controller.planner.wanted import NodeWants, Suspects, Wanted

Output = set[tuple[Audience, Wanted | Audience]]
# Work on more flows than this pauses, so that no one resource holds the event loop.
ITEMS_A_STEP = 100


@dataclass(slots=True)
class _Group:
    """The counts say how many units gave each item or link."""

    items: dict[Wanted, int] = field(default_factory=dict)
    links: dict[Audience, int] = field(default_factory=dict)
    members: set[str] = field(default_factory=set)


class Distribution:
    def __init__(self) -> None:
        self.wants: dict[str, NodeWants] = {}
        self.suspects: Suspects = set()
        self._groups: dict[Audience, _Group] = {}
        self._outputs: dict[Unit, tuple[tuple[Audience, Wanted | Audience], ...]] = {}
        self._joined: dict[str, set[Audience]] = {}
        self._to_regroup: set[str] = set()

    def add_node(self, node_id: str) -> None:
        if node_id not in self.wants:
            self.wants[node_id], self._joined[node_id] = NodeWants(self.suspects), set()
            self._to_regroup.add(node_id)

    def remove_node(self, node_id: str) -> None:
        if wants := self.wants.pop(node_id, None):
            self.suspects -= {each for each in self.suspects if each[0] in wants.tables.values()}
        self._to_regroup.discard(node_id)
        for audience in self._joined.pop(node_id, ()):
            self._groups[audience].members.remove(node_id)
            self._prune(audience)

    def members(self, audience: Audience) -> set[str]:
        return self._groups[audience].members if audience in self._groups else set()

    def replace(self, unit: Unit, output: Output) -> Generator[None, None, int]:
        """Returns how many items have come or gone."""
        kept: Output = set()
        steps = 0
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
            node_id = self._to_regroup.pop()
            wants, before, after = self.wants[node_id], self._joined[node_id], self._reach(node_id)
            self._joined[node_id] = after
            for audience in before - after:
                group = self._groups[audience]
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
                change(self.wants[node_id], (item,))
        if step < 0:
            self._prune(audience)

    def _group(self, audience: Audience) -> _Group:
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
