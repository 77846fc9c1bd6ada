"""`qos_policy_id` on networks, ports, floating IPs and routers' gateways."""

from collections.abc import Sequence
from typing import Any, TypeVar

from baryon_plugins.qos.flows.limits import takes_networks_policy
from baryon_plugins.qos.model import (
    Binding,
    FloatingIpBinding,
    GatewayBinding,
    NetworkBinding,
    PortBinding,
    QosPolicy,
)
from controller.model.errors import Conflict, InvalidInput
from controller.model.floatingip import FloatingIp
from controller.model.network import Network
from controller.model.port import Port
from controller.model.router import Router
from controller.model.router_port import Role, role_of
from controller.services.service import Addon
from controller.services.validation import Values

B = TypeVar("B", bound=Binding)


def check_can_be_limited(port: Port) -> None:
    if role_of(port.device_owner) is Role.INTERFACE:
        raise Conflict(
            "QosRuleNotSupported",
            f"Port {port.id} cannot be a router's interface and have a QoS policy: an interface is on every "
            "node, so no one meter sees its traffic. Put the policy on the instances' ports or the gateway.",
        )


class _Bindings(Addon[B]):
    def revise(self, resource: Any, old: B | None, values: Values) -> B:
        new, held = super().revise(resource, old, values), old.qos_policy_id if old else None
        if new.qos_policy_id != held:
            policies = self.context.service(QosPolicy)
            if held and not policies.find(policies.table.c.id == held):
                why = f"Only an admin may remove QoS policy {held}, which is not shared with you."
                self.caller.authorize(policies.permission("get"), why=why)
            if new.qos_policy_id:
                policies.get(new.qos_policy_id)
        return new

    def _of_networks(self, network_ids: list[str]) -> list[Values]:
        found = {
            each.id: each.qos_policy_id for each in self.tx.among(NetworkBinding, "id", set(network_ids))
        }
        return [{"qos_network_policy_id": found.get(each)} for each in network_ids]


class NetworkBindings(_Bindings[NetworkBinding]):
    model = NetworkBinding

    def revise(self, resource: Network, old: NetworkBinding | None, values: Values) -> NetworkBinding:
        if old is None and not values.get("qos_policy_id"):
            for default in self.tx.find(QosPolicy, project_id=resource.project_id, is_default=True):
                return NetworkBinding(id=resource.id, qos_policy_id=default.id)
        return super().revise(resource, old, values)


class PortBindings(_Bindings[PortBinding]):
    model = PortBinding

    def revise(self, resource: Port, old: PortBinding | None, values: Values) -> PortBinding:
        new = super().revise(resource, old, values)
        if new.qos_policy_id:
            check_can_be_limited(resource)
        return new

    def derive(self, resources: Sequence[Port]) -> Sequence[Values]:
        return self._of_networks(
            [port.network_id if takes_networks_policy(port.device_owner) else "" for port in resources]
        )


class FloatingIpBindings(_Bindings[FloatingIpBinding]):
    model = FloatingIpBinding

    def derive(self, resources: Sequence[FloatingIp]) -> Sequence[Values]:
        return self._of_networks([floating.floating_network_id for floating in resources])


class GatewayBindings(_Bindings[GatewayBinding]):
    model = GatewayBinding

    def revise(self, resource: Router, old: GatewayBinding | None, values: Values) -> GatewayBinding:
        new = super().revise(resource, old, values)
        if new.qos_policy_id and not resource.gw_port_id:
            raise InvalidInput("qos_policy_id", f"router {resource.id} has no gateway to put it on")
        return new
