"""Quotas: a project's limits, what it uses, and the check on each request to create."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from controller.model.declaration import KINDS
from controller.model.errors import Conflict, Forbidden, InvalidInput
from controller.model.quota import DEFAULT_LIMITS, ROUTES, UNLIMITED, Quota
from controller.model.router import Router
from controller.model.values import Text
from controller.services.service import Context, Service, action
from controller.services.validation import Values, parse
from controller.settings import Settings
from controller.store.tables import table_of

# What a new resource brings with it, and Neutron counts too.
_COMES_WITH = {"security_group": ("security_group_rule",)}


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
    listed_only = frozenset({"id", "project_id", "tenant_id"})

    def get(self, id_: str) -> Quota:
        """Every project has one, whether or not it is stored."""
        if not self.caller.acts_for(parse(Text, id_, "project_id")):
            raise Forbidden("Only an admin may see the quotas of another project.")
        return self.tx.get(Quota, id_) or Quota(id=id_, project_id=id_)

    def get_to_change(self, id_: str) -> Quota:
        self.caller.require_admin("change quotas")
        return self.get(id_)

    def revise(self, old: Quota, values: Values) -> Quota:
        limits = {name: limit for name, limit in values.items() if name in DEFAULT_LIMITS}
        for name, limit in limits.items():
            if limit == UNLIMITED or values.get("force"):
                continue
            if (used := _used(self.context, old.id, name)) > limit:
                raise InvalidInput(name, f"{limit} is less than the {used} in use; set force to allow that")
        return replace(old, limits=old.limits | limits)

    def save(self, old: Quota, new: Quota) -> Quota:
        return super().save(old, new) if old.key or new == old else self.tx.insert([new])[0]

    def derive(self, resources: Sequence[Quota]) -> Sequence[Values]:
        return [_defaults(self.settings) | quota.limits for quota in resources]

    @action("GET", gives={"quota": dict[str, Any]})
    def default(self, quota: Quota, body: object) -> Values:
        return {"quota": _defaults(self.settings)}

    @action("GET", gives={"quota": dict[str, Any]})
    def details(self, quota: Quota, body: object) -> Values:
        # Nothing is ever reserved: a request is checked and stored in one transaction.
        return {
            "quota": {
                name: {"limit": limit, "used": _used(self.context, quota.id, name), "reserved": 0}
                for name, limit in self.derive([quota])[0].items()
            }
        }


def check_quotas(service: Service[Any], project_ids: Collection[str]) -> None:
    """Refuse a request that has left a project with too many. Without a limit, nothing is counted."""
    singular = service.kind.singular
    for name in (singular, *_COMES_WITH.get(singular, ())) if singular in DEFAULT_LIMITS else ():
        for project_id in project_ids:
            limit = _limit(service.context, project_id, name)
            if limit != UNLIMITED and _used(service.context, project_id, name) > limit:
                raise _over_quota(project_id, name, limit)


def check_routes_quota(context: Context, router: Router) -> None:
    limit = _limit(context, router.project_id, ROUTES)
    if limit != UNLIMITED and len(router.routes) > limit:
        raise _over_quota(router.project_id, ROUTES, limit)


def _over_quota(project_id: str, name: str, limit: int) -> Conflict:
    return Conflict(
        "OverQuota",
        f"Quota exceeded for resources: ['{name}']. Project {project_id} may have {limit}. "
        "Delete some, or ask an admin to raise the quota.",
    )


def _limit(context: Context, project_id: str, name: str) -> int:
    own = context.tx.get(Quota, project_id)
    return int((_defaults(context.settings) | (own.limits if own else {}))[name])


def _defaults(settings: Settings) -> dict[str, int]:
    general = settings.default_quota
    replaced = {} if general is None else dict.fromkeys(DEFAULT_LIMITS.keys() - {ROUTES}, general)
    return DEFAULT_LIMITS | replaced | settings.default_quotas


def _used(context: Context, project_id: str, name: str) -> int:
    if name == ROUTES:  # as in Neutron
        return 0
    table = next(table_of(model) for model in context.registry.services if KINDS[model].singular == name)
    return int(context.tx.scalars(sa.select(sa.func.count()).where(table.c.project_id == project_id))[0])
