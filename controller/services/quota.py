"""Quotas: a project's limits, what it uses, and the checks on each request."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from controller.model.declaration import KINDS
from controller.model.errors import Conflict, Forbidden, InvalidInput
from controller.model.quota import DEFAULT_LIMITS, LIST_QUOTAS, ROUTES, UNLIMITED, Quota, quotas_of
from controller.model.resource import Resource
from controller.model.router import Router
from controller.model.values import Text
from controller.services.service import Context, Service, action
from controller.services.validation import Values, parse
from controller.settings import Settings
from controller.store.tables import table_of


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
        return [_limits(self.settings, quota.limits) for quota in resources]

    @action("GET", gives={"quota": dict[str, Any]})
    def default(self, quota: Quota, body: object) -> Values:
        return {"quota": _limits(self.settings, {})}

    @action("GET", gives={"quota": dict[str, Any]})
    def details(self, quota: Quota, body: object) -> Values:
        # Nothing is ever reserved: a request is checked and stored in one transaction.
        return {
            "quota": {
                name: {"limit": limit, "used": _used(self.context, quota.id, name), "reserved": 0}
                for name, limit in self.derive([quota])[0].items()
            }
        }


def require_room(context: Context, demand: Mapping[tuple[str, str], int]) -> None:
    """Refuse so many more, by project and quota, if they do not fit. Without a limit, nothing is counted."""
    for (project_id, name), more in demand.items():
        limit = _limit(context, project_id, name)
        if limit != UNLIMITED and _used(context, project_id, name) + more > limit:
            raise _over_quota(project_id, name, limit)


def check_growth(service: Service[Any]) -> None:
    """Refuse a request that has added to what a project has too much of. Any other may go on."""
    tx, growth = service.tx, Counter[tuple[str, str]]()
    counted: dict[type[Any], dict[str, str]] = {
        model: quotas_of(model) for model in (service.model, *service.brings)
    }
    for key, old in tx.before.items():
        for name, field in counted.get(key[0], {}).items():
            for record, sign in ((old, -1), (tx.changes[key], +1)):
                if isinstance(record, Resource):
                    growth[record.project_id, name] += sign * (len(getattr(record, field)) if field else 1)
    require_room(service.context, dict.fromkeys(+growth, 0))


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
    return _limits(context.settings, own.limits if own else {})[name]


def _limits(settings: Settings, own: Mapping[str, int]) -> dict[str, int]:
    general, chosen = settings.default_quota, {**settings.default_quotas, **own}
    kinds = DEFAULT_LIMITS.keys() - {ROUTES, *LIST_QUOTAS}
    limits = DEFAULT_LIMITS | ({} if general is None else dict.fromkeys(kinds, general)) | chosen
    for name in LIST_QUOTAS.keys() - chosen.keys():
        leader = LIST_QUOTAS[name].grows_with
        grown = max(limits[name], limits[name] * limits[leader] // DEFAULT_LIMITS[leader])
        limits[name] = UNLIMITED if limits[leader] == UNLIMITED or grown >= 2**31 else grown
    return limits


def _used(context: Context, project_id: str, name: str) -> int:
    if name == ROUTES:  # as in Neutron
        return 0
    total: sa.ColumnElement[int] = sa.func.count()
    if listed := LIST_QUOTAS.get(name):
        table = table_of(listed.model)
        total = sa.func.coalesce(sa.func.sum(sa.func.json_array_length(table.c[listed.field])), 0)
    else:
        table = next(table_of(each) for each in context.registry.services if KINDS[each].singular == name)
    return int(context.tx.scalars(sa.select(total).where(table.c.project_id == project_id))[0])
