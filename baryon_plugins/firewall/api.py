"""The rules of FWaaS v2's API."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, TypeVar

from baryon_plugins.firewall.model import (
    INACTIVE,
    MAX_RULES,
    PENDING_CREATE,
    FirewallGroup,
    FirewallPolicy,
    FirewallRule,
    Shareable,
)
from controller.model.errors import BadRequest, Conflict, InvalidInput, NotFound
from controller.model.port import Port
from controller.model.protocols import ANY_PROTOCOL, ICMP_PROTOCOLS, IPV6_PROTOCOLS, NUMBERS
from controller.model.resource import DOWN
from controller.model.router_port import Role, role_of
from controller.model.values import ANY_CASE, Text, closed
from controller.services.policy import ACROSS_PROJECTS
from controller.services.service import Event, Service, action, on
from controller.services.validation import Values
from controller.services.views import render
from controller.store.tables import rows_of
from controller.store.transaction import Condition, Transaction

S = TypeVar("S", bound=Shareable)

_POLICY_REPLY: dict[str, Any] = {
    **dict.fromkeys(("id", "name", "description", "project_id", "tenant_id"), str),
    **dict.fromkeys(("shared", "audited"), bool),
    "firewall_rules": tuple[str, ...],
}


@closed
@dataclass(frozen=True, slots=True, kw_only=True)
class RuleRemoval:
    firewall_rule_id: Annotated[Text, ANY_CASE] | None = None
    # Neutron takes these here too, and ignores them.
    insert_before: Annotated[Text, ANY_CASE] | None = None
    insert_after: Annotated[Text, ANY_CASE] | None = None


@closed
@dataclass(frozen=True, slots=True, kw_only=True)
class RuleInsertion(RuleRemoval):
    pass


def _holders(tx: Transaction, model: type[S], field: str, ids: Collection[str]) -> list[S]:
    """The resources, of any project, whose list has one of the ids."""
    rows, wanted = rows_of(model, field), list(ids)
    owners = rows.select().with_only_columns(rows.c.owner_id)
    # A statement takes only so many values.
    chunks = (wanted[start : start + MAX_RULES] for start in range(0, len(wanted), MAX_RULES))
    found = {each for chunk in chunks for each in tx.scalars(owners.where(rows.c.value.in_(chunk)))}
    return sorted(tx.among(model, "id", found), key=lambda each: each.key)


class ShareableService(Service[S]):
    def shared_with_caller(self) -> Condition:
        return self.table.c.shared


class FirewallRuleService(ShareableService[FirewallRule]):
    model = FirewallRule
    paths = ("/v2.0/fwaas/firewall_rules",)

    def checked(self, rule: FirewallRule) -> FirewallRule:
        for address in (rule.source_ip_address, rule.destination_ip_address):
            if address and (":" in address) != (rule.ip_version == 6):
                message = f"The address {address} does not agree with ip_version {rule.ip_version}."
                raise BadRequest("FirewallIpAddressConflict", message)
        if rule.ip_version == 4 and rule.ip_protocol in IPV6_PROTOCOLS:
            raise InvalidInput("protocol", f"{rule.protocol} needs ip_version 6")
        if not (rule.source_port or rule.destination_port):
            return rule
        if rule.ip_protocol == ANY_PROTOCOL:
            message = "A source or destination port requires a protocol: tcp or udp."
            raise BadRequest("FirewallRuleWithPortWithoutProtocolInvalid", message)
        if rule.ip_protocol in ICMP_PROTOCOLS:
            message = "Source and destination ports are not allowed when the protocol is ICMP."
            raise BadRequest("FirewallRuleInvalidICMPParameter", message)
        # Not every conntrack keeps the ports of the others.
        if rule.ip_protocol not in (NUMBERS["tcp"], NUMBERS["udp"]):
            raise InvalidInput(
                "protocol", f"ports can be matched for tcp and udp only, not for {rule.protocol}"
            )
        return rule

    def revise(self, old: FirewallRule, values: Values) -> FirewallRule:
        new, policies = super().revise(old, values), self.context.service(FirewallPolicy)
        for policy in self._policies_with(old.id):
            if not new.shared and (policy.shared or policy.project_id != new.project_id):
                message = f"Firewall rule {old.id} must stay shared: firewall policy {policy.id} uses it."
                raise Conflict("FirewallRuleInUse", message)
            if new != old:
                policies.save(policy, replace(policy, audited=False))
        return new

    def release(self, resource: FirewallRule) -> None:
        if policies := self._policies_with(resource.id):
            message = f"Firewall rule {resource.id} is being used. Remove it from policy {policies[0].id}."
            raise Conflict("FirewallRuleInUse", message)

    def derive(self, resources: Sequence[FirewallRule]) -> Sequence[Values]:
        places: dict[str, dict[str, int]] = {rule.id: {} for rule in resources}
        getting = FirewallPolicyService.permission("get")
        for policy in _holders(self.tx, FirewallPolicy, "firewall_rules", places):
            if policy.shared or self.caller.may(getting, policy.project_id):
                for position, rule_id in enumerate(policy.firewall_rules, 1):
                    places.get(rule_id, {})[policy.id] = position
        return [
            {
                "firewall_policy_id": tuple(found) or None,
                "position": next(iter(found.values())) if len(found) == 1 else None,
            }
            for found in (places[rule.id] for rule in resources)
        ]

    def narrow(self, name: str, texts: Sequence[str]) -> Condition | None:
        if name != "firewall_policy_id":
            return None
        policies, rows = self.context.service(FirewallPolicy), rows_of(FirewallPolicy, "firewall_rules")
        seen = [each.id for each in policies.find(policies.table.c.id.in_([text.lower() for text in texts]))]
        return self.table.c.id.in_(
            rows.select().with_only_columns(rows.c.value).where(rows.c.owner_id.in_(seen))
        )

    def _policies_with(self, rule_id: str) -> list[FirewallPolicy]:
        return _holders(self.tx, FirewallPolicy, "firewall_rules", [rule_id])


class FirewallPolicyService(ShareableService[FirewallPolicy]):
    model = FirewallPolicy
    paths = ("/v2.0/fwaas/firewall_policies",)

    def build(self, values: Values) -> FirewallPolicy:
        policy = FirewallPolicy(**values)
        self._check_rules(policy, policy.firewall_rules)
        return policy

    def revise(self, old: FirewallPolicy, values: Values) -> FirewallPolicy:
        new = replace(replace(old, audited=False), **values)
        self._check_rules(new, values.get("firewall_rules", ()))
        if new.shared and not old.shared:
            for rule in self.tx.among(FirewallRule, "id", new.firewall_rules):
                if not rule.shared:
                    message = f"Before sharing firewall policy {new.id}, share its rule {rule.id}."
                    raise Conflict("FirewallPolicySharingConflict", message)
        for group in self._groups_with(old):
            if not new.serves(group.project_id):
                message = f"Firewall policy {old.id} must stay shared: firewall group {group.id} uses it."
                raise Conflict("FirewallPolicyInUse", message)
        return new

    def release(self, resource: FirewallPolicy) -> None:
        if groups := self._groups_with(resource):
            message = f"Firewall policy {resource.id} is being used by firewall group {groups[0].id}."
            raise Conflict("FirewallPolicyInUse", message)

    @action(gives=_POLICY_REPLY)
    def insert_rule(self, policy: FirewallPolicy, request: RuleInsertion) -> Values:
        rule_id, rules = self._rule_named(request), list(policy.firewall_rules)
        if rule_id in rules:
            message = f"Firewall rule {rule_id} is already associated with firewall policy {policy.id}."
            raise Conflict("FirewallRuleAlreadyAssociated", message)
        if len(rules) == MAX_RULES:
            raise InvalidInput("firewall_rules", f"a policy has at most {MAX_RULES}")
        beside = request.insert_before or request.insert_after
        rules.insert(self._index(policy, beside) + (not request.insert_before) if beside else 0, rule_id)
        return self._with_rules(policy, rules)

    @action(gives=_POLICY_REPLY)
    def remove_rule(self, policy: FirewallPolicy, request: RuleRemoval) -> Values:
        rules = list(policy.firewall_rules)
        del rules[self._index(policy, self._rule_named(request))]
        return self._with_rules(policy, rules)

    def _rule_named(self, request: RuleRemoval) -> str:
        if not request.firewall_rule_id:
            raise BadRequest("FirewallRuleInfoMissing", "Name the rule with firewall_rule_id.")
        return self.context.service(FirewallRule).get(request.firewall_rule_id).id

    def _index(self, policy: FirewallPolicy, rule_id: str) -> int:
        if rule_id not in policy.firewall_rules:
            message = f"Firewall rule {rule_id} is not associated with firewall policy {policy.id}."
            raise BadRequest("FirewallRuleNotAssociatedWithPolicy", message)
        return policy.firewall_rules.index(rule_id)

    def _with_rules(self, policy: FirewallPolicy, rule_ids: list[str]) -> Values:
        [view] = render(self, [self.change(policy, firewall_rules=tuple(rule_ids))])
        return {name: view[name] for name in _POLICY_REPLY}

    def _check_rules(self, policy: FirewallPolicy, rule_ids: Sequence[str]) -> None:
        rules = self.context.service(FirewallRule)
        seen = {rule.id: rule for rule in rules.find(rules.table.c.id.in_(rule_ids))}
        for rule_id in rule_ids:
            if (rule := seen.get(rule_id)) is None:
                raise rules.not_found(rule_id)
            if policy.shared and not rule.shared:
                message = f"A shared firewall policy takes only shared rules, and {rule.id} is not shared."
                raise NotFound("FirewallRuleSharingConflict", message)
            if not rule.serves(policy.project_id):
                message = f"Firewall rule {rule.id} is not shared, and belongs to project {rule.project_id}."
                raise Conflict("FirewallRuleConflict", message)

    def _groups_with(self, policy: FirewallPolicy) -> list[FirewallGroup]:
        return [
            *self.tx.find(FirewallGroup, ingress_firewall_policy_id=policy.id),
            *self.tx.find(FirewallGroup, egress_firewall_policy_id=policy.id),
        ]


class FirewallGroupService(ShareableService[FirewallGroup]):
    model = FirewallGroup
    paths = ("/v2.0/fwaas/firewall_groups",)
    extensions = (("fwaas_v2", "FWaaS v2"),)

    def build(self, values: Values) -> FirewallGroup:
        group = self._checked(FirewallGroup(**values), ())
        status = PENDING_CREATE if group.ports else INACTIVE
        return replace(group, status=status if group.admin_state_up else DOWN)

    def revise(self, old: FirewallGroup, values: Values) -> FirewallGroup:
        return self._checked(replace(old, **values), set(old.ports))

    def release(self, resource: FirewallGroup) -> None:
        if resource.ports:
            message = f"Firewall group {resource.id} is still active. Take it off its ports first."
            raise Conflict("FirewallGroupInUse", message)

    @on(Event.UPDATED, Port)
    def keep_filterable(self, old: Port, new: Port) -> None:
        if _can_be_guarded(old) and not _can_be_guarded(new) and (groups := self._groups_with([new.id])):
            message = (
                f"Port {new.id} is in firewall group {groups[0].id}, which needs a router's interface or an "
                "instance's port with port security. Take it out of the group first."
            )
            raise Conflict("FirewallGroupPortInUse", message)

    @on(Event.DELETING, Port)
    def forget_port(self, port: Port) -> None:
        for group in self._groups_with([port.id]):
            self.save(group, replace(group, ports=tuple(each for each in group.ports if each != port.id)))

    def _checked(self, group: FirewallGroup, old_ports: Collection[str]) -> FirewallGroup:
        for policy_id in sorted(group.policy_ids):
            if not self.context.service(FirewallPolicy).get(policy_id).serves(group.project_id):
                message = f"Firewall policy {policy_id} is neither project {group.project_id}'s nor shared."
                raise NotFound("FirewallPolicyConflict", message)
        added = [each for each in group.ports if each not in old_ports]
        ports = self.context.service(Port)
        seen = {port.id: port for port in ports.find(ports.table.c.id.in_(added))}
        for port_id in added:
            self._check_port(seen.get(port_id) or ports.get(port_id), group)
        if taken := {each for other in self._groups_with(added) for each in other.ports} & set(added):
            message = f"Already in another firewall group: port {', '.join(sorted(taken))}."
            raise Conflict("FirewallGroupPortInUse", message)
        return group

    def _check_port(self, port: Port, group: FirewallGroup) -> None:
        if port.project_id != group.project_id and not self.caller.may(ACROSS_PROJECTS):
            message = f"Port {port.id} belongs to another project than the firewall group."
            raise Conflict("FirewallGroupPortInvalidProject", message)
        if _can_be_guarded(port):
            return
        if port.trusted:
            message = (
                f"Port {port.id} is owned by {port.device_owner}. "
                "A firewall group takes routers' interfaces and instances' ports."
            )
            raise Conflict("FirewallGroupPortInvalid", message)
        message = f"Port {port.id} has no port security, without which a firewall cannot filter it."
        raise Conflict("FirewallGroupPortNotSupported", message)

    def _groups_with(self, port_ids: Collection[str]) -> list[FirewallGroup]:
        return _holders(self.tx, FirewallGroup, "ports", port_ids)


def _can_be_guarded(port: Port) -> bool:
    return (port.filtered and not port.trusted) or role_of(port.device_owner) is Role.INTERFACE
