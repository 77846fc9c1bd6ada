"""Turns records into rows and journal entries, and back."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, get_type_hints

import orjson

from controller.model.declaration import KINDS, item_type, plain_type
from controller.model.record import Record, RecordKey
from controller.store.memo import memoized

# The ids that changed, by model. One that was deleted has its last project, and the others None.
Touched = dict[type[Record], dict[str, str | None]]
_LARGEST_WHOLE_ENTRY = 16 * 2**10
# More never fit in that, and are not encoded to find it out.
_MOST_WHOLE_RECORDS = 1000


def to_row(record: Any) -> dict[str, Any]:
    return {name: getattr(record, name) for name in record.__dataclass_fields__}


@memoized
def converters(model: type[Any]) -> dict[str, Callable[[Any], Any]]:
    """For the fields that are stored as something else."""
    return {name: convert for name, hint in get_type_hints(model).items() if (convert := _converter(hint))}


@memoized
def decoder(model: type[Any]) -> Callable[[Mapping[Any, Any]], Any]:
    """A function that makes a dataclass from its row or its JSON. Stored values are not validated again."""
    converted = converters(model).items()

    def decode(row: Mapping[str, Any]) -> Any:
        values = dict(row)
        for name, convert in converted:
            if values.get(name) is not None:
                values[name] = convert(values[name])
        return model(**values)

    return decode


def _converter(annotation: Any) -> Callable[[Any], Any] | None:
    if item := item_type(annotation):
        convert = _converter(item)
        return (lambda items: tuple(map(convert, items))) if convert else tuple
    plain = plain_type(annotation)
    return decoder(plain) if isinstance(plain, type) and dataclasses.is_dataclass(plain) else None


def encode_changes(changes: Mapping[RecordKey, Record | None], before: Mapping[RecordKey, Any]) -> bytes:
    """A deleted resource leaves its project's id, which says whose watchers may be told.

    A large entry only names what was written, with a fourth item, and readers take that from its table.
    """
    if len(changes) <= _MOST_WHOLE_RECORDS:
        entries = [
            (KINDS[model].plural, id_, record or _project_of(before.get((model, id_))))
            for (model, id_), record in changes.items()
        ]
        if len(whole := orjson.dumps(entries)) <= _LARGEST_WHOLE_ENTRY:
            return whole
    return orjson.dumps(
        [
            (KINDS[model].plural, id_, None, True)
            if record
            else (KINDS[model].plural, id_, _project_of(before.get((model, id_))))
            for (model, id_), record in changes.items()
        ]
    )


def _project_of(record: Record | None) -> str:
    return getattr(record, "project_id", "")


def decode_changes(
    entries: Iterable[bytes], but: Collection[type[Record]] = ()
) -> tuple[dict[RecordKey, Record | None], list[RecordKey]]:
    """The newest value of each record in a run of journal entries, and the records that were only named."""
    newest = [(key, row) for key, row in _newest(entries) if key[0] not in but]
    records = {key: decoder(key[0])(row) if isinstance(row, dict) else None for key, row in newest}
    return records, [key for key, row in newest if row is None]


def decode_touched(entries: Iterable[bytes]) -> Touched:
    touched: Touched = {}
    for (model, id_), row in _newest(entries):
        touched.setdefault(model, {})[id_] = row if isinstance(row, str) else None
    return touched


def _newest(entries: Iterable[bytes]) -> Collection[tuple[RecordKey, Any]]:
    models = {kind.plural: model for model, kind in KINDS.items()}
    return {
        (models[plural], id_): row
        for entry in entries
        for plural, id_, row, *_ in orjson.loads(entry)
        if plural in models  # else its plugin is off
    }.items()
