"""Security groups, the rules that they start with, and each project's default one."""

from collections.abc import Mapping, Sequence

from controller.apps.security.api.default_rule import DefaultRuleService
from controller.model.errors import Conflict
from controller.model.network import Network
from controller.model.port import Port
from controller.model.security_group import SecurityGroup, SecurityGroupRule
from controller.services.policy import ACROSS_PROJECTS
from controller.services.service import Event, on
from controller.services.shared_rules import DEFAULT_NAME, default_group, default_group_values
from controller.services.sharing import SharingService
from controller.services.validation import Values
from controller.services.views import ApiView, render
from controller.store.tables import rows_of


class SecurityGroupService(SharingService[SecurityGroup]):
    model = SecurityGroup
    paths = ("/v2.0/security-groups",)
    brings = (SecurityGroupRule,)
    extensions = (
        ("security-group", "security-group"),
        ("stateful-security-group", "Stateful security group"),
        ("port-security", "Port Security"),
        ("port-security-groups-filtering", "Port filtering on security groups"),
        ("allowed-address-pairs", "Allowed Address Pairs"),
    )

    def owed(self, filters: Mapping[str, Sequence[str]]) -> Sequence[Values]:
        [project_id, *_] = filters.get("project_id") or filters.get("tenant_id") or [self.caller.project_id]
        if self.settings.follow_neutron or not (
            project_id and self.caller.may(self.permission("get"), project_id)
        ):
            return []
        has_one = self.tx.find(SecurityGroup, default_of=project_id)
        return [] if has_one else [default_group_values(project_id)]

    def build(self, values: Values) -> SecurityGroup:
        if "default_of" not in values:
            _check_name(values.get("name", ""))
            default_group(self.context, values["project_id"])
        return SecurityGroup(**values)

    def store_new(self, requests: Sequence[Values]) -> list[SecurityGroup]:
        groups = super().store_new(requests)
        for group in groups:
            if rules := DefaultRuleService(self.context.elevated()).rules_for(group):
                self.context.elevated().service(SecurityGroupRule).add_all(rules)
        return groups

    def revise(self, old: SecurityGroup, values: Values) -> SecurityGroup:
        new = super().revise(old, values)
        if new.name != old.name:
            if old.default_of is not None:
                raise Conflict("SecurityGroupCannotUpdateDefault", "A default security group keeps its name.")
            _check_name(new.name)
        if new.stateful != old.stateful:
            self._check_unused(old, "changing whether it is stateful")
        return new

    def release(self, resource: SecurityGroup) -> None:
        self._check_unused(resource, "deleting it")
        if resource.default_of is not None and not self.caller.may(ACROSS_PROJECTS):
            message = "Only an admin may delete a project's default security group."
            raise Conflict("SecurityGroupCannotRemoveDefault", message)
        rules = self.context.elevated().service(SecurityGroupRule)
        columns = rules.table.c
        for rule in rules.find(
            (columns.security_group_id == resource.id) | (columns.remote_group_id == resource.id)
        ):
            rules.remove(rule)

    def derive(self, resources: Sequence[SecurityGroup]) -> Sequence[Values]:
        views: dict[str, list[ApiView]] = {group.id: [] for group in resources}
        rules = self.tx.among(SecurityGroupRule, "security_group_id", views)
        for view in render(self.context.service(SecurityGroupRule), rules):
            views[view["security_group_id"]].append(view)
        return [{"security_group_rules": tuple(views[group.id])} for group in resources]

    @on(Event.CREATED, Network)
    def welcome_project(self, network: Network) -> None:
        if not self.settings.follow_neutron:
            default_group(self.context, network.project_id)

    def _check_unused(self, group: SecurityGroup, change: str) -> None:
        rows = rows_of(Port, "security_groups")
        for port_id in self.tx.scalars(rows.select().where(rows.c.value == group.id).limit(1)):
            raise Conflict(
                "SecurityGroupInUse",
                f"Security Group {group.id} in use. Take it off ports such as {port_id} before {change}.",
            )


def _check_name(name: str) -> None:
    if name.lower() == DEFAULT_NAME:
        message = "Default security group already exists. Give this one another name."
        raise Conflict("SecurityGroupDefaultAlreadyExists", message)
