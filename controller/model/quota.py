"""How many resources of each kind a project may have."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from controller.model.declaration import ADMIN, KINDS, NOBODY, Attribute, attribute, declare
from controller.model.resource import Bare, Resource
from controller.model.router import MAX_ROUTES
from controller.model.values import not_boolean

UNLIMITED = -1
ROUTES = "router_route"
Limit = Annotated[int, Field(ge=UNLIMITED, lt=2**31), BeforeValidator(not_boolean)]


@declare("quota")
@dataclass(frozen=True, slots=True, kw_only=True)
class Quota(Bare):
    """The limits that an admin has set for one project. The id is the project's."""

    limits: dict[str, Any] = attribute({}, read=NOBODY)

    class Unstored:
        # A line here, under a kind's singular, gives that kind a quota. The defaults are Neutron's.
        floatingip: Limit = attribute(50, update=ADMIN)
        network: Limit = attribute(100, update=ADMIN)
        port: Limit = attribute(500, update=ADMIN)
        rbac_policy: Limit = attribute(10, update=ADMIN)
        router: Limit = attribute(10, update=ADMIN)
        security_group: Limit = attribute(10, update=ADMIN)
        security_group_rule: Limit = attribute(100, update=ADMIN)
        subnet: Limit = attribute(100, update=ADMIN)
        subnetpool: Limit = attribute(UNLIMITED, update=ADMIN)
        # It bounds each router, and not the project.
        router_route: Limit = attribute(MAX_ROUTES, update=ADMIN)

        # A limit below what the project has needs `force`. Older clients ask for that check by name.
        force: bool = attribute(False, update=ADMIN, read=NOBODY)
        check_limit: bool = attribute(True, update=ADMIN, read=NOBODY)


DEFAULT_LIMITS: dict[str, int] = {
    name: field.default for name, field in KINDS[Quota].attributes.items() if field.annotation == Limit
}


def give_quota(model: type[Resource], default: int) -> None:
    """For a plugin's resource."""
    name = KINDS[model].singular
    KINDS[Quota].add(
        Attribute(
            name=name,
            api_name=name,
            annotation=Limit,
            default=default,
            stored=False,
            update=ADMIN,
            added_by=model,
        )
    )
    DEFAULT_LIMITS[name] = default
