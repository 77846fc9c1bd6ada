"""Holds each request to its project's quotas."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from controller.model.declaration import KINDS
from controller.model.errors import Conflict
from controller.model.quota import DEFAULT_LIMITS, LIST_QUOTAS, ROUTES, UNLIMITED, Quota, quotas_of
from controller.model.resource import Resource
from controller.services.service import Context, Service
from controller.settings import Settings
from controller.store.tables import table_of


def require_room(context: Context, demand: Mapping[tuple[str, str], int]) -> None:
    """Refuse so many more, by project and quota, if they do not fit. Without a limit, nothing is counted."""
    for (project_id, name), more in demand.items():
        own = context.tx.get(Quota, project_id)
        limit = limits_of(context.settings, own.limits if own else {})[name]
        if limit != UNLIMITED and usage(context, project_id, name) + more > limit:
            raise Conflict(
                "OverQuota",
                f"Quota exceeded for resources: ['{name}']. Project {project_id} may have {limit}. "
                "Delete some, or ask an admin to raise the quota.",
            )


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
    if name == ROUTES:  # it bounds each router, so Neutron counts none for the project
        return 0
    total: sa.ColumnElement[int] = sa.func.count()
    if listed := LIST_QUOTAS.get(name):
        table = table_of(listed.model)
        total = sa.func.coalesce(sa.func.sum(sa.func.json_array_length(table.c[listed.field])), 0)
    else:
        table = next(table_of(each) for each in context.registry.services if KINDS[each].singular == name)
    return int(context.tx.scalars(sa.select(total).where(table.c.project_id == project_id))[0])
