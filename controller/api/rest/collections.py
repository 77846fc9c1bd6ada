"""The routes of a collection, the same for every service."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

from fastapi import FastAPI, Request, Response

from controller.api.admission import Admission
from controller.api.rest.call import Call, read_body
from controller.api.rest.replies import json_reply
from controller.api.rest.routes import routes_at
from controller.api.surface import wrappers
from controller.model.errors import Malformed, NotFound
from controller.model.values import Tags
from controller.services.requests import Requests
from controller.services.service import Registry, ResourceAction, Service
from controller.services.validation import parse
from controller.services.views import ApiView
from controller.settings import Settings
from controller.store.transaction import Transaction

_Handler = Callable[[Requests, Call], Response]


def _list(requests: Requests, call: Call) -> Response:
    plural, query = call.plural, requests.paged(routes_at(call.request).review_query(call.query()))
    views = requests.search(query)
    links = call.page_links(query, views)
    if hidden := requests.service.unlisted:
        views = [_without(hidden, view) for view in views]
    return json_reply({plural: call.chosen_fields(views)} | ({f"{plural}_links": links} if links else {}))


def _create(requests: Requests, call: Call) -> Response:
    key, body = call.unwrap(call.singular, call.plural)
    routes_at(call.request).review_body(call, body)
    if key == call.singular:
        return json_reply({key: requests.create([body])[0]}, 201)
    if not isinstance(body, list):
        raise Malformed(f"'{key}' must be a list.")
    # Each may have the wrapper that it would have alone.
    bodies = [
        each[call.singular] if isinstance(each, dict) and each.keys() == {call.singular} else each
        for each in body
    ]
    return json_reply({key: requests.create(bodies)}, 201)


def _show(requests: Requests, call: Call) -> Response:
    return _one(requests, call, call.chosen_fields([requests.show(call.id, call.fields)])[0])


def _update(requests: Requests, call: Call) -> Response:
    _, body = call.unwrap(call.singular)
    if body == {}:
        body = dict(requests.service.blank_update)
    return _one(requests, call, requests.update(call.id, body))


def _one(requests: Requests, call: Call, view: ApiView) -> Response:
    return json_reply({call.singular: _without(requests.service.listed_only, view)})


def _without(hidden: frozenset[str], view: ApiView) -> ApiView:
    return {name: view[name] for name in view if name not in hidden}


def _delete(requests: Requests, call: Call) -> Response:
    requests.delete(call.id, cascade=call.flag("cascade"), force=call.flag("force"))
    return Response(status_code=204)


def _act(action: ResourceAction, requests: Requests, call: Call) -> Response:
    body: Any = call.json() if call.body else None
    if named := _parameters(call.request, action.path):
        body = (body if isinstance(body, dict) else {}) | named
    routes_at(call.request).review_body(call, body)
    if (reply := requests.act(call.id, action, body)) is None:
        return Response(status_code=action.status)
    return json_reply(reply, 200 if action.status == 204 else action.status)


def _parameters(request: Request, *paths: str) -> dict[str, str]:
    """Those of the request's path parameters that the paths name."""
    return {name: value for name, value in request.path_params.items() if f"{{{name}}}" in "".join(paths)}


def _list_tags(requests: Requests, call: Call) -> Response:
    return json_reply({"tags": requests.show(call.id)["tags"]})


def _replace_tags(requests: Requests, call: Call) -> Response:
    _, tags = call.unwrap("tags")
    return json_reply({"tags": requests.retag(call.id, lambda _: tags)})


def _add_tags(requests: Requests, call: Call) -> Response:
    added = parse(Tags, call.unwrap("tags")[1], "tags")
    return json_reply({"tags": requests.retag(call.id, lambda tags: list({*tags, *added}))}, 201)


def _clear_tags(requests: Requests, call: Call) -> Response:
    requests.retag(call.id, lambda _: ())
    return Response(status_code=204)


