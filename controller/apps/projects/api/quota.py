"""The quota resource: a project's limits, and what it uses."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from controller.model.errors import InvalidInput
from controller.model.quota import DEFAULT_LIMITS, UNLIMITED, Quota
from controller.model.values import Text
from controller.services.policy import ADMINS
from controller.services.quota import limits_of, usage
from controller.services.service import Service, action
from controller.services.validation import Values, parse


class QuotaService(Service[Quota]):
    model = Quota
    paths = ("/v2.0/quotas",)
    extensions = (
        ("quotas", "Quota management support"),
        ("quota_details", "Quota details management support"),
        ("quota-check-limit", "Quota engine limit check"),
        ("quota-check-limit-default", "Quota engine limit check by default"),
    )
    operations = frozenset({"list", "show", "update", "delete"})
    writers = ADMINS
    listed_only = frozenset({"id", "project_id", "tenant_id"})

    def get(self, id_: str) -> Quota:
        """Every project has one, whether or not it is stored."""
        self.caller.authorize(self.permission("get"), parse(Text, id_, "project_id"))
        return self.tx.get(Quota, id_) or Quota(id=id_, project_id=id_)

    def revise(self, old: Quota, values: Values) -> Quota:
        limits = {name: limit for name, limit in values.items() if name in DEFAULT_LIMITS}
        for name, limit in limits.items():
            if limit == UNLIMITED or values.get("force"):
                continue
            if (used := usage(self.context, old.id, name)) > limit:
                raise InvalidInput(name, f"{limit} is less than the {used} in use; set force to allow that")
        return replace(old, limits=old.limits | limits)

    def save(self, old: Quota, new: Quota) -> Quota:
        return super().save(old, new) if old.key or new == old else self.tx.insert([new])[0]

    def derive(self, resources: Sequence[Quota]) -> Sequence[Values]:
        return [limits_of(self.settings, quota.limits) for quota in resources]

    @action("GET", gives={"quota": dict[str, Any]})
    def default(self, quota: Quota, body: object) -> Values:
        return {"quota": limits_of(self.settings, {})}

    @action("GET", gives={"quota": dict[str, Any]})
    def details(self, quota: Quota, body: object) -> Values:
        # Nothing is ever reserved: a request is checked and stored in one transaction.
        return {
            "quota": {
                name: {"limit": limit, "used": usage(self.context, quota.id, name), "reserved": 0}
                for name, limit in self.derive([quota])[0].items()
            }
        }
