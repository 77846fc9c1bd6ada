"""Listeners."""

from collections.abc import Sequence

from controller.apps.loadbalancer.api import certificates
from controller.apps.loadbalancer.api.base import (
    PartService,
    Statistics,
    octavia_paths,
    references,
    statistics,
)
from controller.apps.loadbalancer.api.fitting import check_fit, check_use, users_of
from controller.apps.loadbalancer.model import (
    MAX_COUNTED_STREAMS,
    MAX_LISTENERS,
    L7Policy,
    Listener,
    LoadBalancer,
    Pool,
    Traffic,
)
from controller.apps.loadbalancer.values import TLS_HEADERS
from controller.model.errors import Conflict, InvalidInput
from controller.services.service import Event, action, on
from controller.services.validation import Values


class ListenerService(PartService[Listener]):
    model = Listener
    paths = octavia_paths("listeners")

    def build(self, values: Values) -> Listener:
        new = self.part_of(values["loadbalancer_id"], values)
        self.check_room("loadbalancer_id", new.loadbalancer_id, MAX_LISTENERS)
        for other in self.tx.twins(new, "loadbalancer_id", "protocol_port"):
            if other.transport == new.transport:
                port = f"{new.transport} port {new.protocol_port}"
                raise Conflict("DuplicateListener", f"Listener {other.id} already has {port} of this VIP.")
        if new.default_pool_id:
            check_use(self.tx, new, new.default_pool_id)
        return new

    def populate(self, resource: Listener, values: Values) -> None:
        if body := values.get("default_pool"):
            if resource.default_pool_id:
                raise InvalidInput("default_pool", "the listener has a default_pool_id too")
            pool = self.pool_named(body, resource.loadbalancer_id)
            self.change(self.get(resource.id), default_pool_id=pool.id)
        self.add_parts(L7Policy, values.get("l7policies", ()), listener_id=resource.id)

    def revise(self, old: Listener, values: Values) -> Listener:
        new = super().revise(old, values)
        if (new.default_pool_id, new.use_of_pool) != (old.default_pool_id, old.use_of_pool):
            redirected = (each.redirect_pool_id for each in self.tx.find(L7Policy, listener_id=new.id))
            for pool_id in filter(None, {new.default_pool_id, *redirected}):
                check_use(self.tx, new, pool_id)
        return new

    def checked(self, listener: Listener) -> Listener:
        for name in (name for name, wanted in listener.insert_headers.items() if wanted == "true"):
            if not listener.reads_http:
                raise InvalidInput("insert_headers", f"a {listener.protocol} listener does not read requests")
            if name in TLS_HEADERS and listener.protocol != "TERMINATED_HTTPS":
                raise InvalidInput("insert_headers", f"{name} is for TERMINATED_HTTPS listeners")
        balancer = self.context.service(LoadBalancer).get(listener.loadbalancer_id)
        for cidr in listener.allowed_cidrs:
            if (6 if ":" in cidr else 4) not in balancer.ip_versions:
                raise InvalidInput("allowed_cidrs", f"the load balancer has no VIP of the family of {cidr}")
        if listener.transport == "UDP" and listener.connection_limit > 0:
            others = self.tx.find(Listener, loadbalancer_id=balancer.id, protocol="UDP")
            taken = sum(max(each.connection_limit, 0) for each in others if each.id != listener.id)
            if taken + listener.connection_limit > MAX_COUNTED_STREAMS:
                reason = f"the limits of a load balancer's UDP listeners may add up to {MAX_COUNTED_STREAMS}"
                raise InvalidInput("connection_limit", reason)
        if listener.default_pool_id:
            check_fit(listener, self.context.service(Pool).get(listener.default_pool_id), "default_pool_id")
        return certificates.checked_listener(listener)

    def release(self, resource: Listener) -> None:
        self.remove_parts(L7Policy, listener_id=resource.id)
        self.tx.delete(Traffic, [resource.id])

    def derive(self, resources: Sequence[Listener]) -> Sequence[Values]:
        policies = self.referring(L7Policy, "listener_id", resources)
        return [
            {"loadbalancers": references(each.loadbalancer_id), "l7policies": references(*policies[each.id])}
            for each in resources
        ]

    @action("GET", gives={"stats": Statistics})
    def stats(self, listener: Listener, body: object) -> Values:
        return statistics(self.tx, [listener.id])

    @on(Event.UPDATED, Pool)
    def follow_pool(self, old: Pool, new: Pool) -> None:
        for listener in users_of(self.tx, new.id):
            check_fit(listener, new, "the pool")

    @on(Event.DELETING, Pool)
    def lose_pool(self, pool: Pool) -> None:
        for listener in self.tx.find(Listener, default_pool_id=pool.id):
            self.change(listener, default_pool_id=None)
