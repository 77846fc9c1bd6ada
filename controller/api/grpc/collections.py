"""The methods of a collection, the same for every service. Each gives the values of its reply."""

from collections.abc import Callable
from functools import partial
from typing import Any

from controller.api.grpc.messages import action_body, fields_of, masked, resource_body
from controller.api.grpc.names import type_name
from controller.api.surface import AnyService
from controller.model.declaration import KINDS
from controller.model.errors import Malformed
from controller.model.topology import DRY_RUN
from controller.services.listing import Query
from controller.services.requests import Requests
from controller.services.service import ResourceAction
from controller.services.views import ApiView

Handler = Callable[[Requests, Any], object]


def handlers(service: AnyService) -> dict[str, Handler]:
    """By the method's name. The protos say which of them the service has."""
    return _STANDARD | {type_name(action.name): partial(_act, action) for action in service.actions()}


def _list(requests: Requests, request: Any) -> ApiView:
    filters: dict[str, list[str]] = {}
    for each in request.filters:
        if not each.values:
            raise Malformed(f"The filter {each.name!r} needs at least one value.")
        filters.setdefault(_api_name(requests, each.name), []).extend(each.values)
    order = [_sort_key(requests, term) for term in request.order_by.split(",") if term.strip()]
    query = Query(filters=filters, order=order, limit=request.page_size or None, marker=request.page_token)
    query = requests.paged(query)
    views = requests.search(query)
    return {
        KINDS[requests.model].plural: _chosen_fields(requests, request, views),
        "next_page_token": views[-1]["id"] if len(views) == query.limit else "",
    }


def _sort_key(requests: Requests, term: str) -> tuple[str, bool]:
    match term.lower().split():
        case [name] | [name, "asc"]:
            return _api_name(requests, name), True
        case [name, "desc"]:
            return _api_name(requests, name), False
    raise Malformed(f'order_by must look like "name desc, created_at", not {term!r}.')


def _api_name(requests: Requests, name: str) -> str:
    field = fields_of(requests.model).get(name)
    return field.api_name if field else name


def _chosen_fields(requests: Requests, request: Any, views: list[ApiView]) -> list[ApiView]:
    wanted = [field.api_name for field in masked(requests.model, request.read_mask.paths)]
    return [{name: view.get(name) for name in wanted} for view in views] if wanted else views


def _get(requests: Requests, request: Any) -> ApiView:
    view = requests.show(request.id, [DRY_RUN] if getattr(request, "dry_run", False) else ())
    return _chosen_fields(requests, request, [view])[0]


def _create_all(requests: Requests, request: Any, messages: Any) -> list[ApiView]:
    empty = masked(requests.model, request.empty_mask.paths)
    return requests.create([resource_body(requests.model, message, empty) for message in messages])


def _create(requests: Requests, request: Any) -> ApiView:
    return _create_all(requests, request, [getattr(request, KINDS[requests.model].singular)])[0]


def _batch_create(requests: Requests, request: Any) -> ApiView:
    plural = KINDS[requests.model].plural
    return {plural: _create_all(requests, request, getattr(request, plural))}


def _update(requests: Requests, request: Any) -> ApiView:
    fields = masked(requests.model, request.update_mask.paths)
    body = resource_body(requests.model, getattr(request, KINDS[requests.model].singular), fields)
    return requests.update(request.id, {each.api_name: body[each.api_name] for each in fields} or body)


def _delete(requests: Requests, request: Any) -> None:
    requests.delete(request.id, **{flag: getattr(request, flag, False) for flag in ("cascade", "force")})


def _retag(edit: Callable[[set[str], set[str]], set[str]], requests: Requests, request: Any) -> ApiView:
    return {"tags": requests.retag(request.id, lambda tags: list(edit(set(tags), set(request.tags))))}


def _act(action: ResourceAction, requests: Requests, request: Any) -> object:
    body = action_body(request.body) if action.takes and request.HasField("body") else None
    return requests.act(request.id, action, body)


_STANDARD: dict[str, Handler] = {
    "List": _list,
    "Get": _get,
    "Create": _create,
    "BatchCreate": _batch_create,
    "Update": _update,
    "Delete": _delete,
    "SetTags": partial(_retag, lambda _, named: named),
    "AddTags": partial(_retag, set.union),
    "RemoveTags": partial(_retag, set.difference),
}
