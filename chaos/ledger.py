"""What a client has been promised, and what it asked for without hearing the outcome."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from controller.lab.api import Resource

# What the server chooses at a create, and must keep.
_GRANTED = ("fixed_ips", "mac_address", "floating_ip_address", "provider:segmentation_id")


@dataclass
class Entry:
    kind: str
    id: str
    promised: Resource
    # A request that got no answer may be carried out at any later time, as when its controller thaws.
    doubtful: list[Resource] = field(default_factory=list)
    may_be_gone: bool = False

    def breaches(self, actual: Resource | None) -> Iterator[str]:
        if actual is None:
            if not self.may_be_gone:
                yield f"{self.kind} {self.id} was acknowledged, and is gone"
            return
        for name, value in self.promised.items():
            if actual[name] not in (value, *(each[name] for each in self.doubtful if name in each)):
                yield f"{self.kind} {self.id} has {name} {actual[name]!r}, but {value!r} was acknowledged"


class Ledger:
    def __init__(self, owner: str) -> None:
        self.owner = owner
        self.entries: dict[str, dict[str, Entry]] = defaultdict(dict)
        self._deleted: set[str] = set()

    def note_created(self, kind: str, resource: Resource) -> Entry:
        names = ("description", "network_id", *_GRANTED)
        entry = Entry(kind, resource["id"], {name: resource[name] for name in names if name in resource})
        if kind == "subnet" and (network := self.entries["network"].get(resource["network_id"])):
            entry.may_be_gone = network.may_be_gone  # a delete that comes late takes its subnets too
        self.entries[kind][entry.id] = entry
        return entry

    def note_deleted(self, entry: Entry) -> None:
        del self.entries[entry.kind][entry.id]
        self._deleted.add(entry.id)

    def rewind(self, earlier: "Ledger") -> None:
        """The database has lost all that it acknowledged since. What it never answered may still come."""
        for kind, entries in earlier.entries.items():
            for id in entries.keys() & self.entries[kind].keys():
                entries[id].doubtful = self.entries[kind][id].doubtful
                entries[id].may_be_gone = self.entries[kind][id].may_be_gone
        self.entries, self._deleted = earlier.entries, earlier._deleted

    def breaches(self, listed: Mapping[str, list[Resource]]) -> list[str]:
        """Also takes in what unanswered requests turn out to have made or deleted."""
        found: list[str] = []
        for kind, resources in listed.items():
            actual = {each["id"]: each for each in resources}
            for entry in list(self.entries[kind].values()):
                found += entry.breaches(actual.get(entry.id))
                if entry.id not in actual:
                    self.note_deleted(entry)
            for id in actual.keys() - self.entries[kind].keys():
                if id in self._deleted:
                    found.append(f"{kind} {id} is there, but its deletion was acknowledged")
                elif actual[id]["description"].startswith(f"{self.owner} "):
                    self.note_created(kind, actual[id])
        return found
