"""A policy's rules, which whoever sees the policy may read."""

from typing import TypeVar

from baryon_plugins.qos.model import (
    BandwidthLimitRule,
    DscpMarkingRule,
    PacketRateLimitRule,
    QosPolicy,
    QosRule,
)
from controller.model.errors import Conflict, NotFound
from controller.services.policy import ADMINS
from controller.services.service import Service
from controller.services.validation import Values

AnyRule = TypeVar("AnyRule", bound=QosRule)


def _nested(singular: str) -> tuple[str, ...]:
    return (f"/v2.0/qos/policies/{{qos_policy_id}}/{singular}s",)


def _aliases(singular: str) -> dict[str, str]:
    """Neutron's reference writes the path with underscores, and its clients with hyphens."""
    key = f"alias_{singular}"
    return {f"/v2.0/qos/{name}s": key for name in (key, key.replace("_", "-"))}


class RuleService(Service[AnyRule]):
    operations = frozenset({"list", "show", "create", "update", "delete"})
    writers = ADMINS
    belongs_to = "qos_policy_id"

    @classmethod
    def rule_for(cls, operation: str) -> str:
        return super().rule_for(f"{operation}_policy")

    def not_found(self, id_: str) -> NotFound:
        return NotFound("QosRuleNotFound", f"QoS rule {id_} could not be found.")

    def build(self, values: Values) -> AnyRule:
        policy = self.context.service(QosPolicy).get(values["qos_policy_id"])
        self.tx.update([policy])  # it shows its rules, so its revision changes with them
        return super().build(values | {"project_id": policy.project_id})

    def revise(self, old: AnyRule, values: Values) -> AnyRule:
        if (new := super().revise(old, values)) != old:
            self.tx.update([self.parent_of(new)])
        return new

    def checked(self, rule: AnyRule) -> AnyRule:
        for other in self.tx.twins(rule, *self.kind.unique[0]):
            what = f"{getattr(rule, 'direction', '')} {self.kind.singular}".strip()
            message = f"QoS policy {rule.qos_policy_id} already has its {what}: {other.id}. Change that."
            raise Conflict("QoSRulesConflict", message)
        return rule

    def release(self, resource: AnyRule) -> None:
        self.tx.update([self.parent_of(resource)])


class BandwidthLimitService(RuleService[BandwidthLimitRule]):
    model = BandwidthLimitRule
    paths, shortcuts = _nested("bandwidth_limit_rule"), _aliases("bandwidth_limit_rule")
    extensions = (("qos-bw-limit-direction", "Direction for QoS bandwidth limit rule"),)


class PacketRateLimitService(RuleService[PacketRateLimitRule]):
    model = PacketRateLimitRule
    paths, shortcuts = _nested("packet_rate_limit_rule"), _aliases("packet_rate_limit_rule")
    extensions = (("qos-pps", "QoS Rule Type Packet per Second Extension"),)


class DscpMarkingService(RuleService[DscpMarkingRule]):
    model = DscpMarkingRule
    paths, shortcuts = _nested("dscp_marking_rule"), _aliases("dscp_marking_rule")
