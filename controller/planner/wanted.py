"""What one node should hold, and which part of that its switch has not been told."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from controller.model.derived import AppError
from controller.pipeline.audience import Audience, Claim, Meter
from controller.planner.counting import count
from controller.planner.entries import Entry, combine, winner
from controller.southbound.openflow.encoder import is_conjunction, without_overflow

Wanted = Entry | Claim | Meter


class FlowTable:
    def __init__(self, withheld: set[str], suspects: "Suspects") -> None:
        self._withheld, self._suspects = withheld, suspects
        self._entries: dict[bytes, Entry | list[Entry]] = {}
        # The keys that have a list.
        self._shared: set[bytes] = set()
        # The cookie that the switch has for each changed key. None until the whole table was taken.
        self._before: dict[bytes, int | None] | None = None

    def __len__(self) -> int:
        return len(self._entries)

    def flow(self, key: bytes) -> Entry | None:
        return next((flow for flow in self._flows_for(self._source_key(key)) if flow.key == key), None)

    def sources(self, key: bytes) -> list[Entry]:
        found = self._entries.get(self._source_key(key), [])
        return found if isinstance(found, list) else [found]

    def flows(self) -> dict[bytes, Entry]:
        """Most keys have one entry and nothing is withheld, so a copy is nearly the answer."""
        flows: dict[bytes, Any] = self._entries.copy()
        for key in self._entries if self._withheld else self._shared:
            del flows[key]
            flows.update((flow.key, flow) for flow in self._flows_for(key))
        return flows

    def flows_in_parts(self, size: int) -> Iterator[list[Entry]]:
        """For a reader that pauses between them, while the table may change."""
        keys = list(self._entries)
        for start in range(0, len(keys), size):
            yield [flow for key in keys[start : start + size] for flow in self._flows_for(key)]

    def add(self, entry: Entry) -> None:
        key = entry.key
        if self._before is not None:
            self._touch(key)
        if key not in self._entries:
            self._entries[key] = entry
        else:
            others = self.sources(key)
            self._entries[key] = [*others, entry]
            self._shared.add(key)
            first = others[0].actions
            if entry.actions != first and not (is_conjunction(entry.actions) and is_conjunction(first)):
                self._suspects.add((self, key))

    def remove(self, entry: Entry) -> None:
        self._touch(entry.key)
        found = self._entries.pop(entry.key)
        if isinstance(found, list):
            found = found.copy()  # a fork may share it
            found.remove(entry)
            self._entries[entry.key] = found if len(found) > 1 else found[0]
            if len(found) == 1:
                self._shared.remove(entry.key)

    def fill_from(self, other: "FlowTable") -> None:
        self._entries, self._shared = other._entries.copy(), other._shared.copy()
        self._suspects.update((self, key) for table, key in other._suspects if table is other)

    def touch_resource(self, resource_id: str) -> None:
        for key in self._entries:
            if any(entry.origin.resource_id == resource_id for entry in self.sources(key)):
                self._touch(key)

    @property
    def unsent(self) -> set[bytes]:
        """The keys that have changed since the last take."""
        self._note_overflow()
        return set(self._before or ())

    def note_held(self, key: bytes, cookie: int | None) -> None:
        """What the switch really has under a key."""
        if self._before is not None:
            self._touch(key)
            flow, source = self.flow(key), self._source_key(key)
            self._before[key] = cookie
            # While a key is pending, overflow that is not listed counts as new.
            if cookie == (flow.cookie if flow else None) and (source == key or source not in self._before):
                del self._before[key]

    def take_all(self) -> dict[bytes, Entry]:
        self._before = {}
        return self.flows()

    def take_changes(self) -> tuple[list[bytes], list[Entry]]:
        """The keys to delete and the flows to add since the last take."""
        self._note_overflow()
        before, self._before = self._before or {}, {}
        deletes, adds = [], []
        for key, cookie in before.items():
            flow = self.flow(key)
            if flow is None and cookie is not None:
                deletes.append(key)
            elif flow is not None and flow.cookie != cookie:
                adds.append(flow)
        return deletes, adds

    def stop_tracking(self) -> None:
        """Changes must not pile up for a switch that is away."""
        self._before = None

    def _allowed(self, entries: list[Entry]) -> list[Entry]:
        return [entry for entry in entries if entry.origin.resource_id not in self._withheld]

    def _touch(self, key: bytes) -> None:
        if self._before is not None and key not in self._before:
            self._before[key] = None
            self._before.update((flow.key, flow.cookie) for flow in self._flows_for(key))

    def _note_overflow(self) -> None:
        """A changed key's overflow that was not there when it was touched is new to the switch."""
        if self._before:
            for key in self._shared.intersection(self._before):
                for flow in self._flows_for(key)[1:]:
                    self._before.setdefault(flow.key, None)

    def _flows_for(self, key: bytes) -> tuple[Entry, ...]:
        found = self._entries.get(key)
        if isinstance(found, list):
            rivals = frozenset(self._allowed(found) if self._withheld else found)
            return combine(rivals) if rivals else ()
        return () if found is None or found.origin.resource_id in self._withheld else (found,)

    def _source_key(self, key: bytes) -> bytes:
        return key if key in self._entries else without_overflow(key)


