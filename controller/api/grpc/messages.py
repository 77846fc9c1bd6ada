"""Turns messages into the values that REST's JSON would be, and views into messages."""

import dataclasses
from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

import orjson
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from controller.api.grpc.names import PACKAGE, PLUGIN_FIELDS, STRUCT, field_name
from controller.api.surface import public_fields
from controller.model.declaration import KINDS, Attribute, Kind, allows_none
from controller.model.errors import Malformed


def fields_of(model: type[Any]) -> Mapping[str, Attribute]:
    """By their names in the protos."""
    return _fields_of(KINDS[model])


@cache
def _fields_of(kind: Kind) -> Mapping[str, Attribute]:
    return {field_name(field.api_name): field for field in public_fields(kind.model)}


def masked(model: type[Any], paths: Collection[str]) -> list[Attribute]:
    fields, paths = fields_of(model), dict.fromkeys(paths)
    if unknown := [path for path in paths if path not in fields]:
        raise Malformed(
            f"The mask names {unknown[0]!r}, but takes only whole fields of {model.__name__}: "
            f"{', '.join(fields)}."
        )
    return [fields[path] for path in paths]


def resource_body(model: type[Any], message: Any, even_if_unset: Collection[Attribute]) -> dict[str, Any]:
    sent = plain(message)
    added: dict[str, Any] = sent.pop(PLUGIN_FIELDS, {})
    body = added | {fields_of(model)[name].api_name: value for name, value in sent.items()}
    for field in even_if_unset:
        if field.added_by:
            body.setdefault(field.api_name, None if allows_none(field.annotation) else field.default)
        elif field.api_name not in body:
            name, nullable = field_name(field.api_name), allows_none(field.accepts or field.annotation)
            zero = _plain_field(message.DESCRIPTOR.fields_by_name[name], getattr(message, name))
            body[field.api_name] = None if nullable else zero
    return body


def action_body(message: Any) -> dict[str, Any]:
    """A list is always sent, because protobuf cannot tell an empty one from none."""
    return {field.name: [] for field in message.DESCRIPTOR.fields if field.is_repeated} | plain(message)


def plain(message: Any) -> dict[str, Any]:
    """The fields that are set."""
    if message.DESCRIPTOR.full_name == STRUCT:
        try:
            return MessageToDict(message)
        except ValueError:
            raise Malformed("A Struct holds NaN or an infinity, which JSON cannot.") from None
    return {field.name: _plain_field(field, value) for field, value in message.ListFields()}


def _plain_field(field: Any, value: Any) -> Any:
    if field.is_repeated:
        return list(map(plain, value) if field.message_type else value)
    return plain(value) if field.message_type else value


def fill(message: Any, values: Any) -> Message:
    """Copy a view or a dataclass into a message. What is None stays unset."""
    if message.DESCRIPTOR.full_name == STRUCT:
        message.update(orjson.loads(orjson.dumps(values)))
    else:
        for key, value in (values if isinstance(values, dict) else dataclasses.asdict(values)).items():
            # A view also has tenant_id, which only repeats project_id.
            if value is not None and (field := _field(message.DESCRIPTOR, key)):
                _fill_field(message, field, value)
        for api_name in _added_to(message.DESCRIPTOR):
            outer, _, inner = api_name.partition(".")
            value = (values.get(outer) or {}).get(inner) if inner else values.get(outer)
            if value is not None:
                fill(getattr(message, PLUGIN_FIELDS), {api_name: value})
    filled: Message = message
    return filled


@cache
def _added_to(descriptor: Any) -> list[str]:
    models = (model for model in KINDS if descriptor.full_name == f"{PACKAGE}.{model.__name__}")
    return [field.api_name for model in models for field in public_fields(model) if field.added_by]


def _fill_field(message: Any, field: Any, value: Any) -> None:
    if field.is_repeated and field.message_type:
        for item in value:
            fill(getattr(message, field.name).add(), item)
    elif field.is_repeated:
        getattr(message, field.name).extend(value)
    elif field.message_type:
        getattr(message, field.name).SetInParent()
        fill(getattr(message, field.name), value)
    else:
        # A view has a subnet pool's prefix lengths as text.
        setattr(message, field.name, int(value) if field.cpp_type == field.CPPTYPE_INT64 else value)


@cache
def _field(descriptor: Any, api_name: str) -> Any:
    return descriptor.fields_by_name.get(field_name(api_name))
