"""Reads the audit trail, as far as a caller may see it."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from controller.model.declaration import KINDS
from controller.model.errors import InvalidInput
from controller.services.audit import COLUMNS, whole
from controller.services.audit_fields import Fields, shown_to_members
from controller.services.caller import Caller
from controller.services.policy import ACROSS_PROJECTS, READ_AUDIT, UNTHROTTLED
from controller.services.service import Context
from controller.services.validation import check_storable
from controller.store.audit import id_at
from controller.store.tables import audit
from controller.store.transaction import Condition

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_PAGE_BYTES = 4 * 2**20
_MOST_NAMESAKES = 200
_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_OF_THE_CALLER = (
    *("caller_project_id", "user_id", "user_name"),
    *("address", "forwarded_for", "user_agent", "operation"),
)


@dataclass(frozen=True, slots=True)
class AuditError:
    # HTTP's number, or gRPC's name.
    status: int | str
    type: str
    message: str


@dataclass(frozen=True, slots=True, kw_only=True)
class AuditRecord:
    id: str
    time: str
    request_id: str
    operation: str
    user_id: str
    user_name: str
    caller_project_id: str
    roles: list[str]
    address: str
    forwarded_for: str
    user_agent: str
    action: str
    # The resource's project. For a request that changed nothing, the caller's.
    project_id: str
    resource_type: str
    resource_id: str
    resource_name: str
    before: dict[str, Any] | None = None
    after: dict[str, Any] | None = None
    changed: list[str] = field(default_factory=list)
    # The long lists of which `before` and `after` have only the items that differ.
    abridged: list[str] = field(default_factory=list)
    refused: bool
    error: AuditError | None = None
    sent: list[Any] = field(default_factory=list)
    # How many more requests of a flood changed nothing, and have no record of their own.
    left_out: int = 0


@dataclass(frozen=True, slots=True)
class AuditPage:
    records: list[AuditRecord]
    # The `marker` of the older ones, if there are any.
    next: str | None


@dataclass(frozen=True, kw_only=True)
class AuditFilter:
    project: str = ""
    resource: str = ""
    user: str = ""
    request: str = ""
    since: str = ""
    until: str = ""
    refused: bool | None = None
    marker: str = ""
    limit: int = 100


def search(context: Context, wanted: AuditFilter) -> AuditPage:
    caller = context.caller
    check_storable(list(vars(wanted).values()), "a filter")
    caller.authorize(READ_AUDIT, wanted.project or caller.project_id)
    sees_all = caller.may(ACROSS_PROJECTS)
    oldest = time.time() - context.settings.audit_days * 86400
    visible = [audit.c.id >= id_at(oldest)]
    visible += [] if sees_all else [audit.c.project_id == caller.project_id, ~audit.c.private]
    conditions = [*visible, *_conditions(wanted, None if sees_all else caller)]
    conditions += [_about(context, wanted.resource, visible)] if wanted.resource else []
    sizes = sa.select(audit.c.id, audit.c.size).where(*conditions).order_by(audit.c.id.desc())
    found, ids, room = context.tx.execute(sizes.limit(wanted.limit + 1)).all(), [], _PAGE_BYTES
    for row in found[: wanted.limit]:
        ids.append(row.id)
        if (room := room - row.size) < 0:
            break
    page = sa.select(*audit.c[COLUMNS], audit.c.details).where(audit.c.id.in_(ids))
    records = map(whole, context.tx.execute(page.order_by(audit.c.id.desc())).mappings())
    return AuditPage(
        [_typed(each if sees_all else _for_member(each, caller)) for each in records],
        ids[-1] if len(found) > len(ids) else None,
    )


def _conditions(wanted: AuditFilter, member: Caller | None) -> list[Condition]:
    columns, conditions = audit.c, list[Condition]()
    if wanted.project:
        conditions.append(
            (columns.project_id == wanted.project) | (columns.caller_project_id == wanted.project)
        )
    if user := wanted.user.lower():
        conditions.append(
            (sa.func.lower(columns.user_id) == user) | (sa.func.lower(columns.user_name) == user)
        )
        conditions += [columns.caller_project_id == member.project_id] if member else []
    if wanted.request:
        conditions.append(columns.request_id == "req-" + wanted.request.lower().removeprefix("req-"))
    if wanted.since:
        conditions.append(columns.id >= id_at(_moment(wanted.since, "since")))
    if wanted.until:
        conditions.append(columns.id < id_at(_moment(wanted.until, "until")))
    if wanted.refused is not None:
        conditions.append(columns.refused == wanted.refused)
    if wanted.marker:
        conditions.append(columns.id < wanted.marker)
    return conditions


def _about(context: Context, given: str, visible: Sequence[Condition]) -> Condition:
    """A kind, or a resource with what refers to it, such as a group with its rules."""
    word, columns = given.lower(), audit.c
    spelt = re.sub(r"[- ]", "_", word)
    kinds = [kind.singular for kind in KINDS.values() if spelt in (kind.singular, kind.plural)]
    ids = [word] if _ID.fullmatch(word) else _ids_named(context, given, visible)
    return sa.or_(
        columns.resource_type.in_(kinds),
        columns.resource_id.in_([given, word, *ids]),
        *(columns.refers.contains(id_, autoescape=True) for id_ in ids),
    )


def _ids_named(context: Context, name: str, visible: Sequence[Condition]) -> Sequence[str]:
    """By any name that the trail knows them by. One with no record of its own is looked up."""
    named = (audit.c.resource_name == name) | (sa.func.lower(audit.c.resource_name) == name.lower())
    latest = sa.select(audit.c.resource_id).where(*visible, named).group_by(audit.c.resource_id)
    if ids := context.tx.scalars(latest.order_by(sa.func.max(audit.c.id).desc()).limit(_MOST_NAMESAKES)):
        return ids
    services = (context.service(model) for model in context.registry.services if not KINDS[model].view)
    return [
        each.id
        for service in services
        if "name" in service.table.c
        for each in service.find(service.table.c.name == name, limit=_MOST_NAMESAKES)
    ][:_MOST_NAMESAKES]


def _moment(given: str, name: str) -> float:
    if ago := re.fullmatch(r"-?(\d{1,9}(?:\.\d+)?) *([smhdw])[a-z]*(?: +ago)?", given.lower()):
        return time.time() - float(ago[1]) * _UNITS[ago[2]]
    try:
        moment = datetime.fromisoformat(given.upper())
    except ValueError:
        cause = f"{given!r} is neither an age, such as 30m, 2h or 7d, nor a time, such as 2030-01-31T09:00Z"
        raise InvalidInput(name, cause) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _for_member(record: Fields, member: Caller) -> Fields:
    kind = next((each for each in KINDS.values() if each.singular == record["resource_type"]), None)
    shown = shown_to_members(kind) if kind else set()
    for side in {"before", "after"} & record.keys():
        record[side] = {name: value for name, value in record[side].items() if name in shown}
        if record[side].get("project_id") != member.project_id:  # a part that an admin has added
            record[side].pop("project_id", None)
    for names in {"changed", "abridged"} & record.keys():
        record[names] = [name for name in record[names] if name in shown]
    if record["caller_project_id"] != member.project_id:
        return record | dict.fromkeys(_OF_THE_CALLER, "")
    is_trusted = Caller(member.project_id, frozenset(record["roles"])).may(UNTHROTTLED)
    return record | {"operation": ""} if is_trusted else record  # an admin's path may name a node


def _typed(record: Fields) -> AuditRecord:
    if "error" in record:
        record["error"] = AuditError(**record["error"])
    return AuditRecord(**record)
