"""Checks what a client sends against the declarations."""

from collections.abc import Collection, Iterable, Mapping
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from controller.model.declaration import ADMIN, NOBODY, Kind
from controller.model.errors import Malformed
from controller.model.values import NamedError
from controller.services.caller import Caller
from controller.services.policy import FOR_PROJECT, Permission

MAX_NESTING = 16
MAX_BULK = 1000
# In a member's request. So many hold the other writers up for about a second.
MAX_VALUES = 30_000
# Neutron converts a value before it checks it, and the two steps have different error types.
_NOT_CONVERTED = ("bool_parsing", "bool_type", "int_parsing", "int_type")

# Checked values, by the model's field names. A field that was not sent is absent.
Values = dict[str, Any]


def accept_create(
    kind: Kind, body: object, caller: Caller, creating: Permission, implied: Collection[str] = ()
) -> Values:
    """`implied` are the fields that the request's path supplies."""
    sent = _known_fields(kind, body)
    required = (name for name, field in kind.by_api_name.items() if field.required and name not in implied)
    if missing := [name for name in required if name not in sent]:
        raise Malformed(f"Failed to parse request. Required attribute '{missing[0]}' not specified.")
    values = {}
    for name, raw in sent.items():
        field = kind.by_api_name[name]
        if field.create is NOBODY or name in implied:
            raise Malformed(f"Attribute '{name}' not allowed in POST.")
        values[field.name] = value = parse(field.accepts or field.annotation, raw, name)
        if field.create is ADMIN and value != field.default:
            caller.authorize(creating.for_field(field))
    values["project_id"] = values.get("project_id") or caller.project_id
    if not caller.may(FOR_PROJECT, values["project_id"]):
        raise Malformed("Specifying a project_id or tenant_id other than your own requires admin privileges.")
    return values


def accept_update(kind: Kind, body: object) -> Values:
    values = {}
    for name, raw in _known_fields(kind, body).items():
        field = kind.by_api_name[name]
        if field.update is NOBODY:
            raise Malformed(f"Cannot update read-only attribute {name}.")
        values[field.name] = parse(field.accepts or field.annotation, raw, name)
    return values


def parse(annotation: Any, raw: object, name: str) -> Any:
    """The canonical value of `raw`, which a client sent as `name`."""
    check_storable(raw, name)
    try:
        return _adapter(annotation).validate_python(raw)
    except ValidationError as error:
        raise _refusal(error, name) from None


def _refusal(error: ValidationError, name: str, error_type: str = "") -> Malformed:
    problem = error.errors()[0]
    name += "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in problem["loc"])[:255]
    if isinstance(named := problem.get("ctx", {}).get("error"), NamedError):
        return _refusal(named.error, name, named.name)
    if problem["type"] in _NOT_CONVERTED:
        error_type = error_type or "InvalidInput"
    cause = problem["msg"].removeprefix("Value error, ").replace("tuple", "list").replace("Tuple", "List")
    return Malformed(f"Invalid input for {name}. Reason: {cause[:500]}.", error_type)


def check_size(bodies: Iterable[object]) -> None:
    values = list(bodies)
    for value in values:
        if isinstance(value, dict | list | tuple):
            values += value.values() if isinstance(value, dict) else value
        if len(values) > MAX_VALUES:
            message = f"A request has at most {MAX_VALUES} values in all. Send several smaller ones."
            raise Malformed(message, "RequestTooLarge")


def check_storable(raw: object, name: str, depth: int = 0) -> None:
    """Refuse what JSON can say but a database cannot hold."""
    if isinstance(raw, str):
        if "\0" in raw or (not raw.isascii() and any("\ud800" <= letter <= "\udfff" for letter in raw)):
            raise Malformed(f"Invalid input for {name}. Reason: it has a NUL or a lone surrogate.")
    elif isinstance(raw, int | float):
        if not -(2**63) < raw < 2**63:
            raise Malformed(f"Invalid input for {name}. Reason: the number does not fit in 64 bits.")
    elif isinstance(raw, dict | list | tuple):
        if depth >= MAX_NESTING:
            raise Malformed(f"Invalid input for {name}. Reason: it is nested more than {MAX_NESTING} deep.")
        for item in (*raw, *raw.values()) if isinstance(raw, dict) else raw:
            check_storable(item, name, depth + 1)


def _known_fields(kind: Kind, body: object) -> Mapping[str, object]:
    if not isinstance(body, dict):
        raise Malformed(f"A {kind.singular} must be an object with its attributes.")
    sent = dict(body)
    if "tenant_id" in sent and sent.setdefault("project_id", sent["tenant_id"]) != sent.pop("tenant_id"):
        raise Malformed("'project_id' and 'tenant_id' do not match.")
    for name in (name for name in kind.by_api_name if "." in name):
        outer, _, inner = name.partition(".")
        if isinstance(sent.get(outer), dict) and inner in sent[outer]:
            sent[outer] = dict(sent[outer])
            sent[name] = sent[outer].pop(inner)
            if not sent[outer]:  # which would ask for its removal
                raise Malformed(f"Invalid input for {outer}. Reason: it needs more than {inner}.")
    unknown = [name for name in sent if name not in kind.by_api_name or not kind.by_api_name[name].public]
    if unknown:
        raise Malformed(
            f"Unrecognized attribute(s) {', '.join(unknown)[:500]!r}. Baryon does not honour that on a "
            f"{kind.singular}; its list of extensions says what it does."
        )
    return sent


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)