def _add_tag(requests: Requests, call: Call) -> Response:
    requests.retag(call.id, lambda tags: list({*tags, call.request.path_params["tag"]}))
    return Response(status_code=201)


def _check_tag(requests: Requests, call: Call) -> Response:
    _without_tag(call, requests.show(call.id)["tags"])
    return Response(status_code=204)


def _remove_tag(requests: Requests, call: Call) -> Response:
    requests.retag(call.id, partial(_without_tag, call))
    return Response(status_code=204)


def _without_tag(call: Call, tags: tuple[str, ...]) -> list[str]:
    unwanted = call.request.path_params["tag"]
    if unwanted not in tags:
        raise NotFound("TagNotFound", f"Tag {unwanted!r} could not be found.")
    return [tag for tag in tags if tag != unwanted]


_ROUTES: tuple[tuple[str, str, str, _Handler], ...] = (
    ("list", "GET", "", _list),
    ("create", "POST", "", _create),
    ("show", "GET", "/{id}", _show),
    ("update", "PUT", "/{id}", _update),
    ("delete", "DELETE", "/{id}", _delete),
    ("tag", "GET", "/{id}/tags", _list_tags),
    ("tag", "PUT", "/{id}/tags", _replace_tags),
    ("tag", "POST", "/{id}/tags", _add_tags),
    ("tag", "DELETE", "/{id}/tags", _clear_tags),
    ("tag", "GET", "/{id}/tags/{tag:path}", _check_tag),
    ("tag", "PUT", "/{id}/tags/{tag:path}", _add_tag),
    ("tag", "DELETE", "/{id}/tags/{tag:path}", _remove_tag),
)


def routes(service: type[Service[Any]]) -> Iterator[tuple[str, str, _Handler]]:
    for operation, verb, tail, handler in _ROUTES:
        if operation in service.operations:
            yield verb, tail, handler
    for action in service.actions():
        yield action.verb, f"/{{id}}/{action.path}", partial(_act, action)


@dataclass(frozen=True, slots=True)
class Collection:
    """What answers at one path."""

    service: type[Service[Any]]
    handlers: dict[str, _Handler]
    keys: tuple[str, ...]

    def run(self, call: Call, rehearsal: Transaction | None = None) -> Response:
        request, state = call.request, call.request.app.state
        requests = Requests(
            call.settings,
            state.store,
            state.registry,
            self.service.model,
            request.state.caller,
            _parameters(request, *self.service.paths),
            call.if_match(),
            rehearsal=rehearsal,
        )
        return self.handlers["GET" if request.method == "HEAD" else request.method](requests, call)


def serve_collections(app: FastAPI, settings: Settings, registry: Registry) -> None:
    admission: Admission = app.state.admission
    app.state.collections = []

    async def endpoint(collection: Collection, request: Request) -> Response:
        call = Call(settings, request, await read_body(request), *collection.keys)
        writes = request.method not in ("GET", "HEAD")
        return await admission.run(request.state.caller, partial(collection.run, call), writes)

    def serve(path: str, collection: Collection) -> None:
        app.add_route(path, partial(endpoint, collection), [*collection.handlers])
        app.state.collections.append((app.routes[-1], collection))

    async def refuse(why: str, request: Request) -> Response:
        raise NotFound("NotOffered", why)

    for service in registry.services.values():
        for path, why in service.unserved:
            app.add_route(path, partial(refuse, why), ["GET", "POST", "PUT", "DELETE"])
        by_tail: dict[str, dict[str, _Handler]] = {}
        for verb, tail, handler in routes(service):
            by_tail.setdefault(tail, {})[verb] = handler
        for path, (tail, handlers) in product(service.paths, by_tail.items()):
            serve(path + tail, Collection(service, handlers, wrappers(service)))
        for path, key in service.shortcuts.items():
            serve(path + "/{id}", Collection(service, by_tail["/{id}"], (key,)))