# The keys whose entries may disagree.
Suspects = set[tuple[FlowTable, bytes]]


class NodeWants:
    def __init__(self, node_id: str, suspects: Suspects, claimants: set[str]) -> None:
        """All nodes share the sets. `claimants` has the ids of those with `changed_claims`."""
        self._node_id, self._claimants = node_id, claimants
        self._withheld: set[str] = set()
        self.tables: dict[str, FlowTable] = defaultdict(lambda: FlowTable(self._withheld, suspects))
        self.audiences: set[Audience] = set()
        self.meters: dict[Meter, int] = {}
        self.meters_changed = False
        self.claims: dict[tuple[str, str], list[Claim]] = {}
        self.changed_claims: set[tuple[str, str]] = set()
        self.changed = False
        # By pool: the last number that was given, and the owners that found none.
        self.last_numbers: dict[str, int] = {}
        self.unserved: dict[str, set[str]] = {}

    def copy(self, suspects: Suspects, claimants: set[str]) -> "NodeWants":
        copy = NodeWants(self._node_id, suspects, claimants)
        copy._withheld.update(self._withheld)
        for role, table in self.tables.items():
            copy.tables[role].fill_from(table)
        copy.meters, copy.last_numbers = self.meters.copy(), self.last_numbers.copy()
        copy.claims = {key: claims.copy() for key, claims in self.claims.items()}
        copy.unserved = {pool: owners.copy() for pool, owners in self.unserved.items()}
        copy.audiences, copy.changed_claims = self.audiences, self.changed_claims.copy()
        return copy

    def note_claim(self, pool: str, owner: str) -> None:
        self.changed_claims.add((pool, owner))
        self._claimants.add(self._node_id)

    def add(self, items: Iterable[Wanted]) -> None:
        for item in items:
            self.changed = True
            if isinstance(item, Entry):
                self.tables[item.bridge].add(item)
            elif isinstance(item, Meter):
                self.meters_changed |= count(self.meters, item, +1)
            else:
                self.claims.setdefault((item.pool, item.owner), []).append(item)
                self.note_claim(item.pool, item.owner)

    def remove(self, items: Iterable[Wanted]) -> None:
        for item in items:
            self.changed = True
            if isinstance(item, Entry):
                self.tables[item.bridge].remove(item)
            elif isinstance(item, Meter):
                self.meters_changed |= count(self.meters, item, -1)
            else:
                key = (item.pool, item.owner)
                self.claims[key].remove(item)
                if not self.claims[key]:
                    del self.claims[key]
                self.note_claim(*key)

    def withhold(self, resource_id: str, withheld: bool) -> None:
        """Leave out, or put back, all the flows of one resource."""
        self.changed = True
        for table in self.tables.values():
            table.touch_resource(resource_id)
        (self._withheld.add if withheld else self._withheld.discard)(resource_id)


def conflicts_among(suspects: Suspects) -> Iterator[AppError]:
    """Takes out the suspects that have no conflict, as most have only for a part of one pass."""
    for suspect in list(suspects):
        rivals = suspect[0].sources(suspect[1])
        if len({each.actions for each in rivals}) < 2 or all(is_conjunction(each.actions) for each in rivals):
            suspects.remove(suspect)
            continue
        first = winner(rivals)
        for app, record_id, resource_id in (each.origin for each in rivals if each.actions != first.actions):
            message = (
                f"A flow of {app.name} is not in force: {first.origin.app.name} gives the same table, "
                "priority and match other actions."
            )
            yield AppError(
                id=f"{app.name}/{first.origin.app.name}/{record_id}", resource_id=resource_id, message=message
            )
