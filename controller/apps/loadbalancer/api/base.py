"""What the services of a load balancer and of its parts share."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from operator import attrgetter
from typing import Any, ClassVar, TypeVar

import sqlalchemy as sa

from controller.apps.loadbalancer.api import certificates
from controller.apps.loadbalancer.model import (
    PARTS,
    PENDING_CREATE,
    PENDING_UPDATE,
    Balancing,
    LoadBalancer,
    Part,
    Pool,
    Traffic,
)
from controller.model.declaration import KINDS
from controller.model.errors import Conflict
from controller.model.resource import Resource
from controller.services.policy import ACROSS_PROJECTS, OWNERS, Permission
from controller.services.service import Service
from controller.services.validation import Values, accept_create
from controller.store.tables import table_of
from controller.store.transaction import Condition, Transaction

OCTAVIA_ROOT = "/load-balancer"
_RULES = {"get": "get_one", "create": "post", "update": "put"}
_LISTS = {
    "listeners": "listener",
    "pools": "pool",
    "members": "member",
    "l7policies": "l7policy",
    "rules": "l7rule",
}

B = TypeVar("B", bound=Balancing)
P = TypeVar("P", bound=Part)


@dataclass(frozen=True)
class Statistics:
    active_connections: int
    total_connections: int
    bytes_in: int
    bytes_out: int
    request_errors: int


def statistics(tx: Transaction, listener_ids: Collection[str]) -> Values:
    counted = tx.among(Traffic, "id", listener_ids)
    sums = (sum(getattr(each, field.name) for each in counted) for field in fields(Statistics))
    return {"stats": Statistics(*sums)}


def octavia_paths(tail: str, api: str = "lbaas") -> tuple[str, ...]:
    return tuple(
        f"{root}/{version}/{api}/{tail}" for root in ("", OCTAVIA_ROOT) for version in ("v2", "v2.0")
    )


def references(*ids: str) -> tuple[Values, ...]:
    return tuple({"id": id_} for id_ in ids)


def pending(resource: B) -> B:
    status = PENDING_CREATE if resource.status == PENDING_CREATE else PENDING_UPDATE
    return replace(resource, status=status, generation=resource.generation + 1)


def mark_pending(tx: Transaction, balancer_id: str) -> None:
    """Once is enough for a transaction."""
    if (balancer := tx.get(LoadBalancer, balancer_id)) is not None:
        first: Any = tx.before.get((LoadBalancer, balancer_id), balancer)
        if first and first.generation == balancer.generation:
            tx.update([pending(balancer)])


def _count_nested(body: object, counts: Counter[str]) -> None:
    """A `default_pool` or `redirect_pool` may only name another, so only its parts are counted."""
    if not isinstance(body, dict):
        return
    counts["healthmonitor"] += bool(body.get("healthmonitor"))
    _count_nested(body.get("default_pool"), counts)
    _count_nested(body.get("redirect_pool"), counts)
    for field, singular in _LISTS.items():
        for part in parts if isinstance(parts := body.get(field), list | tuple) else ():
            counts[singular] += 1
            _count_nested(part, counts)


def octavia_rule(noun: str, operation: str) -> str:
    return f"os_load-balancer_api:{noun}:{_RULES.get(operation, operation)}"


class BalancingService(Service[B]):
    brings: ClassVar[tuple[type[Resource], ...]] = PARTS
    # `key` orders those of one second.
    default_order = ("created_at", "key")

    @classmethod
    def rule_for(cls, operation: str) -> str:
        return octavia_rule(KINDS[cls.model].singular, operation)

    def get(self, id_: str) -> B:
        """Unlike Neutron, Octavia refuses another project's by name."""
        if (resource := self.tx.get(self.model, id_.lower())) is None:
            raise self.not_found(id_)
        self.caller.authorize(self.permission("get"), resource.project_id)
        return resource

    def as_seen(self, resources: Sequence[B]) -> Sequence[B]:
        """Octavia's times name no zone, and the Go clients cannot read a member whose times do."""
        return [
            replace(each, created_at=each.created_at.rstrip("Z"), updated_at=each.updated_at.rstrip("Z"))
            for each in resources
        ]

    def narrow(self, name: str, texts: Sequence[str]) -> Condition | None:
        if name in ("created_at", "updated_at"):
            return self.table.c[name].in_([f"{text.rstrip('Z')}Z" for text in texts])
        for project_id in texts if self.aliases.get(name, name) == "project_id" else ():
            self.caller.authorize(Permission(self.rule_for("get_all"), OWNERS), project_id)
        return None

    def linked(self, model: type[P], field: str, wanted: str, texts: Sequence[str]) -> Condition:
        """A filter for those that a part names in its `field`, if the part's `wanted` is among the texts."""
        columns = table_of(model).c
        matching = columns[wanted].in_([text.lower() for text in texts])
        return self.table.c.id.in_(sa.select(columns[field]).where(matching))

    def remote_check(self) -> Callable[[], None] | None:
        return certificates.check_of(self.context)

    def demand(self, requests: Sequence[Values]) -> Counter[tuple[str, str]]:
        if self.caller.may(ACROSS_PROJECTS) and self.model is not LoadBalancer:
            return Counter()  # parts are their load balancer's project's, which is not known yet
        demand = super().demand(requests)
        for values in requests:
            _count_nested(values, counts := Counter[str]())
            demand.update({(values["project_id"], name): count for name, count in counts.items()})
        return demand

    def populate(self, resource: B, values: Values) -> None:
        """Create the parts that came in the same request."""

    def store_new(self, requests: Sequence[Values]) -> list[B]:
        created = []
        for values in requests:
            [resource] = self.tx.insert([self.build(values)])
            self.populate(resource, values)
            created.append(resource)
        return created

    def build(self, values: Values) -> B:
        return self.checked(self.model(**self._stored(values)))

    def revise(self, old: B, values: Values) -> B:
        new = super().revise(old, self._stored(values))
        return old if new == old else pending(new)

    def add_part(self, model: type[P], body: Values, **parent: str) -> P:
        """Create a part from what a client sent inside another resource."""
        return self.add_parts(model, [body], **parent)[0]

    def add_parts(self, model: type[P], bodies: Iterable[Values], **parent: str) -> list[P]:
        service = self.parts(model)
        return service.add_all([service.accept(body, **parent) for body in bodies])

    def pool_named(self, body: Values, balancer_id: str) -> Pool:
        """A pool that was sent inside another part. With only a name, it is one of the load balancer's."""
        pools = self.tx.find(Pool, loadbalancer_id=balancer_id)
        pool = next((pool for pool in pools if body == {"name": pool.name}), None)
        return pool or self.add_part(Pool, body, loadbalancer_id=balancer_id)

    def parts(self, model: type[P]) -> "PartService[P]":
        service = self.context.service(model)
        assert isinstance(service, PartService)
        return service

    def remove_parts(self, model: type[P], **parent: str) -> None:
        self.parts(model).remove_all(self.tx.find(model, **parent))

    def referring(self, model: type[P], field: str, resources: Iterable[B]) -> dict[str, list[str]]:
        """For each resource, the ids of the parts whose `field` names it."""
        found: dict[str, list[str]] = {resource.id: [] for resource in resources}
        for part in sorted(self.tx.among(model, field, found), key=attrgetter("key")):
            found[getattr(part, field)].append(part.id)
        return found

    def _stored(self, values: Values) -> Values:
        return {name: value for name, value in values.items() if self.kind.attributes[name].stored}


