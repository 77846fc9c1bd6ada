"""A refusal names resources by id. This adds what people know each by, for every service alike."""

import re
from contextlib import suppress
from functools import cache
from typing import Any

import sqlalchemy as sa

from controller.model.declaration import KINDS
from controller.model.errors import NotFound
from controller.model.port import Port
from controller.model.resource import Resource
from controller.services.service import Context
from controller.store.tables import table_of

_ID = re.compile(r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b")
# A message may quote a caller's own text, with any number of ids.
_MOST_NAMED = 5


def with_names(context: Context, message: str) -> str:
    """Only what the caller may see is named: a blocker can be another project's."""
    if not (ids := list(dict.fromkeys(_ID.findall(message)))[:_MOST_NAMED]):
        return message
    models: tuple[Any, ...] = tuple(model for model in context.registry.services if not KINDS[model].view)
    labels = {}
    for row in context.tx.execute(_select_kinds(models), {"ids": ids}).all():
        index, id_ = row.kind, row.id
        with suppress(NotFound):
            if label := _label(context.service(models[index]).get(id_)):
                labels[id_] = f" ({label})"
    return _ID.sub(lambda found: found[0] + labels.pop(found[0], ""), message)


@cache
def _select_kinds(models: tuple[Any, ...]) -> sa.Executable:
    ids: sa.BindParameter[Any] = sa.bindparam("ids", expanding=True)
    columns = (table_of(model).c.id for model in models)
    return sa.union_all(
        *(sa.select(sa.literal(n).label("kind"), id_).where(id_.in_(ids)) for n, id_ in enumerate(columns))
    )


def _label(resource: Resource) -> str:
    if name := getattr(resource, "name", ""):
        return repr(name)
    if isinstance(resource, Port):
        return " at ".join(
            filter(None, (resource.device_owner, *(ip.ip_address for ip in resource.fixed_ips[:1])))
        )
    return str(getattr(resource, "floating_ip_address", None) or getattr(resource, "cidr", None) or "")
