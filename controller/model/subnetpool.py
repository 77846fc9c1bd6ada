"""Prefixes from which subnets are cut, so that they never overlap."""

from typing import Annotated

from pydantic import AfterValidator, Field, WithJsonSchema

from controller.model.declaration import ADMIN, USER, attribute, declare
from controller.model.resource import Resource
from controller.model.values import Cidr, Id, Integer, IpVersion, PrefixLength, Text, refused_as

MAX_PREFIXES = 1000
# Neutron takes a number, and shows it as text.
PoolLength = Annotated[
    PrefixLength,
    WithJsonSchema({"type": ["integer", "string"], "minimum": 0, "maximum": 128, "pattern": "^[0-9]{1,3}$"}),
]


def _not_blank(name: str) -> str:
    if not name.strip():
        raise ValueError("a subnet pool's name cannot be blank")
    return name


@declare("subnetpool")
class SubnetPool(Resource):
    name: Annotated[Text, AfterValidator(_not_blank)] = attribute("", create=USER, update=USER, required=True)
    prefixes: Annotated[
        tuple[Cidr, ...],
        Field(min_length=1, max_length=MAX_PREFIXES),
        refused_as("EmptySubnetPoolPrefixList", "too_short"),
    ] = attribute(create=USER, update=USER, required=True)
    ip_version: IpVersion = attribute()
    default_prefixlen: PoolLength = attribute(create=USER, update=USER)
    min_prefixlen: PoolLength = attribute(create=USER, update=USER)
    max_prefixlen: PoolLength = attribute(create=USER, update=USER)
    # What one project may take: addresses for IPv4, /64s for IPv6. Like None, 0 sets no limit.
    default_quota: Integer | None = attribute(None, create=USER, update=USER)
    shared: bool = attribute(False, create=ADMIN)
    is_default: bool = attribute(False, create=ADMIN, update=ADMIN)
    address_scope_id: Id | None = attribute(None, create=USER, update=USER, references="address_scopes")
