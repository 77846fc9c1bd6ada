"""What the declarations show to clients. The protos and the OpenAPI document are both written from this."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import GenericAlias
from typing import Any

from controller.model.declaration import KINDS, NOBODY, Attribute, Holds, allows_none, item_type
from controller.services.service import Service

AnyService = type[Service[Any]]


@dataclass(frozen=True)
class Action:
    method: Callable[..., object]
    verb: str
    # Below the resource.
    path: str
    # The body's dataclass, and the type of each key of the reply. With None, there is no body, or
    # the reply has no fixed form.
    takes: type | None
    gives: Mapping[str, Any] | None

    @property
    def name(self) -> str:
        return self.method.__name__

    @property
    def replies(self) -> bool:
        return self.method.__annotations__["return"] is not None


def actions(service: AnyService) -> list[Action]:
    return [
        Action(method, **{mark: vars(method)[mark] for mark in ("verb", "path", "takes", "gives")})
        for method in service.methods_marked("verb")
    ]


def cascades(service: AnyService) -> bool:
    return service.clear is not Service.clear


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
    fields = KINDS[model].attributes.values()
    return [field for field in fields if {field.read, field.create, field.update} != {NOBODY}]


def with_models(annotation: Any) -> Any:
    """The annotation, with the model that it `Holds` in place of its dicts."""
    for mark in getattr(annotation, "__metadata__", ()):
        if isinstance(mark, Holds):
            model: Any = next(kind.model for kind in KINDS.values() if kind.singular == mark.singular)
            if item_type(annotation):
                return GenericAlias(tuple, (model, ...))
            return model | None if allows_none(annotation) else model
    return annotation
