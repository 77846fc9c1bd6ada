"""One bridge of one node: a view of its audiences' flows, and which changes its switch has not been told."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

from controller.model.derived import AppError
from controller.pipeline.audience import Audience
from controller.planner import digest
from controller.planner.bridge_flows import BridgeFlows, Change, Entries, agree
from controller.planner.counting import count
from controller.planner.entries import Entry, combine, winner
from controller.planner.overlay import reader
from controller.southbound.openflow import messages
from controller.southbound.openflow.encoder import DIGEST_KEY, without_overflow

# Untaken changes are folded into one after about this many removals, so a stalled switch costs little.
_REMOVALS_A_FOLD = 10_000
_NO_ENTRIES = Entries()


@dataclass(slots=True)
class Membership:
    """What decides a node's flows, on any bridge."""

    own: Audience
    audiences: set[Audience] = field(default_factory=set)
    # The resources whose flows are left out.
    withheld: frozenset[str] = frozenset()


class FlowTable:
    def __init__(self, role: str, flows: BridgeFlows, member: Membership, suspects: "Suspects") -> None:
        self._role, self._flows, self._member, self._suspects = role, flows, member, suspects
        self._size = 0
        # Since the last take. None until the whole table was taken.
        self._changes: list[Change] | None = None
        self._removals = 0
        # How many entries those changes name.
        self.backlog = 0
        # As at the last take.
        self._weight, self._withheld, self._taken = 0, member.withheld, 0

    def __len__(self) -> int:
        """Exact after a take. Each entry that has come or gone since then counts as one flow."""
        return max(self._size, 0)

    def flow(self, key: bytes) -> Entry | None:
        if key == DIGEST_KEY:
            return self.flows().get(key)
        return next(
            (flow for flow in _flows(self.sources(key), self._member.withheld) if flow.key == key), None
        )

    def sources(self, key: bytes) -> list[Entry]:
        return self._under(key) or self._under(without_overflow(key))

    def flows_under(self, key: bytes) -> Sequence[Entry]:
        """The flow of an entry's key, with its overflow."""
        return _flows(self._under(key), self._member.withheld)

    def parts(self) -> Iterator[Mapping[bytes, Entry]]:
        """An entry for each key, by audience. A part holds only until the next pause."""
        return (entries.first for entries in self._entries)

    def flows(self) -> dict[bytes, Entry]:
        return self._weighed_flows()[0]

    def flows_in_parts(self, size: int) -> Iterator[list[Entry]]:
        """For a reader that pauses between them, while the table may change."""
        flows = list(self.flows().values())
        return (flows[start : start + size] for start in range(0, len(flows), size))

    def note(self, audience: Audience, change: Change) -> None:
        """One of the node's audiences has changed, or the node has joined or left it."""
        added, removed = len(change.added) + len(change.also_added), len(change.removed)
        self._size += added - removed
        if audience == self._member.own:
            doubtful = self._contested_own(change.added)
        else:
            keys = change.added.keys()
            doubtful = keys & self._flows.disputed | keys & self._own.first.keys()
        if doubtful:
            self._suspects.update((self, key) for key in doubtful)
        if self._changes is not None:
            self._changes.append(change)
            self.backlog += added + removed
            self._removals += removed
            if self._removals > _REMOVALS_A_FOLD:
                self._fold(self._changes)

    def fill_from(self, other: "FlowTable") -> None:
        self._size = other._size
        self._suspects.update((self, key) for table, key in other._suspects if table is other)

    @property
    def has_changed(self) -> bool:
        """Since the last take."""
        return self._changes != [] or self._withheld != self._member.withheld

    @property
    def digest(self) -> int:
        """The cookie of the digest's flow, as at the last take."""
        return digest.flow(self._role, self._weight).cookie

    def was(self, digest_cookie: int, size: int) -> bool:
        """Whether a bridge with this digest and so many flows holds what was last taken."""
        return self._changes is not None and (digest_cookie, size) == (self.digest, self._taken)

    def take_blocks(self) -> list[bytes] | None:
        """As `take_all`, but as the messages that fill an empty bridge, with no work for each shared flow.

        A later message replaces an earlier one with its key. None, with nothing taken, if they cannot say it.
        """
        if self._member.withheld:
            return None
        resolved, weight, size = self._sum_up()
        blocks = [self._flows.block(each) for each in self._member.audiences if each in self._flows.entries]
        blocks.append(messages.pack(resolved.values()))
        if None in blocks:
            return None
        self._weight = weight
        self._mark_taken(size)
        return list(filter(None, blocks))

    def take_all(self) -> dict[bytes, Entry]:
        flows, self._weight = self._weighed_flows()
        self._mark_taken(len(flows))
        return flows

    def take_changes(self) -> tuple[list[bytes], list[Entry]]:
        """The keys to delete and the flows to add since the last take. The digest comes last."""
        if not (changes := self._changes) and self._withheld == self._member.withheld:
            return [], []
        new, intricate = self._sort_out(changes or [])
        old: dict[bytes, Entry] = {}
        self._weight += sum(change.weight for change in changes or ())
        for key, steps in intricate.items():
            rivals = self._under(key)
            if not (self._withheld or self._member.withheld) and _only_repeat(steps, rivals):
                self._weight -= digest.weigh(steps)
                continue
            counts = Counter(rivals)
            counts.subtract(steps)
            self._weight += _resolve(rivals, self._member.withheld, new)
            self._weight -= _resolve(list(counts.elements()), self._withheld, old)
        size = self._taken + len(new) - len(old)
        deletes = [key for key in old if key not in new]
        for key, flow in old.items():
            if key in new and new[key].cookie == flow.cookie:
                del new[key]
        adds, had_digest = list(new.values()), self._has_digest(self._withheld)
        if has_digest := self._has_digest(self._member.withheld):
            adds += [digest.flow(self._role, self._weight)] if adds or deletes or not had_digest else []
        elif had_digest:
            deletes.append(DIGEST_KEY)
        self._mark_taken(size + has_digest - had_digest)
        return deletes, adds

    def catch_up(self) -> None:
        """Take whatever there is, for the sake of `digest` alone."""
        if self._changes is not None:
            self.take_changes()
        elif self._member.withheld:
            self.take_all()
        else:
            _, self._weight, size = self._sum_up()
            self._mark_taken(size)

    def stop_tracking(self) -> None:
        """Changes must not pile up for a switch that is away."""
        self._changes, self.backlog = None, 0

    @property
    def _own(self) -> Entries:
        return self._flows.entries.get(self._member.own, _NO_ENTRIES)

    @property
    def _entries(self) -> Iterator[Entries]:
        return filter(None, map(reader(self._flows.entries), self._member.audiences))

    def _holding(self, key: bytes) -> list[Entries]:
        entries_of, holders = reader(self._flows.entries), reader(self._flows.holders)(key)
        own = entries_of(self._member.own)
        found = [own] if own and key in own.first else []
        if isinstance(holders, set):
            found += filter(None, map(entries_of, sorted(holders & self._member.audiences)))
        elif holders and holders in self._member.audiences and (entries := entries_of(holders)):
            found.append(entries)
        return found

    def _under(self, key: bytes) -> list[Entry]:
        return [entry for entries in self._holding(key) for entry in entries.under(key)]

    def _contested_own(self, flows: dict[bytes, Entry]) -> set[bytes]:
        """Of these keys, those for which the node has an entry of its own, and perhaps another."""
        own = self._own
        shared = filter(self._flows.holders.__contains__, flows.keys() & own.first.keys())
        return {*shared, *flows.keys() & own.others.keys()}

    def _intricate(self, flows: dict[bytes, Entry]) -> set[bytes]:
        """Of these keys, those whose flow may be something else than the one entry given here."""
        keys = flows.keys() & self._flows.contested | self._contested_own(flows)
        if withheld := self._member.withheld:
            keys.update(key for key, entry in flows.items() if entry.origin.resource_id in withheld)
        return keys

    def _merged(self) -> dict[bytes, Entry]:
        """One entry for each key."""
        merged: dict[bytes, Entry] = {}
        for entries in self._entries:
            merged.update(entries.first)
        return merged

    def _sum_up(self) -> tuple[dict[bytes, Entry], int, int]:
        """With nothing withheld: the flows that are more than one entry, and the weight and number of all."""
        intricate, weight, size = self._contested_own(self._own.first), 0, 0
        for entries in self._entries:
            intricate |= entries.first.keys() & self._flows.contested
            weight, size = weight + entries.weight, size + len(entries.first)
        resolved: dict[bytes, Entry] = {}
        for key in intricate:
            weight += _resolve(self._under(key), (), resolved)
            size -= len(self._holding(key))
        if self._has_digest(()):
            resolved[DIGEST_KEY] = digest.flow(self._role, weight)
        return resolved, weight, size + len(resolved)

    def _weighed_flows(self) -> tuple[dict[bytes, Entry], int]:
        flows, withheld = self._merged(), self._member.withheld
        weight = sum(entries.weight for entries in self._entries)
        for key in self._intricate(flows):
            del flows[key]
            weight += _resolve(self._under(key), withheld, flows)
        if self._has_digest(withheld):
            flows[DIGEST_KEY] = digest.flow(self._role, weight)
        return flows, weight

    def _sort_out(self, changes: list[Change]) -> tuple[dict[bytes, Entry], dict[bytes, dict[Entry, int]]]:
        """The entries that are simply new flows. And for each other key, how its entries' counts changed."""
        new: dict[bytes, Entry] = {}
        intricate: dict[bytes, dict[Entry, int]] = defaultdict(dict)
        for change in changes:
            new.update(change.added)
            for entry in change.also_added:
                count(intricate[entry.key], entry, +1)
            for entry in change.removed:
                count(intricate[entry.key], entry, -1)
        keys = self._intricate(new).union(intricate)
        if resources := self._withheld ^ self._member.withheld:
            for key in self._merged():
                if any(entry.origin.resource_id in resources for entry in self._under(key)):
                    keys.add(key)
        for change in changes if keys else ():
            for key in change.added.keys() & keys:
                count(intricate[key], change.added[key], +1)
                new.pop(key, None)
        return new, {key: intricate[key] for key in keys}

    def _fold(self, changes: list[Change]) -> None:
        net = Counter(chain.from_iterable((*each.added.values(), *each.also_added) for each in changes))
        net.subtract(chain.from_iterable(each.removed for each in changes))
        self._changes = [Change.of(list(net.elements()), list((-net).elements()))]
        # The next fold waits until it is worth its cost.
        self._removals = -len(net)

    def _has_digest(self, withheld: Collection[str]) -> bool:
        return self._role in digest.BRIDGES and digest.ORIGIN.resource_id not in withheld

    def _mark_taken(self, size: int) -> None:
        self._changes, self._removals, self.backlog = [], 0, 0
        self._withheld, self._taken, self._size = self._member.withheld, size, size


