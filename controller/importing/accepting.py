"""Checks an item against its kind's declaration, and says what of it cannot be kept."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from typing import Any

from controller.importing.neutron import OBSTACLE
from controller.importing.report import Item, Remark
from controller.model.declaration import NOBODY, Attribute, Holds, Kind, allows_none
from controller.model.errors import Malformed
from controller.model.resource import timestamp
from controller.model.router_port import role_of
from controller.model.values import Id
from controller.services.validation import Values, parse

# What follows from the rest, or describes the source's own workings.
_DERIVED = frozenset(
    (
        *("id", "tenant_id", "project_id", "status", "created_at", "updated_at", "revision_number"),
        *("standard_attr_id", "l2_adjacency", "resource_request", "qos_network_policy_id", "gw_port_id"),
        *("ha_vr_id", "vip_vnic_type", "tls_ciphers", "tls_versions", "alpn_protocols"),
    )
)
_BLANKS: tuple[object, ...] = (None, False, "", [], {}, "NONE")
# Without any of these, a resource lets through no more than with it.
_DISPENSABLE = frozenset(
    (
        *("name", "description", "tags", "dns_name", "dns_domain", "extra_dhcp_opts", "profile", "flavor_id"),
        *("availability_zone", "availability_zone_hints", "allowed_address_pairs", "default_pool_id"),
        *("port_id", "router_id", "dns_nameservers", "host_routes"),
    )
)
# The same for one item of these lists.
_DIVISIBLE = frozenset(("security_groups", "ports", "peers", "networks"))
# What Baryon does not know of these kinds, and these attributes of any kind, may keep traffic out.
_FILTERS = frozenset(
    ("security_group_rule", "default_security_group_rule", "firewall_rule", "firewall_policy", "listener")
)
_RESTRICTIONS = frozenset(("pvlan", "enable_ndp_proxy", "vip_sg_ids"))


@dataclass(slots=True)
class Candidate:
    item: Item
    values: Values
    # Why each part that it goes without is missing.
    losses: list[str] = field(default_factory=list)

    @property
    def id(self) -> str:
        return str(self.values["id"])

    def without(self, kind: Kind, names: list[str], cause: str) -> "Candidate":
        values = self.values | {name: kind.attributes[name].default for name in names}
        lost = ", ".join(kind.attributes[name].api_name for name in names)
        return Candidate(self.item, values, [*self.losses, f"It goes without {lost}. {cause}"])


def filters(kind: Kind) -> bool:
    return kind.singular in _FILTERS


def accept(kind: Kind, item: Item) -> Candidate:
    """Raises a Refusal if it cannot come at all."""
    if OBSTACLE in item:
        raise Malformed(str(item[OBSTACLE]))
    candidate = Candidate(item, {"id": parse(Id, item["id"], "id")})
    values, fields = candidate.values, _carried(kind)
    for name, raw in ({"project_id": item.get("tenant_id")} | item).items():
        if (known := fields.get(name)) is None:
            if name not in _DERIVED and name not in _shown(kind) and raw not in _BLANKS:
                loss = f"Baryon does not honour {name[:255]} = {raw!r:.200}."
                if filters(kind) or name in _RESTRICTIONS:
                    raise Malformed(loss)
                candidate.losses.append(loss)
        elif raw is None and not allows_none(known.annotation):
            if known.default is not ...:
                values[known.name] = known.default
        else:
            try:
                value = parse(
                    known.annotation if known.rows else known.accepts or known.annotation, raw, name
                )
            except Malformed as refusal:
                if not _dispensable(known):
                    raise
                candidate.losses.append(f"It goes without {name}. {refusal.message}")
                value = known.default
            if known.stored or known.added_by:
                values[known.name] = value
    for name, known in fields.items():
        if known.required and known.name not in values:
            raise Malformed(f"The source shows no {name} for it.")
    with suppress(TypeError, ValueError):  # Octavia names no zone
        made = datetime.fromisoformat(item.get("created_at", "")).replace(tzinfo=UTC)
        values["created_at"] = timestamp(made.timestamp())
    return candidate


def cut_loose(kind: Kind, candidate: Candidate, lost: Mapping[str, Remark]) -> Candidate:
    """Take away its references to what is left out. Raises a Refusal if it cannot do without one."""
    for known in _referring(kind):
        value: Any = candidate.values.get(known.name)
        if known.name == "device_id" and not role_of(candidate.values.get("device_owner", "")):
            continue
        ids: list[Any] = [
            getattr(each, "subnet_id", each) for each in (value if isinstance(value, tuple) else [value])
        ]
        for other in [lost[id_] for id_ in ids if id_ in lost]:
            if known.name in _DIVISIBLE:
                kept = tuple(id_ for id_ in candidate.values[known.name] if id_ != other.id)
                candidate.values[known.name] = kept
                candidate.losses.append(f"It goes without {other.subject}, which is left out.")
            elif _dispensable(known):
                candidate = candidate.without(kind, [known.name], f"The {other.subject} is left out.")
            else:
                raise Malformed(f"It needs {other.subject}, which is left out.")
    return candidate


def lesser(kind: Kind, candidate: Candidate, cause: str) -> Iterator[Candidate]:
    """What to try once a service has refused it: without one dispensable field, and then without all."""
    names = [
        known.name
        for known in _carried(kind).values()
        if _dispensable(known) and candidate.values.get(known.name)
    ]
    for dropped in [*([name] for name in names), *([names] if len(names) > 1 else [])]:
        yield candidate.without(kind, dropped, cause)


def _dispensable(known: Attribute) -> bool:
    return known.name in _DISPENSABLE or known.added_by is not None


@cache
def _carried(kind: Kind) -> dict[str, Attribute]:
    """By API name: what a client can set, and what places a resource under or beside another."""

    def is_carried(known: Attribute) -> bool:
        if any(isinstance(mark, Holds) for mark in getattr(known.annotation, "__metadata__", ())):
            return False
        settable = known.create is not NOBODY or known.update is not NOBODY
        return settable or bool((known.references or known.rows) and not allows_none(known.annotation))

    return {name: known for name, known in kind.by_api_name.items() if is_carried(known)}


@cache
def _shown(kind: Kind) -> frozenset[str]:
    return frozenset(name for name, known in kind.by_api_name.items() if known.read is not NOBODY)


@cache
def _referring(kind: Kind) -> list[Attribute]:
    return [
        known
        for known in kind.attributes.values()
        if known.rows or (known.name.endswith("_id") and known.name not in ("project_id", "host_id"))
    ]
