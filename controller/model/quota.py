"""How many resources of each kind a project may have, and how long their lists may be in all."""

from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field

from controller.model.declaration import ADMIN, KINDS, NOBODY, Attribute, attribute, declare
from controller.model.port import Port
from controller.model.resource import Bare, Resource
from controller.model.router import MAX_ROUTES
from controller.model.security_group import AddressGroup
from controller.model.subnet import Subnet
from controller.model.values import not_boolean

UNLIMITED = -1
ROUTES, FIXED_IPS = "router_route", "fixed_ip"
Limit = Annotated[int, Field(ge=UNLIMITED, lt=2**31), BeforeValidator(not_boolean)]


@declare("quota")
class Quota(Bare):
    """The limits that an admin has set for one project. The id is the project's."""

    limits: dict[str, Any] = attribute({}, read=NOBODY, audited=True)

    class Unstored:
        # A line here, under a kind's singular, gives that kind a quota. These defaults are Neutron's.
        floatingip: Limit = attribute(50, update=ADMIN)
        network: Limit = attribute(100, update=ADMIN)
        port: Limit = attribute(500, update=ADMIN)
        rbac_policy: Limit = attribute(10, update=ADMIN)
        router: Limit = attribute(10, update=ADMIN)
        security_group: Limit = attribute(10, update=ADMIN)
        security_group_rule: Limit = attribute(100, update=ADMIN)
        subnet: Limit = attribute(100, update=ADMIN)
        # It bounds each router, and not the project.
        router_route: Limit = attribute(MAX_ROUTES, update=ADMIN)

        # Neutron leaves these unbounded.
        address_group: Limit = attribute(50, update=ADMIN)
        address_scope: Limit = attribute(50, update=ADMIN)
        port_forwarding: Limit = attribute(500, update=ADMIN)
        subnetpool: Limit = attribute(50, update=ADMIN)

        # Those of LIST_QUOTAS.
        address_group_entry: Limit = attribute(20_000, update=ADMIN)
        allocation_pool: Limit = attribute(2000, update=ADMIN)
        dhcp_option: Limit = attribute(5000, update=ADMIN)
        fixed_ip: Limit = attribute(5000, update=ADMIN)

        # A limit below what the project has needs `force`. Older clients ask for that check by name.
        force: bool = attribute(False, update=ADMIN, read=NOBODY)
        check_limit: bool = attribute(True, update=ADMIN, read=NOBODY)


DEFAULT_LIMITS: dict[str, int] = {
    name: field.default for name, field in KINDS[Quota].attributes.items() if field.annotation == Limit
}


class ListQuota(NamedTuple):
    """It counts the items of a field in all of a project's resources."""

    model: type[Resource]
    field: str
    # Unless it is set, it is raised or lifted along with this quota.
    grows_with: str


LIST_QUOTAS = {
    "address_group_entry": ListQuota(AddressGroup, "addresses", "address_group"),
    "allocation_pool": ListQuota(Subnet, "allocation_pools", "subnet"),
    "dhcp_option": ListQuota(Port, "extra_dhcp_opts", "port"),
    FIXED_IPS: ListQuota(Port, "fixed_ips", "port"),
}


def give_quota(model: type[Resource], default: int) -> None:
    """For a feature's own resource."""
    _add_limit(KINDS[model].singular, default, model)


def give_list_quota(name: str, quota: ListQuota, default: int) -> None:
    _add_limit(name, default, quota.model)
    LIST_QUOTAS[name] = quota


def _add_limit(name: str, default: int, model: type[Resource]) -> None:
    KINDS[Quota].add(
        Attribute(
            name=name,
            api_name=name,
            annotation=Limit,
            default=default,
            stored=False,
            update=ADMIN,
            # A built-in feature's limit is a field of the core's protos.
            added_by=None if model.__module__.startswith("controller.") else model,
        )
    )
    DEFAULT_LIMITS[name] = default


def quotas_of(model: type[Any]) -> dict[str, str]:
    """The names of those that its resources count against, each with the list that it counts, if any."""
    own = {singular: ""} if (singular := KINDS[model].singular) in DEFAULT_LIMITS else {}
    return own | {name: each.field for name, each in LIST_QUOTAS.items() if each.model is model}
