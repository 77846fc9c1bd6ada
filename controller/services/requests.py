"""What a transport calls. Each method takes a client's raw values and is one transaction."""

import dataclasses
import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from controller.model.declaration import ADMIN, KINDS
from controller.model.errors import BadRequest, Conflict, Malformed, StaleRevision
from controller.model.quota import DEFAULT_LIMITS, UNLIMITED
from controller.model.record import Record, RecordKey
from controller.model.resource import Resource
from controller.model.values import Tags
from controller.services.audit import note_asked
from controller.services.caller import Caller
from controller.services.listing import Query, list_resources
from controller.services.naming import with_names
from controller.services.policy import ACROSS_PROJECTS, MEMBERS, Permission
from controller.services.quota import check_growth, refuse_early
from controller.services.service import Context, Registry, ResourceAction, Service
from controller.services.validation import (
    MAX_BULK,
    Values,
    accept_create,
    accept_update,
    check_size,
    check_storable,
    parse,
)
from controller.services.views import ApiView, render
from controller.settings import Settings
from controller.store.errors import ConstraintViolated, OutOfScope
from controller.store.scope import NETWORK_FIELDS
from controller.store.store import Store, giving_way
from controller.store.transaction import Transaction

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

# A larger request runs alone. Beside others it takes a lock for each MAC, and uses up keys even if refused.
_MOST_CREATED_IN_SCOPE = 20


class _Unchecked(Exception):
    """Undoes a change that another service must agree to, so that it is asked with no lock held."""

    def __init__(self, check: Callable[[], None]) -> None:
        self.check = check


def _repeatable(method: Callable[Concatenate["Requests", P], T]) -> Callable[Concatenate["Requests", P], T]:
    @wraps(method)
    def repeated(self: "Requests", /, *args: P.args, **options: P.kwargs) -> T:
        def attempt(alone: bool, gives_way: bool) -> T:
            requests = dataclasses.replace(self, alone=alone, gives_way=gives_way)
            try:
                return method(requests, *args, **options)
            except _Unchecked as unchecked:
                unchecked.check()
            return method(dataclasses.replace(requests, checked_remotely=True), *args, **options)

        if self.rehearsal:
            return method(self, *args, **options)
        try:
            return giving_way(partial(attempt, not self.store.has_scopes))
        except OutOfScope as cause:
            log.debug("The request starts again, alone: %s", cause)
        return giving_way(partial(attempt, True))

    return repeated


