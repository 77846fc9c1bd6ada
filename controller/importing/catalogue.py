"""Which collections an import reads, and the order in which it recreates them."""

import re
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any

from controller.importing.step import ImportStep
from controller.importing.unserved import unserved
from controller.model.declaration import KINDS
from controller.plugin import Plugins
from controller.services.service import Service

_ROOT = "/v2.0/"


@dataclass(frozen=True)
class Collection:
    kind: str
    path: str
    # Around the list in a reply.
    key: str
    # Of the endpoint in the source's catalog.
    service_type: str
    # Whether to list it once before all else, so that the source makes the caller's default one.
    made_when_listed: bool
    # For a nested one, the parent's kind and the field that names it in the path.
    parent: str = ""
    parent_field: str = ""


def ordered_steps(plugins: Plugins) -> list[type[ImportStep]]:
    """Each comes after all that it needs. A kind that can be created and declares none gets a plain one."""
    declared = plugins.every(lambda plugin: plugin.import_steps)
    steps: dict[type[Any], type[ImportStep]] = {
        model: type("Plain", (ImportStep,), {"model": model})
        for model, service in plugins.registry.services.items()
        if "create" in service.operations and not KINDS[model].view and _path(service)
    } | {step.model: step for step in declared if not step.follows}
    order = TopologicalSorter({model: step.needs(plugins.registry) for model, step in steps.items()})
    for step in declared:
        for later in step.before:
            order.add(later, step.model)
    return [
        step
        for model in order.static_order()
        if model in steps
        for step in (steps[model], *(each for each in declared if each.follows is model))
    ]


def collections(plugins: Plugins) -> list[Collection]:
    """A parent comes before what is nested in it."""
    found, singulars = [], {kind.plural: kind.singular for kind in KINDS.values()}
    for step in (step for step in ordered_steps(plugins) if not step.follows):
        kind, service = KINDS[step.model], plugins.registry.services[step.model]
        field = "".join(re.findall(r"\{(\w+)\}", path := _path(service)))
        parent = singulars[kind.attributes[field].references or ""] if field else ""
        key = service.wrappers[1] if service.wrappers else kind.plural
        found.append(
            Collection(kind.singular, path, key, step.service_type, step.made_when_listed, parent, field)
        )
    return found + [
        Collection(each.kind, _ROOT + each.path, each.key, ImportStep.service_type, each.made_when_listed)
        for each in unserved(plugins.registry)
    ]


def _path(service: type[Service[Any]]) -> str:
    return next((path for path in service.paths if path.startswith(_ROOT)), "")
