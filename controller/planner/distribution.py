"""Who needs what: which nodes are in each audience, and what each audience gets."""

from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, MutableMapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from controller.pipeline.audience import EVERY_NODE, Audience, Claim, Meter
from controller.pipeline.program import App
from controller.planner.bridge_flows import Change
from controller.planner.counting import count, pairs
from controller.planner.entries import Entry
from controller.planner.overlay import Overlay, reader
from controller.planner.wanted import Common, NodeWants

Wanted = Entry | Claim | Meter | Audience
# An audience, what it gets, the next audience, and so on.
AppOutput = tuple[Any, ...]
# Work on more flows than this pauses, so that no one resource holds the event loop.
ITEMS_A_STEP = 100


@dataclass(slots=True)
class _Group:
    """An audience, but for its flows. The counts say how many units gave each item or link."""

    items: dict[Claim | Meter, int] = field(default_factory=dict)
    links: dict[Audience, int] = field(default_factory=dict)
    members: set[str] = field(default_factory=set)

    def copy(self) -> "_Group":
        return _Group(self.items.copy(), self.links.copy(), self.members.copy())


def _compare(earlier: AppOutput, output: AppOutput) -> tuple[list[Any], list[Any], AppOutput]:
    """The pairs that go, those that come, and the output with the old entries, which the audiences hold."""
    unmatched: dict[tuple[Audience, Wanted], list[Any]] = {}
    for pair in pairs(earlier):
        unmatched.setdefault(pair, []).append(pair)
    new, kept = [], []
    for pair in pairs(output):
        if twins := unmatched.get(pair):
            kept += twins.pop()
        else:
            kept += pair
            new.append(pair)
    return [*chain(*unmatched.values())], new, tuple(kept)


