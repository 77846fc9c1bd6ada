"""The OpenAPI document, from the declarations and the routes."""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Response
from fastapi.openapi.utils import get_openapi
from pydantic import TypeAdapter

from controller.api.rest.collections import routes
from controller.api.rest.replies import json_reply
from controller.api.surface import (
    AnyService,
    deletion_flags,
    parameters,
    parents,
    public_fields,
    with_models,
    wrappers,
)
from controller.model.declaration import KINDS, NOBODY, USER, Attribute, allows_none, item_type, plain_type
from controller.model.values import Tags
from controller.services.listing import TAG_FILTERS, filterable
from controller.services.service import Registry, ResourceAction
from controller.services.validation import MAX_BULK

Schema = dict[str, Any]
# An operation's name, status, body and reply.
_Signature = tuple[str, str, Schema | None, Schema | None]

_STRING: Schema = {"type": "string"}
_SCHEMAS, _OPERATOR = "#/components/schemas/", "operator."
_COMPONENT = _SCHEMAS + "{model}"


def serve_openapi(app: FastAPI, registry: Registry) -> None:
    document = cache(partial(_document, app, registry))

    @app.get("/openapi.json", include_in_schema=False)
    def openapi() -> Response:
        return json_reply(document())


def _document(app: FastAPI, registry: Registry) -> Schema:
    schemas = _Schemas()
    generated = get_openapi(title="Baryon", version=version("baryon"), routes=app.routes)
    # The routes' own schemas get a prefix, so that a resource may have any name.
    document: Schema = json.loads(json.dumps(generated).replace(_SCHEMAS, _SCHEMAS + _OPERATOR))
    for name, schema in document.get("components", {}).get("schemas", {}).items():
        if not name.endswith("ValidationError"):  # of the 422 that is never sent
            schemas.add(_OPERATOR + name, schema)
    for service in registry.services.values():
        for tail, verb, operation in _Collection(service, schemas).operations():
            document["paths"].setdefault(service.paths[0] + tail, {})[verb.lower()] = operation
    error = _object({"NeutronError": _object(dict.fromkeys(("type", "message", "detail"), _STRING))})
    error["additionalProperties"] = True  # another API's clients get their own fields too
    refusal = {"$ref": "#/components/responses/Refusal"}
    for path, operations in document["paths"].items():
        operations.pop("head", None)
        for operation in operations.values():
            operation["responses"].pop("422", None)
            if path in app.state.open_paths:
                operation["security"] = []
            else:
                operation["responses"]["default"] = refusal
    return document | {
        "security": [{"token": []}],
        "components": {
            "schemas": schemas.named,
            "responses": {"Refusal": {"description": "Nothing was written.", **_json(error)}},
            "securitySchemes": {"token": {"type": "apiKey", "in": "header", "name": "X-Auth-Token"}},
        },
    }


class _Schemas:
    def __init__(self) -> None:
        self.named: dict[str, Schema] = {}

    def of(self, annotation: Any) -> Schema:
        """A model stands for its view."""
        if (model := plain_type(annotation)) in KINDS:
            view = {"$ref": _COMPONENT.format(model=model.__name__)}
            return {"anyOf": [view, {"type": "null"}]} if allows_none(annotation) else view
        if item_type(annotation) in KINDS:
            return _array(self.of(item_type(annotation)))
        schema = TypeAdapter(annotation).json_schema(ref_template=_COMPONENT)
        self.named |= schema.pop("$defs", {})
        return schema

    def add(self, name: str, schema: Schema) -> Schema:
        self.named[name] = schema
        return {"$ref": _COMPONENT.format(model=name)}


