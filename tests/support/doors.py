"""REST and gRPC behind one method, so that a test can make the same request through either.

`call` takes a gRPC method's name, and Neutron's names and JSON values. `where` has the id, and any parents.
"""

from dataclasses import dataclass

import grpc
from google.protobuf.json_format import ParseDict
from google.protobuf.message_factory import GetMessageClass

from controller.api.grpc.messages import fields_of, plain
from controller.api.grpc.names import PLUGIN_FIELDS, field_name, type_name
from controller.api.grpc.northbound import described_services
from controller.api.surface import wrappers
from controller.model.declaration import KINDS
from tests.support.features import REGISTRY

SERVICES = {service.name: service for service in described_services(REGISTRY)}
_ROUTES = {
    "List": ("GET", ""),
    "Create": ("POST", ""),
    "BatchCreate": ("POST", ""),
    "Get": ("GET", "/{id}"),
    "Update": ("PUT", "/{id}"),
    "Delete": ("DELETE", "/{id}"),
    "SetTags": ("PUT", "/{id}/tags"),
    "AddTags": ("POST", "/{id}/tags"),
    "RemoveTags": ("DELETE", "/{id}/tags"),
}
_HTTP_STATUSES = {
    grpc.StatusCode.INVALID_ARGUMENT: 400,
    grpc.StatusCode.UNAUTHENTICATED: 401,
    grpc.StatusCode.PERMISSION_DENIED: 403,
    grpc.StatusCode.NOT_FOUND: 404,
    grpc.StatusCode.FAILED_PRECONDITION: 409,
    grpc.StatusCode.ALREADY_EXISTS: 409,
}
OK = 200


@dataclass
class Outcome:
    status: int
    # The resource, the list of them, an action's reply, or an error's message.
    value: object

    def ok(self):
        assert self.status == OK, self
        return self.value


def routes_of(model):
    """The verb and the end of the path of each of a model's methods."""
    own = {
        type_name(each.name): (each.verb, f"/{{id}}/{each.path}")
        for each in REGISTRY.services[model].actions()
    }
    return {
        method.name: (_ROUTES | own)[method.name] for method in SERVICES[f"{model.__name__}Service"].methods
    }


def _wrapper(method, singular, plural):
    if method in ("List", "BatchCreate"):
        return plural
    return singular if method in ("Get", "Create", "Update") else None


class Rest:
    def __init__(self, http, token=""):
        self._http, self._headers = http, {"X-Auth-Token": token}

    def call(self, model, method, where=(), body=None):
        (verb, tail), key = routes_of(model)[method], _wrapper(method, *wrappers(REGISTRY.services[model]))
        in_path = (body if isinstance(body, dict) else {}) | dict(where)
        path = (REGISTRY.services[model].paths[0] + tail).format(**in_path)
        sent = None if verb == "GET" else {key: body} if key else body
        reply = self._http.request(verb, path, json=sent, headers=self._headers)
        if reply.is_error:
            return Outcome(reply.status_code, reply.json()["NeutronError"]["message"])
        return Outcome(OK, reply.json()[key] if key else reply.content and reply.json())


class Grpc:
    def __init__(self, channel, token=""):
        self._channel, self._metadata = channel, [("x-auth-token", token)]

    def rpc(self, name, /, **fields):
        """Such as rpc("NetworkService.Get", id=...). It raises grpc.RpcError."""
        service, _, method = name.partition(".")
        method = SERVICES[service].methods_by_name[method]
        request, reply = GetMessageClass(method.input_type), GetMessageClass(method.output_type)
        kind = self._channel.unary_stream if method.server_streaming else self._channel.unary_unary
        stub = kind(
            f"/{SERVICES[service].full_name}/{method.name}", request.SerializeToString, reply.FromString
        )
        masks = {name: fields.pop(name) for name in list(fields) if name.endswith("_mask")}
        message = ParseDict(fields, request(**{name: {"paths": paths} for name, paths in masks.items()}))
        return stub(message, metadata=self._metadata, timeout=60)

    def call(self, model, method, where=(), body=None):
        key, fields = _wrapper(method, KINDS[model].singular, KINDS[model].plural), dict(where)
        if method in ("List", "Create", "BatchCreate"):
            fields.pop("id", None)
        if method == "BatchCreate":
            fields[key] = [_proto_names(model, each) for each in body]
        elif body is not None:
            fields |= (
                body
                if method.endswith("Tags")
                else {key: _proto_names(model, body)}
                if key
                else {"body": body}
            )
        try:
            reply = plain(self.rpc(f"{model.__name__}Service.{method}", **fields))
        except grpc.RpcError as error:
            return Outcome(_HTTP_STATUSES.get(error.code(), 500), error.details())
        if key == KINDS[model].plural:
            return Outcome(OK, [_api_names(model, each) for each in reply.get(key, [])])
        return Outcome(OK, _api_names(model, reply) if key else reply)


def _proto_names(model, body):
    added = {
        each.api_name: body[each.api_name]
        for each in fields_of(model).values()
        if each.added_by and each.api_name in body
    }
    own = {field_name(name): value for name, value in body.items() if name not in added}
    return own | ({PLUGIN_FIELDS: added} if added else {})


def _api_names(model, view):
    added = view.pop(PLUGIN_FIELDS, {})
    return {fields_of(model)[name].api_name: value for name, value in view.items()} | added
