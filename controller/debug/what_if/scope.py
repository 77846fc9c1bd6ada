"""The projects that a change concerns, and all the records that bear on their traffic."""

import re
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any

from controller.debug.names import by_project, every_kind
from controller.debug.what_if.worlds import Worlds
from controller.model.declaration import KINDS
from controller.model.network import Network
from controller.model.node import Node
from controller.model.port import Port
from controller.model.record import Record, RecordKey
from controller.model.resource import BOOKKEEPING, Resource
from controller.model.subnet import Subnet
from controller.pipeline.indexes import SUBNETS_BY_NETWORK
from controller.pipeline.program import Index

_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_WORDS = BOOKKEEPING | {"id", "key", "name", "project_id", "tags", "created_at"}
# An admin's answer takes in the other projects on the same networks, unless they have more ports than this.
_MOST_NEIGHBOURS = 2000
INSTANCES_ON = Index(Port, lambda port: [] if port.trusted else [port.network_id])


_is_composite = cache(is_dataclass)


@cache
def _by_whole(model: Any) -> Index[Any]:
    return Index(model, wholes_of)


def meaningful_fields(record: Any) -> list[str]:
    return _fields_of(record.__class__)


@cache
def _fields_of(model: Any) -> list[str]:
    return [each.name for each in fields(model) if each.name not in _WORDS]


def wholes_of(record: Record) -> list[str]:
    values = (getattr(record, name) for name in getattr(record, "part_of", ()))
    return [each for each in values if each and isinstance(each, str)]


def leaves(record: Any) -> list[tuple[str, Any, Any]]:
    """Each plain value in a record, after its field's name and the item of a list that it is part of."""
    found: list[tuple[str, Any, Any]] = []
    for name in _fields_of(record.__class__):
        if value := getattr(record, name):
            for item in value if isinstance(value, tuple) else (value,):
                if _is_composite(item.__class__):
                    found += [(name, item, leaf) for _, _, leaf in leaves(item)]
                elif item:
                    found.append((name, None, item))
    return found


def ids_in(record: Record) -> set[str]:
    return {leaf for _, _, leaf in leaves(record) if isinstance(leaf, str) and _ID.fullmatch(leaf)}


class Scope:
    def __init__(self, worlds: Worlds, projects: set[str]) -> None:
        self._worlds, self.projects = worlds, projects
        self.keys: dict[str, type[Resource]] = {}
        self._kinds: dict[str, type[Resource] | None] = {}
        used = {model for world in worlds for model, table in list(world.view.records.items()) if table}
        self._ordinary: list[Any] = [
            each for each in every_kind() if each in used and each is not Node and not KINDS[each].view
        ]
        self._parts = [each for each in self._ordinary if each is not Port and each.part_of]
        # What features derive or store for a port has its id.
        self._notes = [model for model in used if not issubclass(model, Resource)]
        self._noted: dict[str, list[RecordKey]] = {}

    def gather(self) -> Iterator[None]:
        """Its projects' resources, what those refer to, and the parts of both."""
        done: set[str] = set()
        while projects := self.projects - done - {""}:
            done |= projects
            for model in self._ordinary:
                for world in self._worlds:
                    for project in projects:
                        yield from self._take(world.view.find(by_project(model), project), model)
                yield
            if self._worlds.before.names.for_admin:
                self._add_neighbours()

    def of(self, model: type[Resource]) -> list[Any]:
        """The newest version of each, by id."""
        ids = sorted(id_ for id_, kind in self.keys.items() if kind is model)
        return [self._worlds.versions(model, each)[-1] for each in ids]

    def every_version(self, model: type[Resource]) -> list[Any]:
        return [
            it for id_, kind in self.keys.items() if kind is model for it in self._worlds.versions(model, id_)
        ]

    def records(self) -> Iterator[list[Record]]:
        return (self._worlds.versions(model, id_) for id_, model in self.keys.items())

    def parts_of(self, whole_id: str) -> list[Record]:
        return [
            it
            for world in self._worlds
            for model in self._parts
            for it in world.view.all(_by_whole(model), whole_id)
        ]

    def notes_on(self, port_id: str) -> list[RecordKey]:
        return self._noted[port_id]

    def kind_of(self, resource_id: str) -> type[Resource] | None:
        if resource_id not in self._kinds:
            found = (each for each in self._ordinary if self._worlds.versions(each, resource_id))
            self._kinds[resource_id] = next(found, None)
        return self._kinds[resource_id]

    def _take(self, ids: list[str], model: type[Resource]) -> Iterator[None]:
        self._kinds.update(dict.fromkeys(ids, model))
        pending = list(ids)
        while pending:
            if (id_ := pending.pop()) in self.keys or (kind := self.kind_of(id_)) is None:
                continue
            self.keys[id_], records = kind, self._worlds.versions(kind, id_)
            if kind is Port:
                self._noted[id_] = [(each, id_) for each in self._notes if self._worlds.versions(each, id_)]
                records += [each for key in self._noted[id_] for each in self._worlds.versions(*key)]
            else:
                pending += [each.id for each in self.parts_of(id_)]
            if kind is Network:
                pending += [
                    each for world in self._worlds for each in world.view.find(SUBNETS_BY_NETWORK, id_)
                ]
            pending += [each for record in records for each in ids_in(record)]
            yield

    def _add_neighbours(self) -> None:
        view = self._worlds.before.view
        inner = (each.id for each in self.of(Network) if not each.external)
        ports = [each for network_id in inner for each in view.find(INSTANCES_ON, network_id)]
        if len(others := [each for each in ports if each not in self.keys]) <= _MOST_NEIGHBOURS:
            self.projects |= {view.need(Port, each).project_id for each in others}


def projects_of(worlds: Worlds, changed: list[Record]) -> set[str]:
    """Theirs, and of what they refer to. A network or a subnet does not stand for its owner's traffic."""
    referred = {id_ for record in changed for id_ in (record.id, *ids_in(record))}
    found = (world.names.by_id(id_) for id_ in referred for world in worlds)
    wanted = (*changed, *(each for each in found if not isinstance(each, Network | Subnet)))
    return {each.project_id for each in wanted if isinstance(each, Resource)}
