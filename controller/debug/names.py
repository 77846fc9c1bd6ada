"""Resources by the names that people gave them, and only those that the reader may see."""

import re
from collections.abc import Iterable
from copy import copy
from functools import cache
from typing import Any, TypeVar, cast

from controller.model.declaration import KINDS
from controller.model.errors import Conflict, NotFound
from controller.model.floatingip import FloatingIp
from controller.model.network import Network
from controller.model.node import Node
from controller.model.port import TENANT_SERVICE_OWNERS, Port
from controller.model.rbac_policy import EVERY_PROJECT
from controller.model.resource import Resource
from controller.model.router import Router
from controller.model.router_port import role_of
from controller.model.subnet import Subnet
from controller.pipeline.indexes import GRANTEES
from controller.pipeline.program import Index, View
from controller.services.caller import Caller
from controller.services.policy import OPERATE
from controller.services.service import Registry

T = TypeVar("T", bound=Resource)

_OPERATOR = Caller.admin("")
_SHORT_ID = 8
_MOST_LISTED = 10
_SAFE_IN_A_SHELL = re.compile(r"\w[\w.:-]*", re.ASCII)


def _given_name(resource: Resource) -> str:
    return resource.floating_ip_address if isinstance(resource, FloatingIp) else getattr(resource, "name", "")


@cache
def _by_key(model: Any) -> Index[Any]:
    return Index(model, lambda resource: [resource.key])


@cache
def _by_name(model: Any) -> Index[Any]:
    return Index(model, lambda each: {_given_name(each).lower(), each.id[:_SHORT_ID]} - {""})


@cache
def by_project(model: Any) -> Index[Any]:
    return Index(model, lambda each: [each.project_id])


def every_kind() -> list[type[Resource]]:
    return [model for model in KINDS if issubclass(model, Resource)]


def kind_of(model: type[Resource]) -> str:
    return KINDS[model].spoken


def label(resource: Resource) -> str:
    return _given_name(resource) or resource.id[:_SHORT_ID]


def add_node_command(host: str) -> str:
    name = host if _SAFE_IN_A_SHELL.fullmatch(host) else "NAME"
    return f"baryon node add {name} --ovsdb ADDRESS --tunnel-ip IP"


class Names:
    def __init__(self, view: View, registry: Registry, reader: Caller = _OPERATOR) -> None:
        """To a tenant, it names no node and nothing that the API would not show it."""
        self.view, self._services, self._reader = view, registry.services, reader
        self.for_admin = reader.may(OPERATE)
        self.noted: list[Resource] | None = None

    def noting(self) -> "Names":
        """A copy that lists in `noted` each resource that it names."""
        names = copy(self)
        names.noted = []
        return names

    def sees(self, resource: Resource) -> bool:
        service = self._services.get(type(resource))
        if self.for_admin or service is None:
            return self.for_admin
        return self._reader.may(service.permission("get"), *self._open_to(resource))

    def _open_to(self, resource: Resource) -> set[str]:
        """Its project, and those that it is shared with."""
        projects = {resource.project_id, *self.view.find(GRANTEES, resource.id)}
        if isinstance(resource, Subnet):
            projects |= self._open_to(self.view.need(Network, resource.network_id))
        if EVERY_PROJECT in projects or getattr(resource, "shared", False):
            projects.add(self._reader.project_id)
        return projects

    def by_id(self, resource_id: str) -> Resource | None:
        return next((found for model in every_kind() if (found := self.view.get(model, resource_id))), None)

    def by_key(self, model: type[T], key: int) -> T | None:
        return next(iter(self.view.all(_by_key(cast(Any, model)), key)), None)

    def of(self, resource: Resource | None) -> str:
        """For example `port web`. A router's unnamed port goes by its router, and a service's by that."""
        if resource is None:
            return "a resource that is gone"
        if isinstance(resource, Port) and not resource.name and (role := role_of(resource.device_owner)):
            owner = self.by_id(resource.device_id)
            part = f"the {role.name.lower()} of " if isinstance(owner, Router) else ""
            return part + self.of(owner)
        if isinstance(resource, Port) and resource.device_owner in TENANT_SERVICE_OWNERS:
            resource = self.by_id(resource.device_id) or resource
        if self.sees(resource):
            if self.noted is not None:
                self.noted.append(resource)
            return f"{kind_of(type(resource))} {label(resource)}"
        return "a node" if isinstance(resource, Node) else f"another project's {kind_of(type(resource))}"

    def word(self, resource: Resource) -> str:
        """What stands for it in a command: its name if that is safe and means nothing else."""
        name = _given_name(resource)
        if not self.sees(resource):
            return kind_of(type(resource)).upper().replace(" ", "_")
        plain = _SAFE_IN_A_SHELL.fullmatch(name) and len(self._called(type(resource), name)) == 1
        return name if plain else resource.id

    def find(self, text: str, *models: type[T]) -> T:
        """By id, by the short id that listings show, or by name. Letter case only breaks a tie."""
        text = text.strip()
        found = [each for model in models for each in self._called(model, text)]
        found = [each for each in found if _given_name(each) == text] or found
        if not found:
            kind = kind_of(models[0]) if len(models) == 1 else "resource"
            raise NotFound("NotFound", f"No {kind} has the name or id {text!r}.")
        return self.only(text, found)

    def find_port(self, text: str) -> Port:
        """If no port is called so, a resource may be whose class names its port's field in `traced_as`."""
        models: list[Any] = [model for model in every_kind() if hasattr(model, "traced_as")]
        if self._called(Port, text.strip()) or not any(self._called(each, text.strip()) for each in models):
            return self.find(text, Port)
        owner = self.find(text, *models)
        return self.view.need(Port, getattr(owner, owner.traced_as))

    def only(self, text: str, found: list[T]) -> T:
        if len(found) == 1:
            return found[0]
        listed = [f"{self.of(each)} ({each.id}, project {each.project_id})" for each in found[:_MOST_LISTED]]
        more = f", and {len(found) - _MOST_LISTED} more" if len(found) > _MOST_LISTED else ""
        raise Conflict("Ambiguous", f"{text!r} matches {' and '.join(listed)}{more}. Give the id of one.")

    def visible(self, resources: Iterable[T]) -> list[T]:
        return [each for each in resources if self.sees(each)]

    def _called(self, model: type[T], text: str) -> list[T]:
        by_id = self.view.get(model, text.lower())
        return self.visible([by_id] if by_id else self.view.all(_by_name(cast(Any, model)), text.lower()))
