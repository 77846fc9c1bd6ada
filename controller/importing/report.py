"""What an import tells its operator."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

# A resource as the source's API shows it.
Item = dict[str, Any]


class RemarkKind(StrEnum):
    LEFT_OUT = "left out"
    PARTLY = "partly"
    # Disabled, because it would be more open than it was.
    CLOSED = "closed"
    # An address, segment or prefix of what is left out.
    RESERVED = "reserved"
    # An earlier run brought it, and the target has deleted it since.
    DELETED = "deleted"
    # Neutron's own plumbing.
    UNNEEDED = "not needed"
    # Of what the target held.
    REMOVED = "removed"
    KEPT = "kept"


@dataclass(frozen=True, slots=True)
class Remark:
    verdict: RemarkKind
    kind: str
    id: str
    name: str
    reason: str

    @property
    def subject(self) -> str:
        return f"{self.kind} {self.name} ({self.id})" if self.name else f"{self.kind} {self.id}"


def remark(verdict: RemarkKind, kind: str, item: Item, reason: str) -> Remark:
    name = item.get("name") or item.get("floating_ip_address") or item.get("cidr") or ""
    return Remark(verdict, kind, item["id"], str(name), reason)


@dataclass(frozen=True, slots=True)
class Progress:
    kind: str
    done: int
    total: int


@dataclass(slots=True)
class Count:
    created: int = 0
    updated: int = 0
    unchanged: int = 0
    removed: int = 0
    left_out: int = 0


@dataclass(frozen=True, slots=True)
class Report:
    counts: dict[str, Count]
    remarks: list[Remark]