@dataclass(frozen=True)
class Requests:
    """One caller's requests to one collection. All methods block."""

    settings: Settings
    store: Store
    registry: Registry
    model: type[Resource]
    caller: Caller
    # For a nested collection, the field that references the parent, and the parent's id.
    parents: Mapping[str, str] = field(default_factory=dict)
    # The revision numbers that a resource may have for a change to go ahead. None allows any.
    if_match: frozenset[int] | None = None
    alone: bool = True
    gives_way: bool = False
    checked_remotely: bool = False
    # A transaction that its owner will undo. In it, no other service is asked.
    rehearsal: Transaction | None = None

    def __post_init__(self) -> None:
        if self.rehearsal and self.settings.follow_neutron:  # the quotas that count are Neutron's
            unlimited = {"default_quotas": dict.fromkeys(DEFAULT_LIMITS, UNLIMITED)}
            object.__setattr__(self, "settings", self.settings.model_copy(update=unlimited))
        if self.service.elevates and self.caller.may(self.service.elevates):
            object.__setattr__(self, "caller", Caller.admin(self.caller.project_id))

    @property
    def service(self) -> type[Service[Any]]:
        return self.registry.services[self.model]

    @_repeatable
    def create(self, bodies: Sequence[object]) -> list[ApiView]:
        """Create all, or none."""
        note_asked("create", self.model, bodies=bodies)
        kind, creating = KINDS[self.model], self.service.permission("create")
        # As in Neutron, a member hears of a bad body before a missing permission.
        if self.service.admin_only or not self.caller.may(
            Permission(creating.rule, MEMBERS), self.caller.project_id
        ):
            self.caller.authorize(creating, self.caller.project_id)
        if not 0 < len(bodies) <= MAX_BULK:
            raise Malformed(f"A request creates from 1 to {MAX_BULK} {kind.plural}, not {len(bodies)}.")
        self._check_size(*bodies)
        requests = [accept_create(kind, body, self.caller, creating, implied=self.parents) for body in bodies]
        self.caller.authorize(creating, self.caller.project_id)
        with self._transaction(writes=True, networks=self._scope_of_new(requests)) as service:
            parents = self._parent_ids(service, creating)
            requests = [values | parents for values in requests]
            refuse_early(service.context, +service.demand(requests))
            views = _render_latest(service, service.add_all(requests))
            check_growth(service)
            return views

    def show(self, id_: str, fields: Collection[str] = ()) -> ApiView:
        with self._transaction(writes=self.service.show_writes) as service:
            return render(service, [service.for_show(self._target(service, id_), fields)])[0]

    def paged(self, query: Query) -> Query:
        """The query with the limit that `search` applies, which tells whether a page is full."""
        most = self.settings.max_page_size
        return dataclasses.replace(query, limit=min(query.limit or most, most)) if most else query

    def search(self, query: Query) -> list[ApiView]:
        query = self.paged(query)
        with self._transaction(writes=False) as service:
            views = self._list(service, query)
            if not service.owed(query.filters):
                return views
        with self._transaction(writes=True) as service:
            service.context.elevated().service(self.model).add_all(service.owed(query.filters))
            return self._list(service, query)

    @_repeatable
    def update(self, id_: str, body: object) -> ApiView:
        note_asked("update", self.model, id_, [body])
        # As in Neutron, a bad body is named before a missing resource, and that before a field's permission.
        kind, updating = KINDS[self.model], self.service.permission("update")
        self._check_size(body)
        values = accept_update(kind, body)
        with self._transaction(writes=True, networks=self._scope("update", id_)) as service:
            old = self._target(service, id_, updating)
            for sent in (kind.attributes[name] for name in values):
                if sent.update is ADMIN:
                    self.caller.authorize(updating.for_field(sent))
            [view] = _render_latest(service, [service.update(old, values)])
            check_growth(service)
            return view

    @_repeatable
    def delete(self, id_: str, *, cascade: bool = False, force: bool = False) -> None:
        note_asked("delete", self.model, id_)
        with self._transaction(writes=True, networks=self._scope("delete", id_)) as service:
            target = self._target(service, id_, service.permission("delete"))
            if not force:
                service.check_unused(target)
            if cascade:
                service.clear(target)
            service.remove(target)

    @_repeatable
    def retag(self, id_: str, edit: Callable[[tuple[str, ...]], object]) -> tuple[str, ...]:
        """Replace a resource's tags by `edit(tags)`."""
        note_asked("update", self.model, id_)
        with self._transaction(writes=True, networks=self._scope("update", id_)) as service:
            old = self._target(service, id_, service.permission("update"))
            self._check_size(edited := edit(old.tags))
            tags: tuple[str, ...] = parse(Tags, edited, "tags")
            service.save(old, dataclasses.replace(old, tags=tags))
            return tags

    @_repeatable
    def act(self, id_: str, action: ResourceAction, body: object) -> object:
        note_asked(action.name, self.model, id_, [body])
        self._check_size(body)
        check_storable(body, "the body")
        writes = action.verb != "GET"
        with self._transaction(writes, self._scope("update", id_) if writes else None) as service:
            target = self._target(service, id_, service.permission_to(action) if writes else None)
            if action.permission and not writes:
                self.caller.authorize(action.permission, *service.owners(target))
            reply = action.method(
                service, target, parse(action.takes, body, "the body") if action.takes else body
            )
            check_growth(service)
            return reply

    def _check_size(self, *bodies: object) -> None:
        if not self.caller.may(ACROSS_PROJECTS):
            check_size(bodies)

    def _scope(self, operation: str, id_: str) -> frozenset[str] | None:
        """The networks that a change to one resource needs to itself. With None it runs alone."""
        if self.alone or operation not in self.service.by_network:
            return None
        check_storable(id_, "id")
        return self.store.networks_of(self.model, id_.lower())

    def _scope_of_new(self, requests: Sequence[Values]) -> frozenset[str] | None:
        if self.alone or "create" not in self.service.by_network or len(requests) > _MOST_CREATED_IN_SCOPE:
            return None
        return frozenset(values[NETWORK_FIELDS[self.model]] for values in requests)

    @contextmanager
    def _transaction(self, writes: bool, networks: frozenset[str] | None = None) -> Iterator[Service[Any]]:
        store, project_id, writes = self.store, self.caller.project_id, writes and not self.rehearsal
        try:
            with store.writing_for(project_id, self.gives_way, networks) if writes else self._reading() as tx:
                service = Context(self.caller, tx, self.settings, self.registry).service(self.model)
                guards = self.registry.guards if writes else ()
                for guard in guards:
                    guard(service)
                yield service
                for guard in guards:
                    guard(service)
                if writes and not self.checked_remotely and (check := service.remote_check()):
                    raise _Unchecked(check)
        except (Conflict, BadRequest) as refusal:
            with self._reading() as tx:
                context = Context(self.caller, tx, self.settings, self.registry)
                refusal.message = with_names(context, refusal.message)
            raise
        except ConstraintViolated as error:
            message = f"The change would duplicate a value, or remove what is in use: {error}."
            raise Conflict("Conflict", message) from error
        if writes:
            _log_changes(tx.changes)

    def _reading(self) -> AbstractContextManager[Transaction]:
        return nullcontext(self.rehearsal) if self.rehearsal else self.store.reading()

    def _list(self, service: Service[Any], query: Query) -> list[ApiView]:
        parents = self._parent_ids(service, None)
        within = [service.table.c[name] == id_ for name, id_ in parents.items()]
        return render(service, list_resources(service, query, *within))

    def _parent_ids(self, service: Service[Any], change: Permission | None) -> dict[str, str]:
        found = {}
        for name, id_ in self.parents.items():
            check_storable(id_, name)
            parent = service.referenced_by(name)
            found[name] = (parent.get_to_change(id_, change) if change else parent.get(id_)).id
        return found

    def _target(self, service: Service[Any], id_: str, change: Permission | None = None) -> Resource:
        """Without a `change` to authorize, it is only read."""
        check_storable(id_, "id")
        parents = self._parent_ids(service, change)
        resource: Resource = service.get_to_change(id_, change) if change else service.get(id_)
        if any(getattr(resource, name) != parent for name, parent in parents.items()):
            raise service.not_found(id_)
        if change and self.if_match is not None and resource.revision_number not in self.if_match:
            raise StaleRevision(
                "RevisionNumberConstraintFailed",
                f"The {service.kind.singular} has changed: its revision_number is now "
                f"{resource.revision_number}. Read it again.",
            )
        return resource


def _render_latest(service: Service[Any], resources: Sequence[Resource]) -> list[ApiView]:
    # Another service's handler may have changed them since.
    latest = [service.tx.changes.get((service.model, each.id), each) for each in resources]
    with service.tx.unchecked():  # nothing that is written depends on a reply
        return render(service, latest)


def _log_changes(changes: Mapping[RecordKey, Record | None]) -> None:
    done = {
        id_: f"{'wrote' if record else 'deleted'} {KINDS[model].singular} {id_}"
        for (model, id_), record in changes.items()
        if issubclass(model, Resource)
    }
    if done:
        log.info("%s", ", ".join(done.values()), extra={"resources": list(done)})
