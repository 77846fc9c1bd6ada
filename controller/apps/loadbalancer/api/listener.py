"""Listeners, and which pools may stand behind them."""

from collections.abc import Sequence

from controller.apps.loadbalancer.api.base import (
    PartService,
    Statistics,
    octavia_paths,
    references,
    statistics,
)
from controller.apps.loadbalancer.model import (
    MAX_LISTENERS,
    MAX_USES_OF_A_POOL,
    Listener,
    LoadBalancer,
    Pool,
    Traffic,
)
from controller.model.errors import Conflict, InvalidInput
from controller.services.service import Event, action, on
from controller.services.validation import Values

_POOL_PROTOCOLS = {
    "HTTP": ("HTTP", "PROXY", "PROXYV2"),
    "HTTPS": ("HTTPS", "TCP", "PROXY", "PROXYV2"),
    "TCP": ("TCP", "HTTP", "HTTPS", "PROXY", "PROXYV2"),
    "UDP": ("UDP",),
}
_UNOFFERED = {
    "l7policies": (),
    "timeout_tcp_inspect": 0,
    "default_tls_container_ref": None,
    "sni_container_refs": (),
}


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
        self._check_use(new)
        return self._checked(new)

    def populate(self, resource: Listener, values: Values) -> None:
        """A `default_pool` that has only a name is one of the load balancer's pools."""
        if not (body := values.get("default_pool")):
            return
        pools = self.tx.find(Pool, loadbalancer_id=resource.loadbalancer_id)
        if resource.default_pool_id:
            raise InvalidInput("default_pool", "the listener has a default_pool_id too")
        pool = next((pool for pool in pools if body == {"name": pool.name}), None)
        pool = pool or self.add_part(Pool, body, loadbalancer_id=resource.loadbalancer_id)
        self.change(self.get(resource.id), default_pool_id=pool.id)

    def revise(self, old: Listener, values: Values) -> Listener:
        new = super().revise(old, values)
        if (new.default_pool_id, new.use_of_pool) != (old.default_pool_id, old.use_of_pool):
            self._check_use(new)
        return self._checked(new)

    def release(self, resource: Listener) -> None:
        self.tx.delete(Traffic, [resource.id])

    def derive(self, resources: Sequence[Listener]) -> Sequence[Values]:
        return [_UNOFFERED | {"loadbalancers": references(each.loadbalancer_id)} for each in resources]

    @action("GET", gives={"stats": Statistics})
    def stats(self, listener: Listener, body: object) -> Values:
        return statistics(self.tx, [listener.id])

    @on(Event.UPDATED, Pool)
    def follow_pool(self, old: Pool, new: Pool) -> None:
        for listener in self.tx.find(Listener, default_pool_id=new.id):
            self._checked(listener)

    @on(Event.DELETING, Pool)
    def lose_pool(self, pool: Pool) -> None:
        for listener in self.tx.find(Listener, default_pool_id=pool.id):
            self.change(listener, default_pool_id=None)

    def _check_use(self, listener: Listener) -> None:
        sharing = self.tx.find(Listener, default_pool_id=listener.default_pool_id or "")
        uses = {each.use_of_pool for each in sharing if each.id != listener.id}
        if listener.use_of_pool not in uses and len(uses) >= MAX_USES_OF_A_POOL:
            message = (
                f"The listeners of pool {listener.default_pool_id} may have {MAX_USES_OF_A_POOL} different "
                "sets of protocol, timeout_member_connect and timeout_member_data. Give this one another's."
            )
            raise Conflict("LimitExceeded", message)

    def _checked(self, listener: Listener) -> Listener:
        if listener.protocol != "HTTP" and "true" in listener.insert_headers.values():
            raise InvalidInput("insert_headers", f"a {listener.protocol} listener does not read requests")
        balancer = self.context.service(LoadBalancer).get(listener.loadbalancer_id)
        for cidr in listener.allowed_cidrs:
            if (6 if ":" in cidr else 4) not in balancer.ip_versions:
                raise InvalidInput("allowed_cidrs", f"the load balancer has no VIP of the family of {cidr}")
        if listener.default_pool_id:
            _check_pool(listener, self.context.service(Pool).get(listener.default_pool_id))
        return listener


def _check_pool(listener: Listener, pool: Pool) -> None:
    if pool.loadbalancer_id != listener.loadbalancer_id:
        raise InvalidInput("default_pool_id", f"pool {pool.id} belongs to another load balancer")
    if pool.protocol not in (fitting := _POOL_PROTOCOLS[listener.protocol]):
        cause = (
            f"the pool of a {listener.protocol} listener is one of {', '.join(fitting)}, not {pool.protocol}"
        )
        raise InvalidInput("protocol", cause)
    if pool.uses_cookies and "HTTP" not in (listener.protocol, pool.protocol):
        raise InvalidInput("session_persistence", f"the {listener.protocol} listener cannot see cookies")
