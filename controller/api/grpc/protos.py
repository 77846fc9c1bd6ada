"""The northbound protos, as the declarations say that they must be."""

import dataclasses
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, get_origin, get_type_hints

from controller.api.grpc.names import (
    EMPTY,
    MASK,
    PLUGIN_FIELDS,
    PLUGIN_RESOURCE,
    STRUCT,
    field_name,
    type_name,
)
from controller.api.grpc.proto_file import Field, Message, Rpc, numbers_in, write_file
from controller.api.surface import (
    AnyService,
    deletion_flags,
    has_revisions,
    parents,
    public_fields,
    with_models,
)
from controller.installed import owner_of
from controller.model.declaration import ADMIN, KINDS, NOBODY, Attribute, item_type, plain_type
from controller.services.service import Registry, ResourceAction
from controller.services.watching import watchable

_SCALARS = {str: "string", int: "int64", bool: "bool", float: "double"}
IMPORTS = ("baryon/v1/resources.proto",)

_ID = Field("string", "id")
_READ_MASK = Field(MASK, "read_mask", "The fields to return. Empty means all.")
_IF_REVISION = Field("optional int64", "revision_number", "If set, ABORTED unless the resource still has it.")
_TAGS = Field("repeated string", "tags")
_COMMON = (
    Message(
        "Filter",
        [Field("string", "name"), Field("repeated string", "values")],
        "What NAME=VALUE is in a REST query. A resource must match every filter, by any of its values.",
    ),
    Message("Tags", [_TAGS]),
)


def generate(registry: Registry, earlier: Mapping[str, str]) -> dict[str, str]:
    """The text of each file, by its name. `earlier` has the files as they are now."""
    numbers, types = numbers_in("".join(earlier.values())), _Types()
    files = {}
    for service in _services_of("", registry):
        messages, rpcs = _calls([service], types)
        files[f"{KINDS[service.model].singular}_service.proto"] = write_file(messages, numbers, IMPORTS, rpcs)
    watch = Rpc("Watch", "WatchRequest", "stream WatchReply", "A snapshot, and then changes as they happen.")
    files["watch_service.proto"] = write_file(_watch(registry), numbers, IMPORTS, {"WatchService": [watch]})
    declared = sorted(types.messages.values(), key=lambda message: message.name)
    files["resources.proto"] = write_file([*declared, *_COMMON], numbers)
    return files


@cache
def plugin_api(plugin: str, registry: Registry) -> tuple[list[Message], dict[str, list[Rpc]]]:
    """A plugin's messages and services. It shares the core's types."""
    types, shared = _Types(), _core_types(registry)
    types.messages |= shared
    messages, rpcs = _calls(_services_of(plugin, registry), types)
    return [*(each for kind, each in types.messages.items() if kind not in shared), *messages], rpcs


@cache
def _core_types(registry: Registry) -> dict[type, Message]:
    _calls(_services_of("", registry), types := _Types())
    return types.messages


def _services_of(plugin: str, registry: Registry) -> list[AnyService]:
    return [service for model, service in registry.services.items() if owner_of(model) == plugin]


def _calls(services: list[AnyService], types: "_Types") -> tuple[list[Message], dict[str, list[Rpc]]]:
    calls = {f"{each.model.__name__}Service": list(_Collection(each, types).calls()) for each in services}
    messages = {each.name: each for group in calls.values() for _, needed in group for each in needed}
    return list(messages.values()), {name: [rpc for rpc, _ in group] for name, group in calls.items()}


class _Types:
    """Gives annotations their proto types, and collects the messages that those need."""

    def __init__(self) -> None:
        self.messages: dict[type, Message] = {}

    def of(self, annotation: Any) -> str:
        annotation = with_models(annotation)
        if item := item_type(annotation):
            return f"repeated {self.of(item).removeprefix('optional ')}"
        plain = plain_type(annotation)
        if plain in _SCALARS:
            return f"optional {_SCALARS[plain]}"
        if plain is dict or get_origin(plain) is dict:
            return STRUCT
        if not (isinstance(plain, type) and dataclasses.is_dataclass(plain)):
            raise TypeError(f"{annotation} has no proto type. Use a scalar, a tuple, a dict or a dataclass.")
        if plain not in self.messages:
            self.messages[plain] = Message(plain.__name__, [])  # so that a type may hold itself
            self.messages[plain] = Message(plain.__name__, self._fields(plain))
        return plain.__name__

    def named(self, annotations: Mapping[str, Any]) -> list[Field]:
        return [Field(self.of(annotation), field_name(name)) for name, annotation in annotations.items()]

    def _fields(self, owner: type[Any]) -> list[Field]:
        if owner not in KINDS:
            return self.named(get_type_hints(owner, include_extras=True))
        return [
            Field(self.of(each.annotation), field_name(each.api_name), _rules(each))
            for each in public_fields(owner)
            if not each.added_by
        ] + [Field(STRUCT, PLUGIN_FIELDS, "The fields that plugins add. A mask names each by itself.")]


