"""How security groups and their rules are imported."""

from collections.abc import Sequence

from controller.importing.inventory import Inventory
from controller.importing.report import Item
from controller.importing.step import ImportStep
from controller.model.errors import Conflict
from controller.model.network import Network
from controller.model.port import Port
from controller.model.security_group import (
    AddressGroup,
    DefaultSecurityGroupRule,
    SecurityGroup,
    SecurityGroupRule,
)
from controller.services.service import Context
from controller.services.shared_rules import DEFAULT_NAME
from controller.services.validation import Values


class AddressGroups(ImportStep):
    model = AddressGroup
    set_directly = ("addresses",)

    def close(self, context: Context, old: AddressGroup, item: Item) -> None:
        wanted = set(map(str, item.get("addresses") or ()))
        self.set_list(context, old, "addresses", tuple(each for each in old.addresses if each in wanted))


class Groups(ImportStep):
    """They start with no rules, since those have ids to keep."""

    model = SecurityGroup
    before = (Network,)  # a project's first network would make it a default group
    made_when_listed = True

    def __init__(self, inventory: Inventory) -> None:
        super().__init__(inventory)
        named = (item for item in reversed(self.items) if item.get("name") == DEFAULT_NAME)
        self._defaults = {str(item.get("project_id") or item.get("tenant_id")): item["id"] for item in named}

    def in_the_way(self, context: Context, values: Values) -> list[SecurityGroup]:
        """The target makes a project's default group as soon as someone looks for it."""
        if not self._is_default(values):
            return []
        held = context.tx.find(SecurityGroup, default_of=values["project_id"])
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


class Rules(ImportStep):
    model = SecurityGroupRule
    filters = True
    batch = 500

    def batch_key(self, values: Values) -> str:
        return str(values["security_group_id"])

    def create(self, context: Context, requests: Sequence[Values]) -> None:
        context.service(self.model).add_all(requests)


class Templates(ImportStep):
    """The source's replace the target's, which would add to what new groups let through."""

    model = DefaultSecurityGroupRule
    after, before = (SecurityGroup,), (Network,)
    filters = True
    refers = ("remote_group_id",)

    def superseded(self, context: Context) -> list[str]:
        service = context.service(self.model)
        if stock := service.owed({}):
            context.tx.delete(self.model, [each.id for each in service.add_all(stock)])
        return [each.id for each in context.tx.find(self.model)]


STEPS = (AddressGroups, Groups, Rules, Templates)
