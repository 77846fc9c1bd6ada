"""What the services of a load balancer and of its parts share."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, TypeVar

import sqlalchemy as sa

from controller.apps.loadbalancer.model import (
    PARTS,
    PENDING_CREATE,
    PENDING_UPDATE,
    Balancing,
    LoadBalancer,
    Part,
    Traffic,
)
from controller.model.declaration import KINDS
from controller.model.errors import Conflict
from controller.model.resource import Resource
from controller.services.policy import ACROSS_PROJECTS
from controller.services.service import Service
from controller.services.validation import Values, accept_create
from controller.store.transaction import Transaction

OCTAVIA_ROOT = "/load-balancer"
_RULES = {"get": "get_one", "create": "post", "update": "put"}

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


def octavia_paths(tail: str) -> tuple[str, ...]:
    return tuple(
        f"{root}/{version}/lbaas/{tail}" for root in ("", OCTAVIA_ROOT) for version in ("v2", "v2.0")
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
    """A `default_pool` may only name another, so it is not counted, but its parts are."""
    if not isinstance(body, dict):
        return
    counts["healthmonitor"] += bool(body.get("healthmonitor"))
    _count_nested(body.get("default_pool"), counts)
    for singular in ("listener", "pool", "member"):
        for part in parts if isinstance(parts := body.get(f"{singular}s"), list | tuple) else ():
            counts[singular] += 1
            _count_nested(part, counts)


class BalancingService(Service[B]):
    brings: ClassVar[tuple[type[Resource], ...]] = PARTS

    @classmethod
    def rule_for(cls, operation: str) -> str:
        return f"os_load-balancer_api:{KINDS[cls.model].singular}:{_RULES.get(operation, operation)}"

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
        return self.model(**self._stored(values))

    def revise(self, old: B, values: Values) -> B:
        new = super().revise(old, self._stored(values))
        return old if new == old else pending(new)

    def add_part(self, model: type[P], body: Values, **parent: str) -> P:
        """Create a part from what a client sent inside another resource."""
        return self.add_parts(model, [body], **parent)[0]

    def add_parts(self, model: type[P], bodies: Iterable[Values], **parent: str) -> list[P]:
        service = self.parts(model)
        return service.add_all([service.accept(body, **parent) for body in bodies])

    def parts(self, model: type[P]) -> "PartService[P]":
        service = self.context.service(model)
        assert isinstance(service, PartService)
        return service

    def remove_parts(self, model: type[P], **parent: str) -> None:
        self.parts(model).remove_all(self.tx.find(model, **parent))

    def referring(self, model: type[P], field: str, resources: Iterable[B]) -> dict[str, list[str]]:
        """For each resource, the ids of the parts whose `field` names it."""
        found: dict[str, list[str]] = {resource.id: [] for resource in resources}
        for part in self.tx.among(model, field, found):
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
