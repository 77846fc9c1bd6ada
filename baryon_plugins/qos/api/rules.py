"""A policy's rules, which whoever sees the policy may read."""

from dataclasses import replace
from typing import Any, TypeVar

import sqlalchemy as sa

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
from controller.store.transaction import Condition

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

    def shared_with_caller(self) -> Condition:
        policies = self._policies
        return self.table.c.qos_policy_id.in_(sa.select(policies.table.c.id).where(policies.visible()))

    @classmethod
    def rule_for(cls, operation: str) -> str:
        return super().rule_for(f"{operation}_policy")

    def not_found(self, id_: str) -> NotFound:
        return NotFound("QosRuleNotFound", f"QoS rule {id_} could not be found.")

    def build(self, values: Values) -> AnyRule:
        policy = self._policies.get(values["qos_policy_id"])
        return self._admitted(super().build(values | {"project_id": policy.project_id}))

    def revise(self, old: AnyRule, values: Values) -> AnyRule:
        new = replace(old, **values)
        return new if new == old else self._admitted(new)

    def release(self, resource: AnyRule) -> None:
        self._touch_policy(resource)

    @property
    def _policies(self) -> Service[QosPolicy]:
        return self.context.service(QosPolicy)

    def _admitted(self, rule: AnyRule) -> AnyRule:
        [fields] = self.kind.unique
        same: dict[str, Any] = {name: getattr(rule, name) for name in fields}
        for other in self.tx.find(self.model, **same):
            if other.id != rule.id:
                what = f"{same.get('direction', '')} {self.kind.singular}".strip()
                message = f"QoS policy {rule.qos_policy_id} already has its {what}: {other.id}. Change that."
                raise Conflict("QoSRulesConflict", message)
        self._touch_policy(rule)
        return rule

    def _touch_policy(self, rule: AnyRule) -> None:
        """A policy shows its rules, so its revision changes with them."""
        self.tx.update([self._policies.get(rule.qos_policy_id)])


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
