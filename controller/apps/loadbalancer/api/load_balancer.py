"""Load balancers: their port, their status tree and statistics, and where they run."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from controller.apps.loadbalancer.api import vip
from controller.apps.loadbalancer.api.base import (
    BalancingService,
    Statistics,
    mark_pending,
    octavia_paths,
    pending,
    references,
    statistics,
)
from controller.apps.loadbalancer.api.offers import apply_offers, zone_data
from controller.apps.loadbalancer.model import (
    BACKEND_OWNER,
    PARTS,
    VIP_OWNER,
    Balancing,
    HealthMonitor,
    L7Policy,
    Listener,
    LoadBalancer,
    Member,
    Pool,
)
from controller.model.declaration import KINDS
from controller.model.errors import BadRequest, Conflict, InvalidInput
from controller.model.network import Network
from controller.model.port import Port
from controller.services.placement import ShimPlacement
from controller.services.policy import ADMINS, Permission
from controller.services.service import Addon, Event, action, on
from controller.services.validation import Values, accept_update
from controller.store.tables import table_of
from controller.store.transaction import Condition

_QOS = "qos_policy_id"
# Fields that are the VIP port's own, and its names for them.
_OF_THE_PORT = {"vip_sg_ids": "security_groups", "vip_qos_policy_id": _QOS}


class BalancerPlacement(ShimPlacement):
    kind, plural, owner = "loadbalancer", "load balancers", VIP_OWNER
    watches = (LoadBalancer,)

    def place(self, key: str) -> None:
        if balancer := self.tx.get(LoadBalancer, key):
            self.keep_served(self.context.service(Port).get(balancer.vip_port_id))

    def zone_hints(self, port: Port, network: Network) -> Sequence[str]:
        balancer = self.tx.get(LoadBalancer, port.device_id)
        zone = zone_data(self.tx, balancer.availability_zone).compute_zone if balancer else None
        return [zone] if zone else super().zone_hints(port, network)


class LoadBalancerService(BalancingService[LoadBalancer]):
    model = LoadBalancer
    paths = octavia_paths("loadbalancers")
    brings = (Port, *PARTS)
    unserved = tuple((path, "Baryon has no amphorae.") for path in octavia_paths("amphorae", "octavia"))

    def build(self, values: Values) -> LoadBalancer:
        return super().build(apply_offers(self.context, values | vip.take_port(self.context, values)))

    def revise(self, old: LoadBalancer, values: Values) -> LoadBalancer:
        new = super().revise(old, values)
        return pending(new) if self._set_on_port(old, values) else new

    def _set_on_port(self, balancer: LoadBalancer, values: Values) -> bool:
        """With the caller's rights. Returns whether the port has changed."""
        ports = self.context.service(Port)
        asked = {theirs: values[ours] for ours, theirs in _OF_THE_PORT.items() if ours in values}
        if not self._qos() and asked.pop(_QOS, None):
            raise InvalidInput("vip_qos_policy_id", "the plugin qos is not switched on")
        if not asked:
            return False
        port = ports.get_to_change(balancer.vip_port_id)
        checked = accept_update(ports.kind, asked)
        return ports.change(port, **checked) is not port

    def _qos(self) -> Addon[Any] | None:
        addons = self.context.service(Port).addons
        return next((each for each in addons if _QOS in KINDS[each.model].attributes), None)

    def narrow(self, name: str, texts: Sequence[str]) -> Condition | None:
        if name != "vip_qos_policy_id":
            return super().narrow(name, texts)
        if not (qos := self._qos()):
            return sa.false()
        bound = table_of(qos.model).c
        return self.table.c.vip_port_id.in_(sa.select(bound.id).where(bound[_QOS].in_(texts)))

    def populate(self, resource: LoadBalancer, values: Values) -> None:
        # A client sends these empty when it has none, and a borrowed port then keeps its own.
        self._set_on_port(resource, {name: value for name, value in values.items() if value})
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
        ports = self.tx.among(Port, "id", [each.vip_port_id for each in resources])
        added = qos.read(ports) if (qos := self._qos()) else [{}] * len(ports)
        of_port = {
            port.id: {"vip_sg_ids": port.security_groups, "vip_qos_policy_id": more.get(_QOS)}
            for port, more in zip(ports, added, strict=True)
        }
        return [
            of_port[each.vip_port_id]
            | {
                "listeners": references(*listeners[each.id]),
                "pools": references(*pools[each.id]),
                "vip_vnic_type": "normal",
            }
            for each in resources
        ]

    @action("GET", gives={"stats": Statistics})
    def stats(self, balancer: LoadBalancer, body: object) -> Values:
        return statistics(self.tx, self.referring(Listener, "loadbalancer_id", [balancer])[balancer.id])

    @action("GET", gives={"statuses": Values})
    def status(self, balancer: LoadBalancer, body: object) -> Values:
        listeners = [
            self._listener_statuses(each) for each in self.tx.find(Listener, loadbalancer_id=balancer.id)
        ]
        return {"statuses": {"loadbalancer": _statuses(balancer, listeners=listeners)}}

    @action("GET", gives={"statuses": Values})
    def statuses(self, balancer: LoadBalancer, body: object) -> Values:
        """Octavia has both paths."""
        return self.status(balancer, body)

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
                for port in (
                    vip.backend_ports(self.context, balancer.id) if old.id == balancer.vip_port_id else ()
                ):
                    self.context.elevated().service(Port).change(port, host_id=new.host_id)

    @on(Event.DELETING, Port)
    def hold_port(self, port: Port) -> None:
        if (balancer := self._holder(port)) is None:
            return
        if port.id == balancer.vip_port_id:
            message = f"Port {port.id} is the VIP of load balancer {balancer.id}. Delete that instead."
            raise Conflict("ServicePortInUse", message)
        if vip.subnets_in_use(self.context, balancer.id) & {each.subnet_id for each in port.fixed_ips}:
            message = f"Port {port.id} leads to members of load balancer {balancer.id}. Delete those instead."
            raise Conflict("ServicePortInUse", message)

    def _holder(self, port: Port) -> LoadBalancer | None:
        is_held = port.device_owner in (VIP_OWNER, BACKEND_OWNER)
        return self.tx.get(LoadBalancer, port.device_id) if is_held else None

    def _listener_statuses(self, listener: Listener) -> Values:
        policies = self.tx.find(L7Policy, listener_id=listener.id)
        pool_ids = dict.fromkeys([listener.default_pool_id, *(each.redirect_pool_id for each in policies)])
        return _statuses(listener, pools=[self._pool_statuses(each) for each in pool_ids if each])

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
    if resource.status_reason:
        more["status_reason"] = resource.status_reason
    return {
        "id": resource.id,
        "name": resource.name,
        "provisioning_status": resource.status,
        "operating_status": resource.operating_status,
    } | more
