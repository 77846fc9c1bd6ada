"""Filters, sorting and paging, from the declarations."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Annotated, Any

import sqlalchemy as sa
from pydantic import Field

from controller.model.declaration import ADMIN, KINDS, NOBODY, Attribute
from controller.model.errors import Malformed, NotFound
from controller.model.resource import Resource
from controller.model.values import Integer, Text
from controller.services.service import R, Service
from controller.services.validation import check_storable, parse
from controller.store.tables import item_columns, rows_of, table_of
from controller.store.transaction import Condition

MAX_FILTER_VALUES = 5000
TAG_FILTERS = ("tags", "tags-any", "not-tags", "not-tags-any")
_TagFilter = Annotated[tuple[Text, ...], Field(max_length=50)]

# A field, and whether it ascends.
_Order = Sequence[tuple[str, bool]]


@dataclass(frozen=True, kw_only=True)
class Query:
    """A resource must match every filter, by any of that filter's values."""

    filters: Mapping[str, Sequence[str]] = field(default_factory=dict)
    order: _Order = ()
    limit: int | None = None
    # The id of the resource next to the page: before it, or after it if `backwards`.
    marker: str | None = None
    backwards: bool = False


def list_resources(service: Service[R], query: Query, *conditions: Condition) -> list[R]:
    if sum(map(len, query.filters.values())) > MAX_FILTER_VALUES:
        raise Malformed(f"A list takes at most {MAX_FILTER_VALUES} filter values.")
    if service.refuses_lists:
        service.caller.authorize(service.permission("get"))
    where = [service.visible(), *conditions, *(_filter(service, *each) for each in query.filters.items())]
    keys = {_sort_key(service, name): ascending for name, ascending in query.order}
    keys |= {name: True for name in service.default_order if name not in keys}
    order = [(name, ascending != query.backwards) for name, ascending in keys.items()]
    if query.marker:
        check_storable(query.marker, "marker")
        try:
            where.append(_after(service.table, service.get(query.marker), order))
        except NotFound:
            # Wherever the marker stood, every page of an empty list is empty.
            if service.find(*where, limit=1):
                raise
    ordering = [_ordering(service.table.c[name], ascending) for name, ascending in order]
    statement = sa.select(service.table).where(*where).order_by(*ordering).limit(query.limit)
    resources = service.tx.select(service.model, statement)
    return resources[::-1] if query.backwards else resources


def filterable(found: Attribute) -> bool:
    return found.stored and found.read is not NOBODY and bool(found.scalar or found.rows)


def _field(service: Service[Any], name: str, use: str) -> Attribute:
    found = service.kind.by_api_name.get(service.aliases.get(name, name))
    if not (found and filterable(found)):
        raise Malformed(f"{name!r} is an invalid attribute for {use} {service.kind.plural}.")
    return found


def _sort_key(service: Service[Any], name: str) -> str:
    found = _field(service, name, "sorting")
    # Filtering by such a field is open to all: Nova filters by `binding:host_id` with its user's token.
    if found.read is ADMIN:
        service.caller.authorize(service.permission("get").for_field(found))
    if not found.scalar:
        raise Malformed(f"{name!r} is a list, and cannot be a sort_key.")
    return found.name


def _filter(service: Service[Any], name: str, texts: Sequence[str]) -> Condition:
    check_storable(texts, repr(name))
    if name in TAG_FILTERS and "tag" in service.operations:
        return _tag_filter(service, name, texts)
    if (own := service.narrow(name, texts)) is not None:
        return own
    if name == "changed_since" and "updated_at" in service.table.c:
        return service.table.c.updated_at >= _moment(texts[0])
    for kind in (KINDS[addon.model] for addon in service.addons):
        added = kind.by_api_name.get(name) if name != "id" else None
        if added and filterable(added) and added.scalar:
            return _added_filter(service, table_of(kind.model), added, texts)
    found = _field(service, name, "filtering")
    if found.rows:
        return item_filter(service, found, texts)
    return service.table.c[found.name].in_(_values(found, texts))


def _added_filter(
    service: Service[Any], added: sa.Table, found: Attribute, texts: Sequence[str]
) -> Condition:
    """A resource without a row has the default."""
    values, ids, stored = _values(found, texts), service.table.c.id, sa.select(added.c.id)
    matches = ids.in_(stored.where(added.c[found.name].in_(values)))
    return matches | ids.not_in(stored) if found.default in values else matches


def _values(found: Attribute, texts: Sequence[str]) -> list[Any]:
    if found.plain_type is str:
        return [*texts, *_canonical(found.accepts or found.annotation, texts)]
    annotation = Integer if found.plain_type is int else found.plain_type
    return [parse(annotation, text, found.api_name) for text in texts]


def _canonical(annotation: Any, texts: Sequence[str]) -> list[Any]:
    """A value that the field could never hold matches nothing: clients try names where ids go."""
    values = []
    for text in texts:
        with suppress(Malformed):
            values.append(parse(annotation, text, "filter"))
    return values


def item_filter(service: Service[Any], found: Attribute, texts: Sequence[str]) -> Condition:
    """A filter such as `fixed_ips=ip_address=10.0.0.5`."""
    rows, columns = rows_of(service.model, found.name), item_columns(found)
    wanted: dict[str, list[str]] = {}
    for text in texts:
        column, _, value = ("value", "", text) if "value" in columns else text.partition("=")
        if column not in columns:
            forms = " or ".join(f"{each}=VALUE" for each in columns)
            raise Malformed(f"The filter {found.api_name} takes {forms}, not {text!r}.")
        wanted.setdefault(column, []).append(value)
    matches = [rows.c[column].in_(_canonical(columns[column], values)) for column, values in wanted.items()]
    return service.table.c.id.in_(sa.select(rows.c.owner_id).where(*matches))


def _tag_filter(service: Service[Any], name: str, texts: Sequence[str]) -> Condition:
    tags = parse(_TagFilter, ",".join(texts).split(","), name)
    groups = [tags] if name.endswith("-any") else [[tag] for tag in tags]
    matches = sa.and_(*(service.tx.lists_any(service.table.c.tags, group) for group in groups))
    return ~matches if name.startswith("not-") else matches


def _moment(text: str) -> str:
    try:
        moment = datetime.fromisoformat(text)
        moment = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        raise Malformed(f"changed_since must look like 2030-01-31T12:00:00Z, not {text!r}.") from None
    return f"{moment.isoformat(timespec='seconds')}Z"


def _ordering(column: sa.ColumnElement[Any], ascending: bool) -> sa.UnaryExpression[Any]:
    ordering = column.asc() if ascending else column.desc()
    if not getattr(column, "nullable", True):
        return ordering  # so that PostgreSQL can use an index
    return ordering.nulls_first() if ascending else ordering.nulls_last()


def _after(table: sa.FromClause, marker: Resource, order: _Order) -> Condition:
    """The rows that sort behind the marker, with NULL as the smallest value."""
    behind: Condition = sa.false()
    for name, ascending in reversed(order):
        column, value = table.c[name], getattr(marker, name)
        beyond: Condition
        if value is None:
            beyond = column.is_not(None) if ascending else sa.false()
        else:
            bound = sa.literal(value, column.type)
            beyond = column > bound if ascending else (column < bound) | column.is_(None)
        behind = beyond | ((column == value) & behind)
    return behind
