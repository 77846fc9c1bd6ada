"""Pools, and the replacing of all their members at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from controller.apps.loadbalancer.api import certificates
from controller.apps.loadbalancer.api.base import PartService, octavia_paths, references
from controller.apps.loadbalancer.model import (
    MAX_MEMBERS,
    MAX_POOLS,
    HealthMonitor,
    L7Policy,
    Listener,
    Member,
    Nested,
    Pool,
)
from controller.model.declaration import KINDS, NOBODY, Holds
from controller.model.errors import Conflict, InvalidInput
from controller.model.values import canonical_address
from controller.services.policy import MEMBERS, Permission
from controller.services.service import action
from controller.services.validation import Values
from controller.store.transaction import Condition

# A batch that leaves one of these out resets it. As in Octavia, a name and tags stay.
_RESET = ("admin_state_up", "weight", "backup", "monitor_address", "monitor_port")


@dataclass(frozen=True)
class Members:
    members: Annotated[Nested, Holds("member"), Field(max_length=MAX_MEMBERS)]
    additive_only: bool = False


class PoolService(PartService[Pool]):
    model = Pool
    paths = octavia_paths("pools")

    def build(self, values: Values) -> Pool:
        balancer_id = values.get("loadbalancer_id")
        if values.get("listener_id"):
            listener = self.context.service(Listener).get_to_change(values["listener_id"])
            if listener.default_pool_id:
                message = f"Listener {listener.id} already has the pool {listener.default_pool_id}."
                raise Conflict("DuplicatePool", message)
            balancer_id = balancer_id or listener.loadbalancer_id
        if not balancer_id:
            raise InvalidInput("the pool", "it needs a listener_id or a loadbalancer_id")
        pool = self.part_of(balancer_id, values)
        self.check_room("loadbalancer_id", balancer_id, MAX_POOLS)
        return pool

    def populate(self, resource: Pool, values: Values) -> None:
        if listener_id := values.get("listener_id"):
            listeners = self.context.service(Listener)
            listeners.change(listeners.get(listener_id), default_pool_id=resource.id)
        self.add_parts(Member, values.get("members", ()), pool_id=resource.id)
        if body := values.get("healthmonitor"):
            self.add_part(HealthMonitor, body, pool_id=resource.id)

    def checked(self, pool: Pool) -> Pool:
        if pool.uses_cookies and pool.protocol in ("TCP", "HTTPS", "UDP"):
            cause = f"a {pool.protocol} pool cannot see cookies. Use SOURCE_IP"
            raise InvalidInput("session_persistence", cause)
        kept = pool.session_persistence
        if kept and (kept.persistence_timeout or kept.persistence_granularity) and pool.protocol != "UDP":
            cause = "persistence_timeout and persistence_granularity are for UDP pools"
            raise InvalidInput("session_persistence", cause)
        return certificates.checked_pool(pool)

    def narrow(self, name: str, texts: Sequence[str]) -> Condition | None:
        if name == "listener_id":
            by_default = self.linked(Listener, "default_pool_id", "id", texts)
            return by_default | self.linked(L7Policy, "redirect_pool_id", "listener_id", texts)
        if name in ("healthmonitor_id", "health_monitor_id"):
            return self.linked(HealthMonitor, "pool_id", "id", texts)
        return super().narrow(name, texts)

    def release(self, resource: Pool) -> None:
        for policy in self.tx.find(L7Policy, redirect_pool_id=resource.id):
            message = f"L7 policy {policy.id} redirects to pool {resource.id}. Change or delete that first."
            raise Conflict("PoolInUseByL7Policy", message)
        self.remove_parts(Member, pool_id=resource.id)
        self.remove_parts(HealthMonitor, pool_id=resource.id)

    def derive(self, resources: Sequence[Pool]) -> Sequence[Values]:
        listeners = self.referring(Listener, "default_pool_id", resources)
        members = self.referring(Member, "pool_id", resources)
        monitors = self.referring(HealthMonitor, "pool_id", resources)
        for policy in self.tx.among(L7Policy, "redirect_pool_id", listeners):
            listeners[policy.redirect_pool_id or ""].append(policy.listener_id)
        return [
            {
                "loadbalancers": references(pool.loadbalancer_id),
                "listeners": references(*dict.fromkeys(listeners[pool.id])),
                "members": references(*members[pool.id]),
                "healthmonitor_id": next(iter(monitors[pool.id]), None),
            }
            for pool in resources
        ]

    @action(status=202, needs=Permission("os_load-balancer_api:member:put", MEMBERS))
    def members(self, pool: Pool, body: Members) -> None:
        """A member is known by its address and port, and one that stays keeps its id."""
        kind, service = KINDS[Member], self.parts(Member)
        requests = [service.accept(each) for each in body.members]
        wanted = {(canonical_address(each["address"]), each["protocol_port"]): each for each in requests}
        if len(wanted) < len(requests):
            raise InvalidInput("members", "an address and port are listed twice")
        changed, gone = [], []
        for member in self.tx.find(Member, pool_id=pool.id):
            if values := wanted.pop((member.address, member.protocol_port), None):
                changes = {name: kind.attributes[name].default for name in _RESET} | {
                    name: values[name] for name in values if kind.attributes[name].update is not NOBODY
                }
                if (new := service.revise(member, changes)) != member:
                    changed.append((member, new))
            elif not body.additive_only:
                gone.append(member)
        service.save_all(changed)
        service.remove_all(gone)
        service.add_all([values | {"pool_id": pool.id} for values in wanted.values()])
