"""Turns records into rows and journal entries, and back."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any, get_type_hints

import orjson

from controller.model.declaration import KINDS, item_type, plain_type
from controller.model.record import Record, RecordKey
from controller.store.memo import memoized

# The ids that changed, by model. One that was deleted has its last project, and the others None.
Touched = dict[type[Record], dict[str, str | None]]


def to_row(record: Any) -> dict[str, Any]:
    return {name: getattr(record, name) for name in record.__dataclass_fields__}


@memoized
def decoder(model: type[Any]) -> Callable[[Mapping[Any, Any]], Any]:
    """A function that makes a dataclass from its row or its JSON. Stored values are not validated again."""
    converters = {
        name: convert for name, hint in get_type_hints(model).items() if (convert := _converter(hint))
    }

    def decode(row: Mapping[str, Any]) -> Any:
        values = dict(row)
        for name, convert in converters.items():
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


def encode_changes(changes: Mapping[RecordKey, Record | None], last_owners: Mapping[RecordKey, str]) -> bytes:
    """A deleted resource leaves its project's id, which says whose watchers may be told."""
    return orjson.dumps(
        [
            (KINDS[model].plural, id_, record or last_owners.get((model, id_), ""))
            for (model, id_), record in changes.items()
        ]
    )


def decode_changes(entries: Iterable[bytes]) -> dict[RecordKey, Record | None]:
    """The newest value of each record in a run of journal entries."""
    return {key: decoder(key[0])(row) if isinstance(row, dict) else None for key, row in _newest(entries)}


def decode_touched(entries: Iterable[bytes]) -> Touched:
    touched: Touched = {}
    for (model, id_), row in _newest(entries):
        touched.setdefault(model, {})[id_] = None if isinstance(row, dict) else row
    return touched


def _newest(entries: Iterable[bytes]) -> Iterable[tuple[RecordKey, Any]]:
    models = {kind.plural: model for model, kind in KINDS.items()}
    return {
        (models[plural], id_): row
        for entry in entries
        for plural, id_, row in orjson.loads(entry)
        if plural in models  # else its plugin is off
    }.items()