class Distribution:
    def __init__(self) -> None:
        self.wants: MutableMapping[str, NodeWants] = {}
        self.common = Common()
        # For the caller to take: the ids of the nodes whose wants have changed.
        self.touched: set[str] = set()
        self._groups: MutableMapping[Audience, _Group] = {}
        # By the id of its record.
        self.outputs: dict[App[Any], MutableMapping[str, AppOutput]] = defaultdict(dict)
        # By node, where its new links lead. One that has lost a link is worked out anew.
        self._to_join: dict[str, set[Audience]] = defaultdict(set)
        self._to_regroup: set[str] = set()
        # Each keeps what it shows before that changes here.
        self._forks: list[Any] = []

    def fork(self) -> "Distribution":
        fork = Distribution()
        wants = fork.wants = Overlay(self.wants, lambda each: each.copy(fork.common))
        fork._groups = Overlay(self._groups, _Group.copy)
        fork.outputs.update((app, Overlay(outputs)) for app, outputs in self.outputs.items())
        fork.common.bridges.update((role, flows.fork()) for role, flows in self.common.bridges.items())
        fork.common.claimants |= self.common.claimants
        # A conflict that lasts is looked at in each pass.
        tables = {table for table, _ in self.common.suspects}
        for node_id in self.wants if tables else ():
            if not tables.isdisjoint(self.wants[node_id].tables.values()):
                wants.keep(node_id)
        self._forks.append(fork)
        return fork

    def drop(self, fork: "Distribution") -> None:
        self._forks.remove(fork)
        for role, flows in self.common.bridges.items():
            flows.forks = [each for each in flows.forks if each is not fork.common.bridges.get(role)]

    def edit(self, node_id: str) -> NodeWants | None:
        """A node's wants, for one who is about to change them."""
        for fork in self._forks:
            fork.wants.keep(node_id)
        return self.wants.get(node_id)

    def touch(self, node_id: str) -> NodeWants:
        """The same, when the node's switch must hear of it."""
        self.touched.add(node_id)
        for fork in self._forks:
            fork.wants.keep(node_id)
        return self.wants[node_id]

    def add_node(self, node_id: str) -> None:
        if not self.edit(node_id):
            self.wants[node_id] = NodeWants.of_new_node(node_id, self.common)
            self._to_regroup.add(node_id)

    def remove_node(self, node_id: str) -> None:
        if wants := self.edit(node_id):
            del self.wants[node_id]
            self.common.suspects -= {
                each for each in self.common.suspects if each[0] in wants.tables.values()
            }
            self._to_join.pop(node_id, None)
            for ids in (self._to_regroup, self.common.claimants, self.touched):
                ids.discard(node_id)
            for audience in wants.member.audiences:
                self._group(audience).members.remove(node_id)
                self._prune(audience)

    def output_of(self, app: App[Any], record_id: str) -> set[tuple[Audience, Wanted]]:
        return set(pairs(self.outputs[app].get(record_id, ())))

    def members(self, audience: Audience) -> set[str]:
        return self._groups[audience].members if audience in self._groups else set()

    def replace(self, app: App[Any], record_id: str, output: AppOutput) -> Generator[None, None, int]:
        """Returns how many items have come or gone."""
        for fork in self._forks:
            if isinstance(fork.outputs[app], Overlay):
                fork.outputs[app].keep(record_id)
        outputs, bridges, steps = self.outputs[app], self.common.bridges, 0
        gone: Iterable[tuple[Audience, Wanted]] = ()
        new: Iterable[tuple[Audience, Wanted]] = pairs(output)
        if earlier := outputs.pop(record_id, ()):
            gone, new, output = _compare(earlier, output)
        if output:
            outputs[record_id] = output
        for step, moved in ((-1, gone), (+1, new)):
            for audience, item in moved:
                if not isinstance(item, Entry):
                    self._count(audience, item, step)
                elif step > 0:
                    bridges[item.bridge].add(audience, item)
                else:
                    bridges[item.bridge].remove(audience, item)
                if (steps := steps + 1) % ITEMS_A_STEP == 0:
                    yield
        return steps

    def hand_out(self) -> Iterator[None]:
        """Tell the nodes of their audiences' changes, and then of the audiences that they join or leave."""
        for role, flows in list(self.common.bridges.items()):
            while news := flows.take_change():
                for node_id in self.members(news[0]):
                    self.touch(node_id).tables[role].note(*news)
                yield
        changes: dict[tuple[Audience, str, int], Change] = {}
        links: dict[Audience, frozenset[Audience]] = {}
        while self._to_regroup:
            member = self.touch(node_id := self._to_regroup.pop()).member
            self._to_join.pop(node_id, None)
            before, after = member.audiences, self._reach({EVERY_NODE, member.own}, set(), links)
            member.audiences = after
            for step, audiences in ((-1, before - after), (+1, after - before)):
                for audience in audiences:
                    self._move(node_id, audience, step, changes)
                    yield
        while self._to_join:
            node_id, first = self._to_join.popitem()
            if joined := self._reach(first, self.wants[node_id].member.audiences, links):
                member = self.touch(node_id).member
                member.audiences = member.audiences | joined  # a fork may share the old set
                for audience in joined:
                    self._move(node_id, audience, +1, changes)
                    yield

    def _move(
        self, node_id: str, audience: Audience, step: int, changes: dict[tuple[Audience, str, int], Change]
    ) -> None:
        """A node joins or leaves. Those that do the same share what is in `changes`."""
        group, wants = self._group(audience), self.wants[node_id]
        (group.members.add if step > 0 else group.members.remove)(node_id)
        for item in group.items:
            wants.count(item, step)
        for role, flows in self.common.bridges.items():
            if entries := flows.entries.get(audience):
                if not (change := changes.get((audience, role, step))):
                    change = entries.joining() if step > 0 else entries.leaving()
                    if audience != wants.member.own:
                        changes[audience, role, step] = change
                wants.tables[role].note(audience, change)
        if step < 0:
            self._prune(audience)

    def _reach(
        self, first: set[Audience], known: set[Audience], links: dict[Audience, frozenset[Audience]]
    ) -> set[Audience]:
        """Links may form cycles, so they are walked. Nodes that regroup together share what is in `links`."""
        reached, group_of = first - known, reader(self._groups)
        frontier = reached.copy()
        while frontier:
            for each in frontier.difference(links):
                links[each] = frozenset(group.links if (group := group_of(each)) else ())
            frontier = set[Audience]().union(*map(links.__getitem__, frontier)) - reached - known
            reached |= frontier
        return reached

    def _count(self, audience: Audience, item: Claim | Meter | Audience, step: int) -> None:
        group = self._group(audience)
        if isinstance(item, Audience):
            if (changed := count(group.links, item, step)) and step < 0:
                self._to_regroup |= group.members
            elif changed:
                for node_id in group.members:
                    self._to_join[node_id].add(item)
        elif count(group.items, item, step):
            for node_id in group.members:
                self.touch(node_id).count(item, step)
        if step < 0:
            self._prune(audience)

    def _group(self, audience: Audience) -> _Group:
        for fork in self._forks:
            fork._groups.keep(audience)
        return self._groups.get(audience) or self._groups.setdefault(audience, _Group())

    def _prune(self, audience: Audience) -> None:
        group = self._groups[audience]
        if not (group.items or group.links or group.members):
            del self._groups[audience]
