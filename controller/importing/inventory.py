"""All that was read from the source."""

from collections.abc import Container
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError

from controller.importing.report import Item, Remark, RemarkKind, remark
from controller.model.errors import Malformed

# The key of an item's reason to be left out, where that takes other items to see.
OBSTACLE = "baryon:obstacle"


def _identified(items: list[Item]) -> list[Item]:
    """Oldest first, since the oldest subnet gives the next address."""
    ids = [item.get("id") for item in items]
    if not all(isinstance(id_, str) for id_ in ids) or len(set(ids)) < len(ids):
        raise ValueError("each resource needs an id of its own")
    return sorted(items, key=lambda item: str(item.get("created_at")))


Items = Annotated[list[Item], AfterValidator(_identified)]


@dataclass(frozen=True)
class Inventory:
    # The address of the source's API. Only what came from there is removed when it is gone.
    source: Annotated[str, Field(pattern=r"^[!-~]{1,1000}$")]
    # By kind. One that the source does not serve is absent, which is not the same as empty.
    resources: dict[str, Items]
    default_quota: dict[str, Any] = field(default_factory=dict)
    # Whether it has only some resources, so that nothing follows from another's absence.
    is_partial = False

    def of(self, kind: str) -> list[Item]:
        return self.resources.get(kind, [])

    @cached_property
    def remarks(self) -> list[Remark]:
        """Those of the features' translations, which change the items in place."""
        return []

    def remark(self, verdict: RemarkKind, kind: str, item: Item, reason: str) -> None:
        self.remarks.append(remark(verdict, kind, item, reason))

    def drop(self, kind: str, ids: Container[str], reason: str) -> None:
        """Take out what serves only the source's own workings."""
        items = self.of(kind)
        self.remarks.extend(
            remark(RemarkKind.UNNEEDED, kind, each, reason) for each in items if each["id"] in ids
        )
        items[:] = [each for each in items if each["id"] not in ids]


class PartialInventory(Inventory):
    is_partial = True


def adopt_port(port: Item, **values: str) -> None:
    """For the port of one of the source's agents, which Baryon places itself."""
    port.update(values)
    for name in ("binding:host_id", "binding:profile"):
        port.pop(name, None)


def accept_inventory(body: object) -> Inventory:
    try:
        return TypeAdapter(Inventory).validate_python(body)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"])) or "the body"
        raise Malformed(f"Invalid input for {place[:255]}. Reason: {problem['msg']}.") from None
