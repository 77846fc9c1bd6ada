"""What the audit trail keeps of a resource, or of a refused body. Declarations decide what is secret."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any

from controller.logs import printable
from controller.model.declaration import KINDS, USER, Attribute, Kind
from controller.model.record import Record
from controller.services.validation import MAX_BULK
from controller.store.memo import memoized

HIDDEN = "***"
Fields = dict[str, Any]

# Secrets that people paste into the wrong field, which is then why the request is refused.
_MISPLACED = re.compile(r"PRIVATE KEY|baryon_[\w-]{43}|gAAAAA[\w-]{40}")
_LONGEST_TEXT, _MOST_ITEMS, _MOST_VALUES, _DEEPEST = 255, 30, 100, 4
_LONGEST_MESSAGE = 600


@memoized
def kept_fields(model: type[Record]) -> list[Attribute]:
    left_out = "id" if KINDS[model].extends else "key"
    return [field for field in KINDS[model].stored if field.name != left_out]


def fields_of(record: Record, other: Record | None) -> Fields:
    """Baryon's own fields are there only if they have a value, in this version of it or in the `other`."""
    fields = {}
    for field in kept_fields(type(record)):
        value = getattr(record, field.name)
        if field.public or value != field.default or (other and value != getattr(other, field.name)):
            fields[field.api_name] = HIDDEN if value and field.is_secret else value
    return fields


def changed_fields(old: Record, new: Record) -> list[str]:
    return [
        field.api_name
        for field in kept_fields(type(old))
        if getattr(old, field.name) != getattr(new, field.name)
        and field.name not in ("updated_at", "revision_number")
    ]


def shown_to_members(kind: Kind) -> set[str]:
    return {
        name
        for name, field in kind.by_api_name.items()
        if field.read is USER or field.audited or (field.is_secret and field.create is USER)
    }


def referred_ids(record: Record) -> Iterator[str]:
    for name in _referring_fields(type(record)):
        value = getattr(record, name)
        yield from (
            each for each in (value if isinstance(value, tuple) else [value]) if isinstance(each, str)
        )


@memoized
def _referring_fields(model: type[Record]) -> list[str]:
    return [
        field.name
        for field in kept_fields(model)
        if field.read is USER and field.name != "project_id" and not field.is_secret
        if field.references or field.name.endswith("_id") or (field.rows and "value" in field.rows.references)
    ]


def text(raw: object, longest: int = _LONGEST_TEXT) -> str:
    """A client's own words, made fit for any database and log."""
    words = str(raw)[: longest + 100]
    return HIDDEN if _MISPLACED.search(words) else printable(words)[:longest]


@cache
def _secret_names(_kinds: int) -> set[str]:
    """Of every kind, since one may be sent inside another. A plugin that is loaded later adds kinds."""
    return {name for kind in KINDS.values() for name, field in kind.by_api_name.items() if field.is_secret}


class RefusedBodies:
    """A bounded copy of what was sent. Of a field that is secret, or not declared, only the name stays."""

    def __init__(self, known: Collection[str] | None, bodies: Sequence[object]) -> None:
        self._secret = _secret_names(len(KINDS))
        self._left, self._bodies = _MOST_VALUES, bodies
        self.copy = [
            self._copy(body, 0, known)
            for body in bodies[:_MOST_ITEMS]
            if isinstance(body, dict) and self._left > 0
        ]

    def message(self, told: str) -> str:
        """A refusal may quote a value, in any spelling."""
        for body in (each for each in self._bodies[:MAX_BULK] if isinstance(each, dict)):
            for name in (each for each in self._secret if body.get(each)):
                if name in told or str(body[name]) in told or repr(body[name])[1:-1] in told:
                    return f"The message is not kept, since it concerns the secret {name}."
        return text(told, _LONGEST_MESSAGE)

    def _copy(self, value: object, depth: int, known: Collection[str] | None = None) -> object:
        self._left -= 1
        if isinstance(value, dict | list | tuple) and (self._left < 0 or depth > _DEEPEST):
            return "..."
        if isinstance(value, dict):
            secrets = [value[name] for name in self._secret if value.get(name)]
            return {
                text(name, 64): HIDDEN
                if value[name] in secrets or (known is not None and name not in known)
                else self._copy(value[name], depth + 1)
                for name in islice(value, _MOST_ITEMS)
            }
        if isinstance(value, list | tuple):
            return [self._copy(each, depth + 1) for each in value[:_MOST_ITEMS]]
        if value is None or (isinstance(value, int) and abs(value) < 2**63):
            return value
        return text(value) if self._left >= 0 else "..."