class _Collection:
    def __init__(self, service: AnyService, schemas: _Schemas) -> None:
        self._service, self._schemas, self._kind = service, schemas, KINDS[service.model]
        self._fields = public_fields(service.model)

    def operations(self) -> Iterator[tuple[str, str, Schema]]:
        known = self._standard() | dict(self._actions())
        for verb, tail, _ in routes(self._service):
            name, status, body, reply = known[verb, tail]
            tail = tail.replace(":path", "")
            in_path = [
                {"name": each, "in": "path", "required": True, "schema": _STRING}
                for each in parameters(self._service.paths[0] + tail)
            ]
            operation = {
                "operationId": f"{self._kind.singular}_{name}",
                "tags": [self._kind.plural],
                "parameters": [*in_path, *self._options(name, verb)],
                "responses": {status: {"description": "Done.", **(_json(reply) if reply else {})}},
            }
            yield tail, verb, operation | ({"requestBody": {"required": True, **_json(body)}} if body else {})

    def _standard(self) -> dict[tuple[str, str], _Signature]:
        (singular, plural), view = wrappers(self._service), self._view()
        one, new = _object({singular: view}), self._request("create")
        many = {"type": "object", "properties": {plural: _array(view)}, "required": [plural]}
        bulk = _object({plural: _array(new) | {"minItems": 1, "maxItems": MAX_BULK}})
        tags = _object({"tags": self._schemas.of(Tags)})
        one_or_bulk = {"oneOf": [_object({singular: new}), bulk]}
        return {
            ("GET", ""): ("list", "200", None, many),
            ("POST", ""): ("create", "201", one_or_bulk, {"oneOf": [one, many]}),
            ("GET", "/{id}"): ("show", "200", None, one),
            ("PUT", "/{id}"): ("update", "200", _object({singular: self._request("update")}), one),
            ("DELETE", "/{id}"): ("delete", "204", None, None),
            ("GET", "/{id}/tags"): ("list_tags", "200", None, tags),
            ("PUT", "/{id}/tags"): ("replace_tags", "200", tags, tags),
            ("POST", "/{id}/tags"): ("add_tags", "201", tags, tags),
            ("DELETE", "/{id}/tags"): ("clear_tags", "204", None, None),
            ("GET", "/{id}/tags/{tag:path}"): ("check_tag", "204", None, None),
            ("PUT", "/{id}/tags/{tag:path}"): ("add_tag", "201", None, None),
            ("DELETE", "/{id}/tags/{tag:path}"): ("remove_tag", "204", None, None),
        }

    def _actions(self) -> Iterator[tuple[tuple[str, str], _Signature]]:
        for action in self._service.actions():
            body = self._body(action) if action.takes else None
            given = {name: self._schemas.of(each) for name, each in (action.gives or {}).items()}
            reply = {"type": "object", "properties": given} if action.replies else None
            yield (action.verb, f"/{{id}}/{action.path}"), (action.name, "2XX", body, reply)

    def _body(self, action: ResourceAction) -> Schema | None:
        """What the action takes, less what its path gives."""
        schema, in_path = self._schemas.of(action.takes), parameters(action.path)
        rest = {name: each for name, each in schema["properties"].items() if name not in in_path}
        required = [name for name in schema.get("required", ()) if name in rest]
        return schema | {"properties": rest, "required": required} if rest else None

    def _view(self) -> Schema:
        """Nothing is required, because `fields` chooses among them."""
        shown = {
            field.api_name: self._schemas.of(with_models(field.annotation))
            | ({} if field.read is USER else {"description": "Only admins see it."})
            for field in self._fields
            if field.read is not NOBODY
        }
        self._nest(shown, lambda field: field.annotation)
        return self._schemas.add(self._service.model.__name__, {"type": "object", "properties": shown})

    def _request(self, operation: str) -> Schema:
        fields = [
            field
            for field in self._fields
            if getattr(field, operation) is not NOBODY and field.name not in parents(self._service)
        ]
        accepted = {
            field.api_name: self._schemas.of(field.accepts or field.annotation)
            | ({} if getattr(field, operation) is USER else {"description": "Only admins set it."})
            for field in fields
        }
        self._nest(accepted, lambda field: field.accepts or field.annotation)
        required = [field.api_name for field in fields if field.required and operation == "create"]
        name = self._service.model.__name__ + operation.capitalize()
        return self._schemas.add(name, _object(accepted) | {"required": required})

    def _nest(self, properties: dict[str, Schema], type_of: Callable[[Attribute], Any]) -> None:
        """Move each OUTER.INNER into the schema of its outer field."""
        for name in [name for name in properties if "." in name]:
            outer, _, inner = name.partition(".")
            holder = plain_type(type_of(self._kind.by_api_name[outer])).__name__
            self._schemas.named[holder]["properties"][inner] = properties.pop(name)

    def _options(self, name: str, verb: str) -> Iterator[Schema]:
        query = {"fields": _array(_STRING)} if name in ("list", "show") else {}
        if name == "delete":
            query |= {flag: {"type": "boolean"} for flag in deletion_flags(self._service)}
        if name == "list":
            filters = [field for field in self._fields if filterable(field)]
            query |= {
                field.api_name: _array(self._schemas.of(field.plain_type) if field.scalar else _STRING)
                for field in filters
            }
            query |= dict.fromkeys(TAG_FILTERS if "tag" in self._service.operations else (), _STRING)
            query |= {
                "changed_since": {"type": "string", "format": "date-time"},
                "sort_key": _array({"enum": [field.api_name for field in filters if field.scalar]}),
                "sort_dir": _array({"enum": ["asc", "desc"]}),
                "limit": {"type": "integer", "minimum": 0},
                "marker": _STRING,
                "page_reverse": {"type": "boolean"},
            }
        yield from ({"name": each, "in": "query", "schema": schema} for each, schema in query.items())
        if verb != "GET" and name != "create":
            condition = _STRING | {"pattern": "^revision_number=[0-9]{1,18}$"}
            yield {"name": "If-Match", "in": "header", "schema": condition}


def _object(properties: Mapping[str, Schema]) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _array(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _json(schema: Schema) -> Schema:
    return {"content": {"application/json": {"schema": schema}}}
