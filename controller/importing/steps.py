"""The kinds that a request to create would not reproduce, mostly because it makes parts with new ids."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from controller.apps.loadbalancer.model import VIP_OWNER, Listener, LoadBalancer
from controller.apps.routing.api.wiring import Wiring
from controller.importing.accepting import Candidate, accept
from controller.importing.catalogue import carried
from controller.importing.inventory import Inventory
from controller.importing.neutron import GATEWAY, ROUTES
from controller.importing.report import Item
from controller.importing.step import Step
from controller.model.errors import Conflict, Malformed
from controller.model.floatingip import FloatingIp
from controller.model.network import Network
from controller.model.port import FLOATING_OWNER, Port
from controller.model.quota import DEFAULT_LIMITS, UNLIMITED, Limit, Quota
from controller.model.rbac_policy import RbacPolicy
from controller.model.router import GatewayRequest, Router
from controller.model.router_port import Role, role_of
from controller.model.security_group import DefaultSecurityGroupRule, SecurityGroup, SecurityGroupRule
from controller.model.subnet import Subnet
from controller.model.values import Id, Text
from controller.services.service import Context, Registry
from controller.services.shared_rules import DEFAULT_NAME, external_network
from controller.services.validation import Values, parse


class Groups(Step):
    """They start with no rules, since those have ids to keep."""

    def __init__(self, model: type[Any], inventory: Inventory) -> None:
        super().__init__(model, inventory)
        named = (item for item in reversed(self.items) if item.get("name") == DEFAULT_NAME)
        self._defaults = {str(item.get("project_id") or item.get("tenant_id")): item["id"] for item in named}

    def in_the_way(self, context: Context, values: Values) -> list[SecurityGroup]:
        """The target makes a project's default group as soon as someone looks for it."""
        held = (
            context.tx.find(SecurityGroup, default_of=values["project_id"])
            if self._is_default(values)
            else []
        )
        for group in held:
            ports, rules = context.service(Port), context.tx.find(SecurityGroupRule, remote_group_id=group.id)
            member = context.tx.lists_any(ports.table.c.security_groups, [group.id])
            if ports.find(member, limit=1) or any(rule.security_group_id != group.id for rule in rules):
                raise Conflict("Conflict", f"The target has its project's default group, {group.id}, in use.")
        return held

    def create(self, context: Context, requests: Sequence[Values]) -> None:
        for values in requests:
            default_of = values["project_id"] if self._is_default(values) else None
            context.tx.insert([SecurityGroup(**values, default_of=default_of)])

    def _is_default(self, values: Values) -> bool:
        return bool(self._defaults.get(values["project_id"]) == values["id"])


class Rules(Step):
    batch = 500

    def batch_key(self, values: Values) -> str:
        return str(values["security_group_id"])

    def create(self, context: Context, requests: Sequence[Values]) -> None:
        context.service(self.model).add_all(requests)


class Templates(Step):
    """The source's replace the target's, which would add to what new groups let through."""

    def superseded(self, context: Context) -> list[str]:
        service = context.service(self.model)
        if stock := service.owed({}):
            context.tx.delete(self.model, [each.id for each in service.add_all(stock)])
        return [each.id for each in context.tx.find(self.model)]


class Policies(Step):
    def create(self, context: Context, requests: Sequence[Values]) -> None:
        for values in requests:
            same = {name: values[name] for name in ("object_id", "action", "target_tenant")}
            context.tx.delete(RbacPolicy, [twin.id for twin in context.tx.find(RbacPolicy, **same)])
        super().create(context, requests)


class Ports(Step):
    batch = 500
    closes = True

    def create(self, context: Context, requests: Sequence[Values]) -> None:
        context.service(Port).add_all(requests)

    def update(self, context: Context, old: Port, values: Values) -> None:
        if old.device_owner == VIP_OWNER:  # the rest is its load balancer's to say
            values = {name: values[name] for name in values.keys() & {"name", "description", "tags"}}
        super().update(context, old, values)

    def remove(self, context: Context, old: Port) -> None:
        """A router's port may make way for another on its subnet, which routes and floating IPs then use."""
        if role_of(old.device_owner) in (Role.INTERFACE, Role.GATEWAY):
            routers = context.tx.find(Router, gw_port_id=old.id)
            context.tx.update([replace(router, gw_port_id=None) for router in routers])
            [old] = context.tx.update([replace(old, device_id="")])
        context.service(Port).remove(old)


class Gateways(Step):
    def accept(self, item: Item) -> Candidate:
        own = ("network_id", "enable_snat", "external_fixed_ips")
        nested = self.kind.by_api_name.keys() & {f"external_gateway_info.{name}" for name in item}
        added = {name: item[name.partition(".")[2]] for name in nested}
        rest = {
            name: item[name]
            for name in item
            if name not in own and f"external_gateway_info.{name}" not in added
        }
        candidate = accept(self.kind, rest | added)
        if not item["gw_port_id"]:
            raise Malformed("The source lists no port for it.")
        del candidate.values["name"], candidate.values["project_id"]
        candidate.values["gw_port_id"] = parse(Id, item["gw_port_id"], "gw_port_id")
        candidate.values["enable_snat"] = parse(bool, item.get("enable_snat", True), "enable_snat")
        return candidate

    def held(self, context: Context, ids: Collection[str]) -> list[Router]:
        return [router for router in super().held(context, ids) if router.gw_port_id]

    def create(self, context: Context, requests: Sequence[Values]) -> None:
        for values in requests:
            self.update(context, context.service(Router).get(values["id"]), values)

    def update(self, context: Context, old: Router, values: Values) -> None:
        routers, port = context.service(Router), context.service(Port).get(values["gw_port_id"])
        if old.gw_port_id != port.id:
            external_network(context.service(Network), port.network_id)
            subnets = context.tx.find(Subnet, network_id=port.network_id)
            Wiring(context.tx, replace(old, gw_port_id=None)).check_room_for(subnets)
            old = routers.save(old, replace(old, gw_port_id=port.id))
        added = {name: value for name, value in values.items() if self.kind.attributes[name].added_by}
        routers.change(
            old, external_gateway_info=GatewayRequest(port.network_id, values["enable_snat"]), **added
        )

    def remove(self, context: Context, old: Router) -> None:
        context.service(Router).change(old, external_gateway_info=None)


