"""Checks an item against its kind's declaration, and says what of it cannot be kept."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from controller.importing.inventory import OBSTACLE
from controller.importing.report import Item, Remark
from controller.model.declaration import KINDS, NOBODY, Attribute, Holds, Kind, allows_none
from controller.model.errors import Malformed
from controller.model.resource import timestamp
from controller.model.values import Id
from controller.services.validation import Values, parse

# Of every kind.
_IGNORED = (
    *("id", "tenant_id", "project_id", "status"),
    *("created_at", "updated_at", "revision_number", "standard_attr_id"),
)
LABELS = ("name", "description", "tags")
# How the loss of a field begins that Baryon does not have at all.
UNKNOWN_FIELD = "Baryon does not honour"
_BLANKS: tuple[object, ...] = (None, False, "", [], {}, "NONE")


@dataclass(slots=True)
class AcceptedItem:
    item: Item
    values: Values
    # Why each part that it goes without is missing.
    losses: list[str] = field(default_factory=list)

    @property
    def id(self) -> str:
        return str(self.values["id"])

    def without(self, kind: Kind, names: list[str], cause: str) -> "AcceptedItem":
        values = self.values | {name: kind.attributes[name].default for name in names}
        lost = ", ".join(kind.attributes[name].api_name for name in names)
        return AcceptedItem(self.item, values, [*self.losses, f"It goes without {lost}. {cause}"])


class Acceptor:
    """The part of a step that declares what its kind can do without. Each tuple holds names of fields."""

    model: type[Any]
    # What follows from the rest, or describes the source's own workings.
    ignored: tuple[str, ...] = ()
    # What Baryon does not know, and may keep traffic out. In a kind that `filters`, anything may.
    restrictions: tuple[str, ...] = ()
    filters = False
    # Without one of these, a resource lets through no more than with it.
    dispensable: tuple[str, ...] = ()
    # The same for one item of these lists.
    divisible: tuple[str, ...] = ()
    # What holds another resource's id, although it declares no `references`.
    refers: tuple[str, ...] = ()

    def __init__(self) -> None:
        self.kind = KINDS[self.model]
        self._carried = carried_fields(self.kind)
        shown = (name for name, known in self.kind.by_api_name.items() if known.read is not NOBODY)
        self._unremarkable = {*_IGNORED, *self.ignored, *shown}

    def referring(self, values: Values) -> Collection[str]:
        return self.refers

    def accept(self, item: Item) -> AcceptedItem:
        """Raises a Refusal if it cannot come at all."""
        if OBSTACLE in item:
            raise Malformed(str(item[OBSTACLE]))
        candidate = AcceptedItem(item, {"id": parse(Id, item["id"], "id")})
        values, fields = candidate.values, self._carried
        for name, raw in ({"project_id": item.get("tenant_id")} | item).items():
            if (known := fields.get(name)) is None:
                if name not in self._unremarkable and raw not in _BLANKS:
                    loss = f"{UNKNOWN_FIELD} {name[:255]} = {raw!r:.200}."
                    if self.filters or name in self.restrictions:
                        raise Malformed(loss)
                    candidate.losses.append(loss)
            elif raw is None and not allows_none(known.annotation):
                if known.default is not ...:
                    values[known.name] = known.default
            else:
                annotation = known.annotation if known.rows else known.accepts or known.annotation
                try:
                    value = parse(annotation, raw, name)
                except Malformed as refusal:
                    if not self._is_dispensable(known):
                        raise
                    candidate.losses.append(f"It goes without {name}. {refusal.message}")
                    value = known.default
                if known.stored or known.added_by:
                    values[known.name] = value
        for name, known in fields.items():
            if known.required and known.name not in values:
                raise Malformed(f"The source shows no {name} for it.")
        with suppress(TypeError, ValueError):  # Octavia names no zone
            made = datetime.fromisoformat(item.get("created_at", "")).replace(tzinfo=UTC)
            values["created_at"] = timestamp(made.timestamp())
        return candidate

    def cut_loose(self, candidate: AcceptedItem, lost: Mapping[str, Remark]) -> AcceptedItem:
        """Take away its references to what is left out. Raises a Refusal if it cannot do without one."""
        fields, undeclared = self.kind.attributes.values(), self.referring(candidate.values)
        for known in (each for each in fields if each.references or each.rows or each.name in undeclared):
            value: Any = candidate.values.get(known.name)
            columns = known.rows.references if known.rows else ["value"]
            items = value if isinstance(value, tuple) else [value]
            ids: list[Any] = [getattr(each, column, each) for each in items for column in columns]
            for other in [lost[id_] for id_ in ids if id_ in lost]:
                if known.name in self.divisible:
                    kept = tuple(id_ for id_ in candidate.values[known.name] if id_ != other.id)
                    candidate.values[known.name] = kept
                    candidate.losses.append(f"It goes without {other.subject}, which is left out.")
                elif self._is_dispensable(known):
                    cause = f"The {other.subject} is left out."
                    candidate = candidate.without(self.kind, [known.name], cause)
                else:
                    raise Malformed(f"It needs {other.subject}, which is left out.")
        return candidate

    def lesser(self, candidate: AcceptedItem, cause: str) -> Iterator[AcceptedItem]:
        """What to try once a service has refused it: without one dispensable field, and then without all."""
        names = [
            known.name
            for known in self._carried.values()
            if self._is_dispensable(known) and candidate.values.get(known.name)
        ]
        for dropped in [*([name] for name in names), *([names] if len(names) > 1 else [])]:
            yield candidate.without(self.kind, dropped, cause)

    def _is_dispensable(self, known: Attribute) -> bool:
        return known.name in (*LABELS, *self.dispensable) or known.added_by is not None


def carried_fields(kind: Kind) -> dict[str, Attribute]:
    """By API name: what a client can set, and what places a resource under or beside another."""

    def is_carried(known: Attribute) -> bool:
        if any(isinstance(mark, Holds) for mark in getattr(known.annotation, "__metadata__", ())):
            return False
        settable = known.create is not NOBODY or known.update is not NOBODY
        return settable or bool((known.references or known.rows) and not allows_none(known.annotation))

    return {name: known for name, known in kind.by_api_name.items() if is_carried(known)}
