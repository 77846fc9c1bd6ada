"""What a transport calls. Each method takes a client's raw values and is one transaction."""

import dataclasses
import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from controller.model.declaration import KINDS
from controller.model.errors import Conflict, Forbidden, Malformed, StaleRevision
from controller.model.record import Record, RecordKey
from controller.model.resource import Resource
from controller.model.values import Tags
from controller.services.caller import Caller
from controller.services.listing import Query, list_resources
from controller.services.quota import check_growth, require_room
from controller.services.registry import REGISTRY
from controller.services.service import Action, Context, Registry, Service
from controller.services.validation import (
    MAX_BULK,
    accept_create,
    accept_update,
    check_may_update,
    check_size,
    check_storable,
    parse,
)
from controller.services.views import View, render
from controller.settings import Settings
from controller.store.errors import ConstraintViolated
from controller.store.store import Store, giving_way

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")


def _giving_way(method: Callable[Concatenate["Requests", P], T]) -> Callable[Concatenate["Requests", P], T]:
    @wraps(method)
    def repeated(self: "Requests", /, *args: P.args, **options: P.kwargs) -> T:
        return giving_way(lambda may: method(dataclasses.replace(self, gives_way=may), *args, **options))

    return repeated


@dataclass(frozen=True)
class Requests:
    """One caller's requests to one collection. All methods block."""

    settings: Settings
    store: Store
    model: type[Resource]
    caller: Caller
    # For a nested collection, the field that references the parent, and the parent's id.
    parents: Mapping[str, str] = field(default_factory=dict)
    # The revision numbers that a resource may have for a change to go ahead. None allows any.
    if_match: frozenset[int] | None = None
    registry: Registry = REGISTRY
    gives_way: bool = False

    def __post_init__(self) -> None:
        if self.caller.is_service and self.registry.services[self.model].service_role == "manages":
            object.__setattr__(self, "caller", self.caller.elevated())

    @_giving_way
    def create(self, bodies: Sequence[object]) -> list[View]:
        """Create all, or none."""
        kind = KINDS[self.model]
        if not self.caller.may_write or (
            self.registry.services[self.model].admin_only and not self.caller.is_admin
        ):
            raise Forbidden(f"Your roles do not allow creating {kind.plural}.")
        if not 0 < len(bodies) <= MAX_BULK:
            raise Malformed(f"A request creates from 1 to {MAX_BULK} {kind.plural}, not {len(bodies)}.")
        self._check_size(*bodies)
        requests = [accept_create(kind, body, self.caller, implied=self.parents) for body in bodies]
        with self._transaction(writes=True) as service:
            parents = self._parent_ids(service, writes=True)
            requests = [values | parents for values in requests]
            require_room(service.context, +service.demand(requests))
            created = service.add_all(requests)
            check_growth(service)
            return _render_latest(service, created)

    def show(self, id_: str, fields: Collection[str] = ()) -> View:
        with self._transaction(writes=self.registry.services[self.model].show_writes) as service:
            return render(service, [service.for_show(self._target(service, id_, writes=False), fields)])[0]

    def paged(self, query: Query) -> Query:
        """The query with the limit that `search` applies, which tells whether a page is full."""
        most = self.settings.max_page_size
        return dataclasses.replace(query, limit=min(query.limit or most, most)) if most else query

    def search(self, query: Query) -> list[View]:
        query = self.paged(query)
        with self._transaction(writes=False) as service:
            views = self._list(service, query)
            if not service.owed(query.filters):
                return views
        with self._transaction(writes=True) as service:
            service.context.elevated().service(self.model).add_all(service.owed(query.filters))
            return self._list(service, query)

    @_giving_way
    def update(self, id_: str, body: object) -> View:
        # As in Neutron, a bad body is named before a missing resource, and that before a field's permission.
        kind = KINDS[self.model]
        self._check_size(body)
        values = accept_update(kind, body)
        with self._transaction(writes=True) as service:
            old = self._target(service, id_, writes=True)
            check_may_update(kind, values, self.caller)
            new = service.update(old, values)
            check_growth(service)
            return _render_latest(service, [new])[0]

    @_giving_way
    def delete(self, id_: str, *, cascade: bool = False, force: bool = False) -> None:
        with self._transaction(writes=True) as service:
            target = self._target(service, id_, writes=True)
            if not force:
                service.check_unused(target)
            if cascade:
                service.clear(target)
            service.remove(target)

    def retag(self, id_: str, edit: Callable[[tuple[str, ...]], object]) -> tuple[str, ...]:
        """Replace a resource's tags by `edit(tags)`."""
        with self._transaction(writes=True) as service:
            old = self._target(service, id_, writes=True)
            self._check_size(edited := edit(old.tags))
            tags: tuple[str, ...] = parse(Tags, edited, "tags")
            service.save(old, dataclasses.replace(old, tags=tags))
            return tags

    @_giving_way
    def act(self, id_: str, action: Action, body: object) -> object:
        self._check_size(body)
        check_storable(body, "the body")
        writes = action.verb != "GET"
        with self._transaction(writes=writes) as service:
            target = self._target(service, id_, writes=writes)
            reply = action.method(
                service, target, parse(action.takes, body, "the body") if action.takes else body
            )
            check_growth(service)
            return reply

    def _check_size(self, *bodies: object) -> None:
        if not self.caller.is_admin:
            check_size(bodies)

    @contextmanager
    def _transaction(self, *, writes: bool) -> Iterator[Service[Any]]:
        try:
            store, project_id = self.store, self.caller.project_id
            with store.writing_for(project_id, self.gives_way) if writes else store.reading() as tx:
                yield Context(self.caller, tx, self.settings, self.registry).service(self.model)
        except ConstraintViolated as error:
            message = f"The change would duplicate a value, or remove what is in use: {error}."
            raise Conflict("Conflict", message) from error
        if writes:
            _log_changes(tx.changes)

    def _list(self, service: Service[Any], query: Query) -> list[View]:
        parents = self._parent_ids(service, writes=False)
        within = [service.table.c[name] == id_ for name, id_ in parents.items()]
        return render(service, list_resources(service, query, *within))

    def _parent_ids(self, service: Service[Any], *, writes: bool) -> dict[str, str]:
        found = {}
        for name, id_ in self.parents.items():
            check_storable(id_, name)
            collection = service.kind.attributes[name].references
            model = next(each for each in self.registry.services if KINDS[each].plural == collection)
            parent = service.context.service(model)
            found[name] = (parent.get_to_change(id_) if writes else parent.get(id_)).id
        return found

    def _target(self, service: Service[Any], id_: str, *, writes: bool) -> Resource:
        check_storable(id_, "id")
        parents = self._parent_ids(service, writes=writes)
        resource: Resource = service.get_to_change(id_) if writes else service.get(id_)
        if any(getattr(resource, name) != parent for name, parent in parents.items()):
            raise service.not_found(id_)
        if writes and self.if_match is not None and resource.revision_number not in self.if_match:
            raise StaleRevision(
                "RevisionNumberConstraintFailed",
                f"The {service.kind.singular} has changed: its revision_number is now "
                f"{resource.revision_number}. Read it again.",
            )
        return resource


def _render_latest(service: Service[Any], resources: Sequence[Resource]) -> list[View]:
    # Another service's handler may have changed them since.
    return render(service, [service.tx.changes.get((service.model, each.id), each) for each in resources])


def _log_changes(changes: Mapping[RecordKey, Record | None]) -> None:
    done = {
        id_: f"{'wrote' if record else 'deleted'} {KINDS[model].singular} {id_}"
        for (model, id_), record in changes.items()
        if issubclass(model, Resource)
    }
    if done:
        log.info("%s", ", ".join(done.values()), extra={"resources": list(done)})