class Routes(Step):
    def accept(self, item: Item) -> Candidate:
        candidate = super().accept(item)
        del candidate.values["name"], candidate.values["project_id"]
        return candidate

    def held(self, context: Context, ids: Collection[str]) -> list[Router]:
        return [router for router in super().held(context, ids) if router.routes]

    def create(self, context: Context, requests: Sequence[Values]) -> None:
        for values in requests:
            self.update(context, context.service(Router).get(values["id"]), values)

    def remove(self, context: Context, old: Router) -> None:
        context.service(Router).change(old, routes=())


class FloatingIps(Step):
    def __init__(self, model: type[Any], inventory: Inventory) -> None:
        super().__init__(model, inventory)
        own = (port for port in inventory.of("port") if port.get("device_owner") == FLOATING_OWNER)
        self._ports = {str(port.get("device_id")): port["id"] for port in own}

    def accept(self, item: Item) -> Candidate:
        if item["id"] not in self._ports:
            raise Malformed("The source lists no port that holds its address.")
        return super().accept(item | {"floating_port_id": self._ports[item["id"]]})

    def create(self, context: Context, requests: Sequence[Values]) -> None:
        for values in requests:
            external_network(context.service(Network), values["floating_network_id"])
            own = context.service(Port).get(values["floating_port_id"])
            held = [(own.network_id, fixed.ip_address) for fixed in own.fixed_ips]
            if (values["floating_network_id"], values.get("floating_ip_address")) not in held:
                raise Malformed(f"Its port {own.id} does not have its address.")
            unpointed = {name: values[name] for name in values if self.kind.attributes[name].stored}
            unpointed |= dict.fromkeys(("port_id", "fixed_ip_address", "router_id"))
            self.update(context, context.tx.insert([FloatingIp(**unpointed)])[0], values)

    def update(self, context: Context, old: FloatingIp, values: Values) -> None:
        values = dict(values)
        if not values.get("port_id"):
            values["fixed_ip_address"] = None
            values.pop("router_id", None)  # its port forwardings choose it
        super().update(context, old, values)


class Balancers(Step):
    def create(self, context: Context, requests: Sequence[Values]) -> None:
        """Each takes over the port that holds its addresses, which Octavia keeps disabled."""
        ports, service = context.service(Port), context.service(LoadBalancer)
        for values in requests:
            port = ports.get(values.get("vip_port_id") or "")
            if values["id"] not in port.device_id:
                raise Conflict("PortInUse", f"Its VIP's port {port.id} belongs to {port.device_id!r}.")
            groups = port.security_groups if port.admin_state_up and not port.device_owner else ()
            ports.save(
                port,
                replace(port, device_owner="", device_id="", admin_state_up=True, security_groups=groups),
            )
            new = service.add(**values)
            service.save(new, replace(new, borrows_port=not port.name.endswith(f"lb-{new.id}")))


class Listeners(Step):
    closes = True


class Quotas(Step):
    def accept(self, item: Item) -> Candidate:
        candidate = Candidate(item, {"id": parse(Text, item["id"], "project_id")})
        for name in sorted(item.keys() - {"id", "project_id", "tenant_id"}):
            if name in DEFAULT_LIMITS:
                candidate.values[name] = parse(Limit, item[name], name)
            elif item[name] not in (UNLIMITED, self.inventory.default_quota.get(name)):
                candidate.losses.append(f"Baryon has no quota of {name[:255]}.")
        return candidate

    def create(self, context: Context, requests: Sequence[Values]) -> None:
        for values in requests:
            self.update(context, context.service(Quota).get(values["id"]), values)

    def update(self, context: Context, old: Quota, values: Values) -> None:
        context.service(Quota).change(old, **values, force=True)


_SPECIAL: dict[type[Any], type[Step]] = {
    SecurityGroup: Groups,
    SecurityGroupRule: Rules,
    DefaultSecurityGroupRule: Templates,
    RbacPolicy: Policies,
    Port: Ports,
    FloatingIp: FloatingIps,
    LoadBalancer: Balancers,
    Listener: Listeners,
    Quota: Quotas,
}


def steps(registry: Registry, inventory: Inventory) -> list[Step]:
    """For the kinds that the source has."""
    found = []
    for service in carried(registry):
        found.append(_SPECIAL.get(service.model, Step)(service.model, inventory))
        if service.model is Port:
            found += [Gateways(Router, inventory, GATEWAY), Routes(Router, inventory, ROUTES)]
    return [step for step in found if step.name in inventory.resources]
