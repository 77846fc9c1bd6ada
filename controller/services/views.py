"""Resources as a caller sees them."""

from collections.abc import Sequence
from typing import Any

from controller.services.service import R, Service

# By API name. Values are scalars, tuples, dicts or the model's small dataclasses.
View = dict[str, Any]


def render(service: Service[R], resources: Sequence[R]) -> list[View]:
    fields = [field for field in service.kind.attributes.values() if service.caller.is_among(field.read)]
    stored = [(field.api_name, field.name) for field in fields if field.stored]
    if ("project_id", "project_id") in stored:
        stored.append(("tenant_id", "project_id"))
    unstored = [(field.api_name, field.name) for field in fields if not field.stored]
    return [
        {api_name: getattr(resource, name) for api_name, name in stored}
        | {api_name: derived[name] for api_name, name in unstored}
        for resource, derived in zip(resources, service.derive(resources), strict=True)
    ]
