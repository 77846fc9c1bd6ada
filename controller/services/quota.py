"""Holds each request to its project's quotas."""

from collections import Counter
from collections.abc import Mapping
from functools import cache
from typing import Any

import sqlalchemy as sa

from controller.model.declaration import KINDS
from controller.model.errors import Conflict
from controller.model.quota import DEFAULT_LIMITS, LIST_QUOTAS, ROUTES, UNLIMITED, Quota, quotas_of
from controller.model.resource import Resource
from controller.services.service import Context, Service
from controller.settings import Settings
from controller.store.tables import table_of

# By project and quota.
Demand = Mapping[tuple[str, str], int]


def require_room(context: Context, demand: Demand) -> None:
    """Refuse so many more if they do not fit. Without a limit, nothing is counted."""
    limits = _limits(context, demand)
    context.tx.lock({f"quotas/{project_id}" for project_id in limits})
    _check(context, demand, limits)


def refuse_early(context: Context, demand: Demand) -> None:
    """The same before the work. It holds up no other writer, and so reserves nothing."""
    _check(context, demand, _limits(context, demand))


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


def limits_of(settings: Settings, own: Mapping[str, int]) -> dict[str, int]:
    general, chosen = settings.default_quota, {**settings.default_quotas, **own}
    kinds = DEFAULT_LIMITS.keys() - {ROUTES, *LIST_QUOTAS}
    limits = DEFAULT_LIMITS | ({} if general is None else dict.fromkeys(kinds, general)) | chosen
    for name in LIST_QUOTAS.keys() - chosen.keys():
        leader = LIST_QUOTAS[name].grows_with
        grown = max(limits[name], limits[name] * limits[leader] // DEFAULT_LIMITS[leader])
        limits[name] = UNLIMITED if limits[leader] == UNLIMITED or grown >= 2**31 else grown
    return limits


def usage(context: Context, project_id: str, name: str) -> int:
    return _usages(context, project_id, (name,))[0]


def _limits(context: Context, demand: Demand) -> dict[str, dict[str, int]]:
    """By project and quota, those that there are."""
    limits: dict[str, dict[str, int]] = {}
    for project_id, name in demand:
        own = context.tx.get(Quota, project_id)
        if (limit := limits_of(context.settings, own.limits if own else {})[name]) != UNLIMITED:
            limits.setdefault(project_id, {})[name] = limit
    return limits


def _check(context: Context, demand: Demand, limits: Mapping[str, Mapping[str, int]]) -> None:
    for project_id, own in limits.items():
        for (name, limit), used in zip(own.items(), _usages(context, project_id, tuple(own)), strict=True):
            if used + demand[project_id, name] > limit:
                raise Conflict(
                    "OverQuota",
                    f"Quota exceeded for resources: ['{name}']. Project {project_id} may have {limit}. "
                    "Delete some, or ask an admin to raise the quota.",
                )


def _usages(context: Context, project_id: str, names: tuple[str, ...]) -> list[int]:
    with context.tx.unchecked():
        return list(map(int, context.tx.execute(_counting(names), {"project": project_id}).one()))


@cache
def _counting(names: tuple[str, ...]) -> sa.Executable:
    return sa.select(*map(_total, names))


def _total(name: str) -> sa.ColumnElement[int]:
    if name == ROUTES:  # it bounds each router, so Neutron counts none for the project
        return sa.literal(0)
    total: sa.ColumnElement[int] = sa.func.count()
    if listed := LIST_QUOTAS.get(name):
        table = table_of(listed.model)
        total = sa.func.coalesce(sa.func.sum(sa.func.json_array_length(table.c[listed.field])), 0)
    else:
        table = next(table_of(model) for model, kind in KINDS.items() if kind.singular == name)
    return sa.select(total).where(table.c.project_id == sa.bindparam("project")).scalar_subquery()