def _rules(field: Attribute) -> str:
    creates, updates = field.create is not NOBODY, field.update is not NOBODY
    rules = {
        "Required.": field.required,
        "Output only.": not (creates or updates),
        "Input only.": field.read is NOBODY,
        "Not in an update.": creates and not updates,
        "Not at creation.": updates and not creates,
        "Only admins set it.": field.create is ADMIN or (not creates and field.update is ADMIN),
        "Only admins change it.": field.update is ADMIN and field.create not in (ADMIN, NOBODY),
        "Only admins see it.": field.read is ADMIN,
    }
    return " ".join(rule for rule, holds in rules.items() if holds)


_Call = tuple[Rpc, list[Message]]


class _Collection:
    def __init__(self, service: AnyService, types: _Types) -> None:
        self._service, self._types, self._kind = service, types, KINDS[service.model]
        self._name = types.of(service.model)
        self._one = Field(self._name, self._kind.singular)
        self._many = Field(f"repeated {self._name}", self._kind.plural)
        self._parents = [Field("string", name) for name in parents(service)]
        self._condition = [_IF_REVISION] if has_revisions(service) else []

    def calls(self) -> Iterator[_Call]:
        for operation, calls in {
            "list": self._list,
            "show": self._show,
            "create": self._create,
            "update": self._update,
            "delete": self._delete,
            "tag": self._tag,
        }.items():
            if operation in self._service.operations:
                yield from calls()
        yield from map(self._action, self._service.actions())

    def _call(self, name: str, fields: list[Field], reply: str | list[Field], comment: str = "") -> _Call:
        messages = [Message(f"{self._name}{name}Request", [*self._parents, *fields])]
        if isinstance(reply, list):
            messages.append(Message(f"{self._name}{name}Reply", reply))
            reply = messages[1].name
        return Rpc(name, messages[0].name, reply, comment), messages

    def _list(self) -> Iterator[_Call]:
        request = [
            Field("repeated Filter", "filters"),
            Field("string", "order_by", 'Such as "name desc, created_at". Ties go by id.'),
            Field("uint32", "page_size", "Zero asks for everything."),
            Field("string", "page_token", "The last reply's next_page_token."),
            _READ_MASK,
        ]
        yield self._call(
            "List", request, [self._many, Field("string", "next_page_token", "Empty at the end.")]
        )

    def _show(self) -> Iterator[_Call]:
        dry_run = [Field("bool", "dry_run", "Make nothing; only check that it could be made.")]
        yield self._call(
            "Get", [_ID, _READ_MASK, *(dry_run if self._service.show_writes else ())], self._name
        )

    def _create(self) -> Iterator[_Call]:
        mask = Field(MASK, "empty_mask", "Fields to send as null or empty, instead of leaving them out.")
        yield self._call("Create", [self._one, mask], self._name)
        yield self._call("BatchCreate", [self._many, mask], [self._many], "All, or none.")

    def _update(self) -> Iterator[_Call]:
        mask = Field(MASK, "update_mask", "The fields to change or clear. Empty means those that are set.")
        yield self._call("Update", [_ID, self._one, mask, *self._condition], self._name)

    def _delete(self) -> Iterator[_Call]:
        flags = [Field("bool", name, meaning) for name, meaning in deletion_flags(self._service).items()]
        yield self._call("Delete", [_ID, *self._condition, *flags], EMPTY)

    def _tag(self) -> Iterator[_Call]:
        request = Message(f"{self._name}TagsRequest", [*self._parents, _ID, _TAGS, *self._condition])
        for name in ("SetTags", "AddTags", "RemoveTags"):
            yield Rpc(name, request.name, "Tags"), [request]

    def _action(self, action: ResourceAction) -> _Call:
        body = [Field(self._types.of(action.takes), "body")] if action.takes else []
        fields = [_ID, *body, *(self._condition if action.verb != "GET" else ())]
        formless = action.replies and action.gives is None
        reply = STRUCT if formless else self._types.named(action.gives or {}) or EMPTY
        return self._call(type_name(action.name), fields, reply)


def _watch(registry: Registry) -> list[Message]:
    request = [
        Field("repeated string", "collections", 'Such as "ports". Empty means all.'),
        Field("optional int64", "revision", "Resume after this, with no snapshot. OUT_OF_RANGE if too old."),
        Field("repeated string", "shared", "On resuming, what you hold of other projects, as COLLECTION/ID."),
    ]
    reply = [
        Field("repeated WatchEvent", "events"),
        Field(
            "optional int64",
            "revision",
            "If set, you hold all up to here, and can resume from it. The first ends the snapshot.",
        ),
    ]
    event = [
        Field("string", "collection"),
        _ID,
        Field("bool", "deleted", "It is gone, or no longer yours to see. Otherwise it is new or changed."),
    ]
    resources = [
        Field(model.__name__, KINDS[model].singular)
        for model in watchable(registry).values()
        if not owner_of(model)
    ]
    resources.append(Field(STRUCT, PLUGIN_RESOURCE, "A plugin's resource, as REST shows it."))
    return [
        Message("WatchRequest", request),
        Message("WatchReply", reply),
        Message("WatchEvent", event, choice=resources),
    ]