def _flows(rivals: Sequence[Entry], withheld: Collection[str]) -> Sequence[Entry]:
    """What stands for the entries of one key."""
    allowed = [entry for entry in rivals if entry.origin.resource_id not in withheld] if withheld else rivals
    return combine(frozenset(allowed)) if allowed and len(rivals) > 1 else allowed


def _only_repeat(steps: dict[Entry, int], rivals: Sequence[Entry]) -> bool:
    """Whether the one change is a new entry that says what an older one does, as a group's rules often do."""
    if list(steps.values()) != [1]:
        return False
    [new] = steps
    return sum(each.cookie == new.cookie and each.actions == new.actions for each in rivals) > 1


def _resolve(rivals: Sequence[Entry], withheld: Collection[str], into: dict[bytes, Entry]) -> int:
    """Add those flows, and return by how much they outweigh the entries."""
    flows = _flows(rivals, withheld)
    into.update((flow.key, flow) for flow in flows)
    return digest.weigh(flows) - digest.weigh(rivals)


# The keys whose entries may disagree.
Suspects = set[tuple[FlowTable, bytes]]


def conflicts_of(table: FlowTable, key: bytes) -> list[AppError]:
    rivals = table.sources(key)
    if all(agree(rivals[0], each) for each in rivals):
        return []
    first = winner(rivals)
    return [
        AppError(
            id=f"{app.name}/{first.origin.app.name}/{record_id}",
            resource_id=resource_id,
            message=f"A flow of {app.name} is not in force: {first.origin.app.name} gives the same table, "
            "priority and match other actions.",
        )
        for app, record_id, resource_id in (each.origin for each in rivals if each.actions != first.actions)
    ]