class PartService(BalancingService[P]):
    """Any change to a part leaves its load balancer pending."""

    aliases: ClassVar[Mapping[str, str]] = {**Service.aliases, "load_balancer_id": "loadbalancer_id"}

    def accept(self, body: Values, **parent: str) -> Values:
        return accept_create(self.kind, body, self.caller, self.permission("create"), implied=parent) | parent

    def part_of(self, balancer_id: str, values: Values) -> P:
        balancer = self.context.service(LoadBalancer).get_to_change(balancer_id, self.permission("create"))
        mark_pending(self.tx, balancer.id)
        return super().build(values | {"loadbalancer_id": balancer.id, "project_id": balancer.project_id})

    def check_room(self, field: str, parent_id: Any, most: int, more: int = 1) -> None:
        [held] = self.tx.scalars(sa.select(sa.func.count()).where(self.table.c[field] == parent_id))
        if held + more > most:
            parent = f"{field.removesuffix('_id')} {parent_id}"
            raise Conflict("LimitExceeded", f"The {parent} may have {most} {self.kind.plural} at most.")

    def save_all(self, changes: Sequence[tuple[P, P]]) -> list[P]:
        for old, new in changes:
            if new.generation != old.generation:
                mark_pending(self.tx, old.loadbalancer_id)
        return super().save_all(changes)

    def remove_all(self, parts: Sequence[P]) -> None:
        super().remove_all(parts)
        for balancer_id in {part.loadbalancer_id for part in parts}:
            mark_pending(self.tx, balancer_id)
