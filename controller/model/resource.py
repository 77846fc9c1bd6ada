"""What every resource of the API has."""

import time
from dataclasses import dataclass
from typing import Annotated

from controller.model.declaration import NOBODY, USER, attribute
from controller.model.record import Record
from controller.model.values import NULL_IS_BLANK, Tags, Text

ACTIVE, DOWN, ERROR = "ACTIVE", "DOWN", "ERROR"
# These change often, and nothing of Baryon's own depends on them.
BOOKKEEPING = frozenset(
    {"status", "operating_status", "status_reason", "revision_number", "updated_at", "description"}
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Resource(Record):
    # A serial from 1 within the kind, given by the store and never reused.
    key: int = attribute(0, read=NOBODY)
    project_id: Text = attribute("", create=USER, indexed=True)
    description: Annotated[Text, NULL_IS_BLANK] = attribute("", create=USER, update=USER)
    tags: Tags = attribute((), create=USER)
    created_at: str = attribute("")
    updated_at: str = attribute("")
    revision_number: int = attribute(1)


@dataclass(frozen=True, slots=True, kw_only=True)
class Bare(Resource):
    """A resource that Neutron shows without tags, timestamps or a description."""

    description: str = attribute("", read=NOBODY)
    tags: tuple[str, ...] = attribute((), read=NOBODY)
    created_at: str = attribute("", read=NOBODY)
    updated_at: str = attribute("", read=NOBODY)
    revision_number: int = attribute(1, read=NOBODY)


def timestamp(seconds: float | None = None) -> str:
    """A moment, by default now, as the API writes it. Such strings sort by time."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
