"""What the declarations show to clients. The protos and the OpenAPI document are both written from this."""

import re
from types import GenericAlias
from typing import Any

from controller.model.declaration import KINDS, NOBODY, Attribute, Holds, allows_none, item_type
from controller.services.service import Service

AnyService = type[Service[Any]]


def deletion_flags(service: AnyService) -> dict[str, str]:
    """Those that it honours, each with what it does."""
    flags = {}
    if service.clear is not Service.clear:
        flags["cascade"] = "Delete its parts too."
    if service.check_unused is not Service.check_unused:
        flags["force"] = "Delete it although it is in use."
    return flags


def wrappers(service: AnyService) -> tuple[str, str]:
    kind = KINDS[service.model]
    return service.wrappers or (kind.singular, kind.plural)


def has_revisions(service: AnyService) -> bool:
    return KINDS[service.model].attributes["revision_number"].read is not NOBODY


def parameters(path: str) -> list[str]:
    return re.findall(r"\{(\w+)\}", path)


def parents(service: AnyService) -> list[str]:
    """The fields by which a nested collection names what it is under."""
    return parameters(service.paths[0])


def public_fields(model: type[Any]) -> list[Attribute]:
    return [field for field in KINDS[model].attributes.values() if field.public]


def with_models(annotation: Any) -> Any:
    """The annotation, with the model that it `Holds` in place of its dicts."""
    for mark in getattr(annotation, "__metadata__", ()):
        if isinstance(mark, Holds):
            model: Any = next(kind.model for kind in KINDS.values() if kind.singular == mark.singular)
            if item_type(annotation):
                return GenericAlias(tuple, (model, ...))
            return model | None if allows_none(annotation) else model
    return annotation
