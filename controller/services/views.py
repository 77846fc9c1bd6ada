"""Resources as a caller sees them."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from controller.model.declaration import ADMIN, USER
from controller.services.service import R, Service

# By API name. Values are scalars, tuples, dicts or the model's small dataclasses.
ApiView = dict[str, Any]


def render(service: Service[R], resources: Sequence[R]) -> list[ApiView]:
    getting = service.permission("get")
    fields = [
        field
        for field in service.kind.attributes.values()
        if field.read is USER or (field.read is ADMIN and service.caller.may(getting.for_field(field)))
    ]
    stored = [(field.api_name, field.name) for field in fields if field.stored]
    if ("project_id", "project_id") in stored:
        stored.append(("tenant_id", "project_id"))
    api_names = {field.name: field.api_name for field in fields}
    views = [
        {api_name: getattr(resource, name) for api_name, name in stored}
        | {api_names[name]: value for name, value in derived.items() if name in api_names}
        for resource, derived in zip(service.as_seen(resources), service.derive(resources), strict=True)
    ]
    for addon in service.addons:
        for view, added in zip(views, addon.read(resources), strict=True):
            for name in (name for name in added if name in api_names):
                _place(view, api_names[name], added[name])
    return views


def _place(view: ApiView, api_name: str, value: object) -> None:
    outer, _, inner = api_name.partition(".")
    if not inner:
        view[outer] = value
    elif (holder := view.get(outer)) is not None:
        view[outer] = (holder if isinstance(holder, dict) else asdict(holder)) | {inner: value}
