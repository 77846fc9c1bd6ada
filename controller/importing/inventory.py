"""All that was read from the source."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError

from controller.importing.report import Item
from controller.model.errors import Malformed


def _identified(items: list[Item]) -> list[Item]:
    """Oldest first, since the oldest subnet gives the next address."""
    ids = [item.get("id") for item in items]
    if not all(isinstance(id_, str) for id_ in ids) or len(set(ids)) < len(ids):
        raise ValueError("each resource needs an id of its own")
    return sorted(items, key=lambda item: str(item.get("created_at")))


@dataclass(frozen=True)
class Inventory:
    # The address of the source's API. Only what came from there is removed when it is gone.
    source: Annotated[str, Field(pattern=r"^[!-~]{1,1000}$")]
    # By kind. One that the source does not serve is absent, which is not the same as empty.
    resources: dict[str, Annotated[list[Item], AfterValidator(_identified)]]
    default_quota: dict[str, Any] = field(default_factory=dict)

    def of(self, kind: str) -> list[Item]:
        return self.resources.get(kind, [])


def accept_inventory(body: object) -> Inventory:
    try:
        return TypeAdapter(Inventory).validate_python(body)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"])) or "the body"
        raise Malformed(f"Invalid input for {place[:255]}. Reason: {problem['msg']}.") from None
