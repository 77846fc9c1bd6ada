"""How RBAC policies and quotas are imported."""

from collections.abc import Sequence
from typing import Any

from controller.importing.accepting import AcceptedItem
from controller.importing.inventory import Inventory
from controller.importing.report import Item
from controller.importing.step import ImportStep
from controller.model.quota import DEFAULT_LIMITS, UNLIMITED, Limit, Quota
from controller.model.rbac_policy import AS_EXTERNAL, AS_SHARED, RbacPolicy
from controller.model.subnet import Subnet
from controller.model.values import Text
from controller.services.service import Context, Registry
from controller.services.sharing import SharingService
from controller.services.validation import Values, parse


def translate(inventory: Inventory) -> None:
    """A flag would open its resource to every project, but is also shown for a policy that names one."""
    policies = inventory.of("rbac_policy")
    policies.sort(key=lambda policy: policy["object_type"] == "subnetpool")  # after its address scope
    for policy in policies:
        policy["target_tenant"] = policy.pop("target_project", None) or policy.get("target_tenant")
    items = {item["id"]: item for listed in inventory.resources.values() for item in listed}
    for policy in policies:
        flag = {AS_SHARED: "shared", AS_EXTERNAL: "router:external"}.get(policy["action"], "")
        items.get(policy["object_id"], {}).pop(flag, None)


class Policies(ImportStep):
    model = RbacPolicy
    before = (Subnet,)  # they make networks external
    refers = ("object_id",)

    @classmethod
    def needs(cls, registry: Registry) -> list[type[Any]]:
        return [model for model, each in registry.services.items() if issubclass(each, SharingService)]

    def create(self, context: Context, requests: Sequence[Values]) -> None:
        for values in requests:
            same = {name: values[name] for name in ("object_id", "action", "target_tenant")}
            context.tx.delete(RbacPolicy, [twin.id for twin in context.tx.find(RbacPolicy, **same)])
        super().create(context, requests)


class Quotas(ImportStep):
    model = Quota

    def accept(self, item: Item) -> AcceptedItem:
        candidate = AcceptedItem(item, {"id": parse(Text, item["id"], "project_id")})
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


STEPS = (Policies, Quotas)
