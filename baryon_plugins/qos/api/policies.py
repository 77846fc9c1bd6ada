"""Policies: an admin writes them, and whoever may use one reads it."""

from collections.abc import Sequence

from baryon_plugins.qos.api.bindings import check_can_be_limited
from baryon_plugins.qos.model import BINDINGS, RULE_TYPES, GatewayBinding, PortBinding, QosPolicy
from controller.model.declaration import KINDS, NOBODY
from controller.model.errors import BadRequest, Conflict
from controller.model.port import Port
from controller.model.router import Router
from controller.services.policy import ADMINS
from controller.services.service import Event, action, on
from controller.services.sharing import SharingService
from controller.services.validation import Values


def _unsupported(rule_type: str) -> BadRequest:
    return BadRequest(
        "QosRuleNotSupported",
        f"Rule {rule_type} is not supported: Baryon can cap a rate, but not guarantee one. "
        f"It enforces {', '.join(RULE_TYPES)}.",
    )


class PolicyService(SharingService[QosPolicy]):
    model = QosPolicy
    # Neutron also serves a policy's tags below the second.
    paths = ("/v2.0/qos/policies", "/v2.0/policies")
    users_must_be_named = True
    writers, rule_noun = ADMINS, "policy"
    wrappers = ("policy", "policies")
    extensions = (
        ("qos", "Quality of Service"),
        ("qos-default", "QoS default policy"),
        ("qos-fip", "Floating IP QoS"),
        ("qos-fip-network-policy", "QoS floating IP network policy ID"),
        ("qos-gateway-ip", "Router gateway IP QoS"),
        ("qos-port-network-policy", "QoS port network policy ID"),
        ("qos-rules-alias", "Quality of Service rules alias API"),
    )

    def checked(self, policy: QosPolicy) -> QosPolicy:
        if policy.is_default and (others := self.tx.twins(policy, "project_id", "is_default")):
            message = f"Project {policy.project_id} already has a default QoS policy: {others[0].id}."
            raise Conflict("QoSPolicyDefaultAlreadyExists", message)
        return policy

    def release(self, resource: QosPolicy) -> None:
        for kind, model in BINDINGS.items():
            for binding in self.tx.find(model, qos_policy_id=resource.id):
                raise Conflict("QosPolicyInUse", f"QoS policy {resource.id} is used by {kind} {binding.id}.")
        for rules in RULE_TYPES.values():
            self.tx.delete(rules, [rule.id for rule in self.tx.find(rules, qos_policy_id=resource.id)])

    def derive(self, resources: Sequence[QosPolicy]) -> Sequence[Values]:
        rules: dict[str, list[Values]] = {policy.id: [] for policy in resources}
        for rule_type, model in RULE_TYPES.items():
            shown = [field.name for field in KINDS[model].stored if field.read is not NOBODY]
            for rule in self.tx.among(model, "qos_policy_id", rules):
                rules[rule.qos_policy_id].append(
                    {name: getattr(rule, name) for name in shown} | {"type": rule_type}
                )
        return [{"rules": tuple(rules[policy.id])} for policy in resources]

    @action("POST", path="minimum_bandwidth_rules")
    def refuse_minimum_bandwidth(self, policy: QosPolicy, body: object) -> None:
        raise _unsupported("minimum_bandwidth")

    @action("POST", path="minimum_packet_rate_rules")
    def refuse_minimum_packet_rate(self, policy: QosPolicy, body: object) -> None:
        raise _unsupported("minimum_packet_rate")

    @on(Event.UPDATED, Router)
    def go_with_gateway(self, old: Router, new: Router) -> None:
        if not new.gw_port_id and self.tx.get(GatewayBinding, new.id):
            self.tx.delete(GatewayBinding, [new.id])

    @on(Event.UPDATED, Port)
    def keep_off_interfaces(self, old: Port, new: Port) -> None:
        if new.device_owner != old.device_owner and self.tx.get(PortBinding, new.id):
            check_can_be_limited(new)
