"""The templates of the rules that a new security group starts with."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace

from controller.apps.security.api.security_group_rule import meaning
from controller.model.errors import Conflict
from controller.model.resource import Resource
from controller.model.security_group import (
    EGRESS,
    INGRESS,
    IP_VERSIONS,
    PARENT,
    AddressGroup,
    DefaultSecurityGroupRule,
    RuleFields,
    SecurityGroup,
    SecurityGroupRule,
)
from controller.services.policy import EVERYONE
from controller.services.service import Event, Service, on
from controller.services.validation import Values

_TRAFFIC = {field.name for field in fields(RuleFields)} - {field.name for field in fields(Resource)}
# Anything may leave. The ports of a default group also hear each other.
_STOCK: Sequence[Values] = [
    kind
    | {"ethertype": ethertype, "used_in_default_sg": True}
    | {"description": f"Legacy default SG rule for {kind['direction']} traffic"}
    for kind in (
        {"direction": EGRESS},
        {"direction": INGRESS, "remote_group_id": PARENT, "used_in_non_default_sg": False},
    )
    for ethertype in IP_VERSIONS
]
# Marks that the stock templates were made, so that an admin can delete them for good.
_STOCKED = "stocked/default_security_group_rules"


class DefaultRuleService(Service[DefaultSecurityGroupRule]):
    model = DefaultSecurityGroupRule
    paths = ("/v2.0/default-security-group-rules",)
    extensions = (("security-groups-default-rules", "Default rules for security groups"),)
    operations = frozenset({"list", "show", "create", "delete"})
    readers = EVERYONE
    admin_only = True

    def owed(self, filters: Mapping[str, Sequence[str]]) -> Sequence[Values]:
        return [] if self.tx.cursor(_STOCKED) else _STOCK

    def add_all(self, requests: Sequence[Values]) -> list[DefaultSecurityGroupRule]:
        stock = self._templates()
        return stock if requests is _STOCK else super().add_all(requests)

    def build(self, values: Values) -> DefaultSecurityGroupRule:
        template = replace(DefaultSecurityGroupRule(**values), project_id="")
        rule = self._as_rule(template)
        for other in self._templates():
            in_one_group = (other.used_in_default_sg and template.used_in_default_sg) or (
                other.used_in_non_default_sg and template.used_in_non_default_sg
            )
            if in_one_group and meaning(self._as_rule(other)) == meaning(rule):
                message = f"Default security group rule already exists. Rule id is {other.id}."
                raise Conflict("DefaultSecurityGroupRuleExists", message)
        return replace(template, **{name: getattr(rule, name) for name in _TRAFFIC})

    def rules_for(self, group: SecurityGroup) -> list[Values]:
        return [
            _rule_values(template, group.id) | {"project_id": group.project_id}
            for template in self._templates()
            if (template.used_in_non_default_sg if group.default_of is None else template.used_in_default_sg)
        ]

    @on(Event.DELETING, SecurityGroup)
    def hold_group(self, group: SecurityGroup) -> None:
        self._check_unused(group, remote_group_id=group.id)

    @on(Event.DELETING, AddressGroup)
    def hold_address_group(self, group: AddressGroup) -> None:
        self._check_unused(group, remote_address_group_id=group.id)

    def _check_unused(self, group: Resource, **reference: str) -> None:
        for template in self.tx.find(DefaultSecurityGroupRule, **reference):
            message = f"Group {group.id} is in use by the default rule {template.id}. Delete that first."
            raise Conflict(f"{type(group).__name__}InUse", message)

    def _templates(self) -> list[DefaultSecurityGroupRule]:
        if stock := self.owed({}):
            self.tx.move_cursor(_STOCKED, 1)
            return self.tx.insert([DefaultSecurityGroupRule(id=str(uuid.uuid4()), **each) for each in stock])
        return self.tx.find(DefaultSecurityGroupRule)

    def _as_rule(self, template: DefaultSecurityGroupRule) -> SecurityGroupRule:
        """The rule that it would give, checked like any other."""
        return self.context.service(SecurityGroupRule).build(_rule_values(template, PARENT) | {"id": ""})


def _rule_values(template: DefaultSecurityGroupRule, group_id: str) -> Values:
    remote = group_id if template.remote_group_id == PARENT else template.remote_group_id
    traffic = {name: getattr(template, name) for name in _TRAFFIC}
    return traffic | {"security_group_id": group_id, "remote_group_id": remote}
