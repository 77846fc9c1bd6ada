"""What the services of a load balancer and of its parts share."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

import sqlalchemy as sa

from controller.model.declaration import KINDS
from controller.model.errors import Conflict
from controller.model.load_balancer import PENDING_CREATE, PENDING_UPDATE, Balancing, LoadBalancer, Part
from controller.model.placement import Traffic
from controller.services.service import Service
from controller.services.validation import Values, accept_create
from controller.store.transaction import Transaction

OCTAVIA_ROOT = "/load-balancer"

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
    tx.update([pending(balancer) for balancer in tx.find(LoadBalancer, id=balancer_id)])


class BalancingService(Service[B]):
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
        values = accept_create(KINDS[model], body, self.caller, implied=parent)
        return self.context.service(model).add(**values | parent)

    def remove_parts(self, model: type[P], **parent: str) -> None:
        for part in self.tx.find(model, **parent):
            self.context.service(model).remove(part)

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

    def part_of(self, balancer_id: str, values: Values) -> P:
        balancer = self.context.service(LoadBalancer).get_to_change(balancer_id)
        mark_pending(self.tx, balancer.id)
        return super().build(values | {"loadbalancer_id": balancer.id, "project_id": balancer.project_id})

    def check_room(self, field: str, parent_id: Any, most: int) -> None:
        if self.tx.scalars(sa.select(sa.func.count()).where(self.table.c[field] == parent_id))[0] >= most:
            parent = f"{field.removesuffix('_id')} {parent_id}"
            raise Conflict("LimitExceeded", f"The {parent} has {most} {self.kind.plural}, which is the most.")

    def save(self, old: P, new: P) -> P:
        if new.generation != old.generation:
            mark_pending(self.tx, old.loadbalancer_id)
        return super().save(old, new)

    def remove(self, resource: P) -> None:
        super().remove(resource)
        mark_pending(self.tx, resource.loadbalancer_id)
