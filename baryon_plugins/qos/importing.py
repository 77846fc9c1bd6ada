"""How rules are imported, and what an import says of Neutron's other types."""

from baryon_plugins.qos.model import RULE_TYPES, QosPolicy
from controller.importing.accepting import AcceptedItem
from controller.importing.inventory import Inventory
from controller.importing.report import Item, RemarkKind
from controller.importing.step import ImportStep


def translate(inventory: Inventory) -> None:
    """A policy shows all of its rules, also those of types that were not asked for."""
    if inventory.is_partial:
        for rule in (rule for policy in inventory.of("qos_policy") for rule in policy.get("rules", ())):
            inventory.resources.setdefault(f"{rule['type']}_rule", []).append(rule)
    elif "bandwidth_limit_rule" in inventory.resources:
        for policy in inventory.of("qos_policy"):
            for rule in policy.get("rules", ()):
                if (kind := f"{rule['type']}_rule") not in inventory.resources:
                    reason = f"Baryon does not offer this. Its policy is {policy['name']} ({policy['id']})."
                    inventory.remark(RemarkKind.LEFT_OUT, kind, rule, reason)


class Policies(ImportStep):
    model = QosPolicy

    def accept(self, item: Item) -> AcceptedItem:
        """Neutron lets any policy onto a floating IP or a gateway, whatever its rules."""
        candidate = super().accept(item)
        if self.inventory.is_partial:
            for name in sorted({rule["type"] for rule in item.get("rules", ())} - RULE_TYPES.keys()):
                cause = f"Rule {name} is not supported: Baryon can cap a rate, but not guarantee one."
                candidate.losses.append(f"It goes without a rule. {cause}")
        return candidate


STEPS = [
    Policies,
    *(
        type("Rules", (ImportStep,), {"model": model, "inside": ("qos_policy", "qos_policy_id")})
        for model in RULE_TYPES.values()
    ),
]
