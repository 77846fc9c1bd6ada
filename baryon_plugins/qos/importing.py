"""What an import says of Neutron's other types of rule."""

from controller.importing.inventory import Inventory
from controller.importing.report import RemarkKind


def translate(inventory: Inventory) -> None:
    """A policy shows all of its rules, also those of types that were not asked for."""
    if "bandwidth_limit_rule" in inventory.resources:
        for policy in inventory.of("qos_policy"):
            for rule in policy.get("rules", ()):
                if (kind := f"{rule['type']}_rule") not in inventory.resources:
                    reason = f"Baryon does not offer this. Its policy is {policy['name']} ({policy['id']})."
                    inventory.remark(RemarkKind.LEFT_OUT, kind, rule, reason)
