"""One bridge's flows on all nodes. Each is kept once, with its audience, however many nodes are in that."""

from collections.abc import MutableMapping
from copy import copy
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

from controller.pipeline.audience import Audience
from controller.planner.digest import weigh
from controller.planner.entries import Entry
from controller.planner.overlay import Overlay
from controller.southbound.openflow.encoder import is_conjunction
from controller.southbound.openflow.messages import pack

_key_of = attrgetter("key")


class Change(NamedTuple):
    """What has happened to one audience's entries. All its nodes share this value."""

    # One new entry for each key, and the other new ones.
    added: dict[bytes, Entry]
    also_added: list[Entry]
    removed: list[Entry]
    # What it adds to the digest.
    weight: int

    @classmethod
    def of(cls, added: list[Entry], removed: list[Entry]) -> "Change":
        by_key, rest = dict(zip(map(_key_of, added), added, strict=True)), []
        if len(by_key) < len(added):
            by_key = {}
            for entry in added:
                if entry.key in by_key:
                    rest.append(entry)
                else:
                    by_key[entry.key] = entry
        return cls(by_key, rest, removed, weigh(added) - weigh(removed))


@dataclass(slots=True)
class Entries:
    """One audience's. Few keys have more than one."""

    first: dict[bytes, Entry] = field(default_factory=dict)
    others: dict[bytes, tuple[Entry, ...]] = field(default_factory=dict)
    # Of them all, as at the last `take_change`.
    weight: int = 0

    def under(self, key: bytes) -> tuple[Entry, ...]:
        return (self.first[key], *self.others.get(key, ())) if key in self.first else ()

    def joining(self) -> Change:
        return Change(self.first.copy(), [*chain.from_iterable(self.others.values())], [], self.weight)

    def leaving(self) -> Change:
        return Change({}, [], [*chain(self.first.values(), *self.others.values())], -self.weight)

    def copy(self) -> "Entries":
        return Entries(self.first.copy(), self.others.copy(), self.weight)


class BridgeFlows:
    def __init__(self) -> None:
        self.entries: MutableMapping[Audience, Entries] = {}
        # The audiences that have each key. Single nodes are left out: each knows its own.
        self.holders: MutableMapping[bytes, Audience | set[Audience]] = {}
        # Of those keys, the ones with several entries, and the ones whose entries may disagree.
        self.contested: set[bytes] = set()
        self.disputed: set[bytes] = set()
        # By audience, its weight and the messages that add its flows, while many nodes are being loaded.
        self.blocks: dict[Audience, tuple[int, bytes]] = {}
        # Each keeps what it shows before that changes here.
        self.forks: list[Any] = []
        # The entries that have changed since `take_change`, with what was added and removed.
        self._journal: dict[Audience, tuple[Entries, list[Entry], list[Entry]]] = {}

    def fork(self) -> "BridgeFlows":
        fork = BridgeFlows()
        fork.entries, fork.holders = Overlay(self.entries, Entries.copy), Overlay(self.holders, copy)
        fork.contested, fork.disputed = self.contested.copy(), self.disputed.copy()
        self.forks.append(fork)
        return fork

    def add(self, audience: Audience, entry: Entry) -> None:
        entries, added, _ = self._edit(audience, key := entry.key)
        if audience.kind != "node":
            self._hold(audience, entry)
        if key in entries.first:
            entries.others[key] = (*entries.others.get(key, ()), entry)
        else:
            entries.first[key] = entry
        added.append(entry)

    def remove(self, audience: Audience, entry: Entry) -> None:
        entries, _, removed = self._edit(audience, key := entry.key)
        left = [entries.first.pop(key), *entries.others.pop(key, ())]
        left.remove(entry)
        if left:
            entries.first[key] = left[0]
        if len(left) > 1:
            entries.others[key] = tuple(left[1:])
        if audience.kind != "node":
            self._let_go(audience, key, is_last=not left)
        removed.append(entry)

    def block(self, audience: Audience) -> bytes | None:
        """The messages that add one entry for each of an audience's keys. None if any is too long."""
        entries = self.entries[audience]
        weight, block = self.blocks.get(audience, (None, None))
        if weight != entries.weight and (block := pack(entries.first.values())) and audience.kind != "node":
            self.blocks[audience] = entries.weight, block
        return block

    def take_change(self) -> tuple[Audience, Change] | None:
        """Of one audience that has any."""
        if not self._journal:
            return None
        audience, (entries, added, removed) = self._journal.popitem()
        change = Change.of(added, removed)
        entries.weight += change.weight
        if not entries.first:
            del self.entries[audience]
        return audience, change

    def _edit(self, audience: Audience, key: bytes) -> tuple[Entries, list[Entry], list[Entry]]:
        for fork in self.forks:
            fork.entries.keep(audience)
            fork.holders.keep(key)
        if (edit := self._journal.get(audience)) is None:
            entries = self.entries.get(audience) or self.entries.setdefault(audience, Entries())
            edit = self._journal[audience] = entries, [], []
        return edit

    def _hold(self, audience: Audience, entry: Entry) -> None:
        holders = self.holders.get(key := entry.key)
        if holders is None:
            self.holders[key] = audience
            return
        rival = self.entries[next(iter(holders)) if isinstance(holders, set) else holders].first[key]
        self.contested.add(key)
        if not agree(rival, entry):
            self.disputed.add(key)
        if isinstance(holders, set):
            holders.add(audience)
        elif holders != audience:
            self.holders[key] = {holders, audience}

    def _let_go(self, audience: Audience, key: bytes, is_last: bool) -> None:
        holders = self.holders[key]
        if is_last and not isinstance(holders, set):
            del self.holders[key]
            return
        if is_last and isinstance(holders, set):
            holders.remove(audience)
            if len(holders) == 1:
                holders = self.holders[key] = holders.pop()
        if not isinstance(holders, set) and key not in self.entries[holders].others:
            self.contested.discard(key)
            self.disputed.discard(key)


def agree(one: Entry, other: Entry) -> bool:
    """Whether one flow can stand for both."""
    return one.actions == other.actions or (is_conjunction(one.actions) and is_conjunction(other.actions))
