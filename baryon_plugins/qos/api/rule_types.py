"""The types of rule that Baryon enforces, and the values that each takes."""

from collections.abc import Collection, Sequence

import sqlalchemy as sa

from baryon_plugins.qos.model import DIRECTIONS, DSCP_MARKS, LARGEST_AMOUNT, RULE_TYPES, QosRuleType
from controller.model.declaration import KINDS, NOBODY
from controller.services.policy import ADMINS, EVERYONE, Permission
from controller.services.service import Service
from controller.services.validation import Values, parse
from controller.store.transaction import Condition

_CHOICES = {"direction": DIRECTIONS, "dscp_mark": DSCP_MARKS}
_SEE_DETAILS = Permission("get_rule_type:drivers", ADMINS)


def _parameter(name: str) -> Values:
    return {
        "parameter_name": name,
        "parameter_type": "choices" if name in _CHOICES else "range",
        "parameter_values": _CHOICES.get(name, {"start": 0, "end": LARGEST_AMOUNT}),
    }


def _driver(rule_type: str) -> Values:
    fields = KINDS[RULE_TYPES[rule_type]].stored
    parameters = tuple(_parameter(field.name) for field in fields if field.create is not NOBODY)
    return {"name": "baryon", "supported_parameters": parameters}


class RuleTypeService(Service[QosRuleType]):
    model = QosRuleType
    paths = ("/v2.0/qos/rule-types",)
    wrappers = ("rule_type", "rule_types")
    extensions = (
        ("qos-rule-type-details", "Details of QoS rule types"),
        ("qos-rule-type-filter", "Allow to filter the list of QoS rule types"),
    )
    operations = frozenset({"list", "show"})
    readers, rule_noun = EVERYONE, "rule_type"
    listed_only, unlisted = frozenset({"id"}), frozenset({"id", "drivers"})

    def source(self) -> sa.FromClause:
        rows = (
            sa.select(sa.literal(name).label("id"), sa.literal(name).label("type")) for name in RULE_TYPES
        )
        return sa.union_all(*rows).subquery()

    def for_show(self, resource: QosRuleType, fields: Collection[str]) -> QosRuleType:
        self.caller.authorize(_SEE_DETAILS)
        return resource

    def narrow(self, name: str, texts: Sequence[str]) -> Condition | None:
        """There is one driver, so neither flag changes the list."""
        if name not in ("all_supported", "all_rules"):
            return None
        for text in texts:
            parse(bool, text, name)
        return sa.true()

    def derive(self, resources: Sequence[QosRuleType]) -> Sequence[Values]:
        return [{"drivers": (_driver(each.type),)} for each in resources]
