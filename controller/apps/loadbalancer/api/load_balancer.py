"""Load balancers: their port, their status tree and statistics, and where they run."""

from collections.abc import Sequence

from controller.apps.loadbalancer.api import vip
from controller.apps.loadbalancer.api.base import (
    BalancingService,
    Statistics,
    mark_pending,
    octavia_paths,
    references,
    statistics,
)
from controller.apps.loadbalancer.model import (
    PARTS,
    VIP_OWNER,
    Balancing,
    HealthMonitor,
    Listener,
    LoadBalancer,
    Member,
    Pool,
)
from controller.model.errors import BadRequest, Conflict
from controller.model.port import Port
from controller.services.placement import ShimPlacement
from controller.services.policy import ADMINS, Permission
from controller.services.service import Event, action, on
from controller.services.validation import Values

_UNOFFERED = {
    "l7policies": "L7 policies",
    "flavors": "flavors",
    "quotas": "quotas at this path. They are among those of /v2.0/quotas",
    "flavorprofiles": "flavors",
    "availabilityzones": "zones for load balancers",
    "availabilityzoneprofiles": "zones for load balancers",
}


class BalancerPlacement(ShimPlacement):
    kind, plural, owner = "loadbalancer", "load balancers", VIP_OWNER
    watches = (LoadBalancer,)

    def place(self, key: str) -> None:
        if balancer := self.tx.get(LoadBalancer, key):
            self.keep_served(self.context.service(Port).get(balancer.vip_port_id))


class LoadBalancerService(BalancingService[LoadBalancer]):
    model = LoadBalancer
    paths = octavia_paths("loadbalancers")
    brings = (Port, *PARTS)
    unserved = tuple(
        (path, f"Baryon does not offer {feature}.")
        for collection, feature in _UNOFFERED.items()
        for path in octavia_paths(collection)
    )

    def build(self, values: Values) -> LoadBalancer:
        return super().build(values | vip.take_port(self.context, values))

    def populate(self, resource: LoadBalancer, values: Values) -> None:
        BalancerPlacement(self.context.elevated()).place(resource.id)
        for body in values.get("pools", ()):
            self.add_part(Pool, body, loadbalancer_id=resource.id)
        for body in values.get("listeners", ()):
            self.add_part(Listener, body, loadbalancer_id=resource.id)

    def clear(self, resource: LoadBalancer) -> None:
        self.remove_parts(Listener, loadbalancer_id=resource.id)
        self.remove_parts(Pool, loadbalancer_id=resource.id)

    def remove(self, resource: LoadBalancer) -> None:
        if any(self.tx.find(model, loadbalancer_id=resource.id) for model in (Listener, Pool)):
            message = f"Load balancer {resource.id} has listeners or pools. Delete them, or use cascade."
            raise BadRequest("LoadBalancerInUse", message)
        super().remove(resource)
        vip.give_up_port(self.context, resource)

    def derive(self, resources: Sequence[LoadBalancer]) -> Sequence[Values]:
        listeners = self.referring(Listener, "loadbalancer_id", resources)
        pools = self.referring(Pool, "loadbalancer_id", resources)
        return [
            {
                "listeners": references(*listeners[each.id]),
                "pools": references(*pools[each.id]),
                "flavor_id": None,
                "availability_zone": None,
            }
            for each in resources
        ]

    @action("GET", gives={"stats": Statistics})
    def stats(self, balancer: LoadBalancer, body: object) -> Values:
        return statistics(self.tx, self.referring(Listener, "loadbalancer_id", [balancer])[balancer.id])

    @action("GET", gives={"statuses": Values})
    def status(self, balancer: LoadBalancer, body: object) -> Values:
        listeners = [
            _statuses(each, pools=[self._pool_statuses(each.default_pool_id)] if each.default_pool_id else [])
            for each in self.tx.find(Listener, loadbalancer_id=balancer.id)
        ]
        return {"statuses": {"loadbalancer": _statuses(balancer, listeners=listeners)}}

    @action(status=202, needs=Permission("os_load-balancer_api:loadbalancer:put_failover", ADMINS))
    def failover(self, balancer: LoadBalancer, body: object) -> None:
        port = self.context.service(Port).get(balancer.vip_port_id)
        if not BalancerPlacement(self.context).move_away(port):
            message = f"Load balancer {balancer.id} has nowhere to go. Start a shim on another node."
            raise Conflict("NoOtherShim", message)

    @on(Event.UPDATED, Port)
    def keep_port(self, old: Port, new: Port) -> None:
        if balancer := self._holder(old):
            vip.check_port_change(balancer, old, new)
            if new.host_id != old.host_id:
                mark_pending(self.tx, balancer.id)

    @on(Event.DELETING, Port)
    def hold_port(self, port: Port) -> None:
        if balancer := self._holder(port):
            message = f"Port {port.id} is the VIP of load balancer {balancer.id}. Delete that instead."
            raise Conflict("ServicePortInUse", message)

    def _holder(self, port: Port) -> LoadBalancer | None:
        return self.tx.get(LoadBalancer, port.device_id) if port.device_owner == VIP_OWNER else None

    def _pool_statuses(self, pool_id: str) -> Values:
        members = [
            _statuses(each, address=each.address, protocol_port=each.protocol_port)
            for each in self.tx.find(Member, pool_id=pool_id)
        ]
        tree = _statuses(self.context.service(Pool).get(pool_id), members=members)
        for monitor in self.tx.find(HealthMonitor, pool_id=pool_id):
            tree["health_monitor"] = _statuses(monitor, type=monitor.type)
        return tree


def _statuses(resource: Balancing, **more: object) -> Values:
    return {
        "id": resource.id,
        "name": resource.name,
        "provisioning_status": resource.status,
        "operating_status": resource.operating_status,
    } | more
