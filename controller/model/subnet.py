"""A block of addresses on a network."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from controller.model.declaration import NOBODY, USER, attribute, declare
from controller.model.resource import Resource
from controller.model.values import (
    ANY_CASE,
    DISTINCT,
    NULL_IS_EMPTY,
    Cidr,
    Id,
    IpAddress,
    IpVersion,
    PrefixLength,
    Route,
    Text,
    canonical_uuid,
    closed,
    refused_as,
)

Ipv6Mode = Annotated[Literal["slaac", "dhcpv6-stateless", "dhcpv6-stateful"], ANY_CASE]
AUTOCONFIGURED_MODES = ("slaac", "dhcpv6-stateless")
# Neutron's name, in place of a pool's id, for a prefix from upstream, and the `cidr` until that comes.
DELEGATION_POOL, NO_PREFIX_YET = "prefix_delegation", "::/64"
_OWNER_PREFIX = "(network|neutron|compute):"


def _pool_id(text: str) -> str:
    return DELEGATION_POOL if text.strip().lower() == DELEGATION_POOL else canonical_uuid(text)


def _one_owner(text: str) -> str:
    if re.search(rf",\s*{_OWNER_PREFIX}", text):
        raise ValueError(f"{text!r} is more than one service type. Give each as an item of its own")
    return text


PoolId = Annotated[str, AfterValidator(_pool_id)]
ServiceType = Annotated[
    str,
    Field(max_length=255, pattern=f"^{_OWNER_PREFIX}"),
    refused_as("InvalidSubnetServiceType"),
    AfterValidator(_one_owner),
]
NameServers = Annotated[
    tuple[IpAddress, ...], Field(max_length=5), refused_as("DNSNameServersExhausted", "too_long")
]
HostRoutes = Annotated[tuple[Route, ...], Field(max_length=20), refused_as("HostRoutesExhausted", "too_long")]


@closed
@dataclass(frozen=True, slots=True)
class AllocationPool:
    start: IpAddress
    end: IpAddress


@declare("subnet", unique=(("network_id", "cidr"),))
class Subnet(Resource):
    name: Text = attribute("", create=USER, update=USER, indexed=True)
    network_id: Id = attribute(create=USER, required=True, references="networks")
    ip_version: IpVersion = attribute(create=USER, required=True)
    cidr: Cidr = attribute(create=USER, accepts=Cidr | None)
    gateway_ip: IpAddress | None = attribute(None, create=USER, update=USER)
    allocation_pools: Annotated[tuple[AllocationPool, ...], Field(max_length=1000), NULL_IS_EMPTY] = (
        attribute((), create=USER, update=USER)
    )
    enable_dhcp: bool = attribute(True, create=USER, update=USER)
    dns_nameservers: Annotated[NameServers, NULL_IS_EMPTY, DISTINCT] = attribute((), create=USER, update=USER)
    host_routes: Annotated[HostRoutes, NULL_IS_EMPTY, DISTINCT] = attribute((), create=USER, update=USER)
    ipv6_ra_mode: Ipv6Mode | None = attribute(None, create=USER)
    ipv6_address_mode: Ipv6Mode | None = attribute(None, create=USER)
    subnetpool_id: PoolId | None = attribute(None, create=USER, references="subnetpools")
    # It is in no pool, and the API shows DELEGATION_POOL. Its `cidr` changes as upstream decides.
    delegated: bool = attribute(False, read=NOBODY)
    # The device owners whose ports get addresses here. Without any, all do.
    service_types: Annotated[tuple[ServiceType, ...], Field(max_length=100), NULL_IS_EMPTY, DISTINCT] = (
        attribute((), create=USER, update=USER)
    )

    class Unstored:
        external: bool = attribute(api_name="router:external")
        prefixlen: PrefixLength = attribute(create=USER, read=NOBODY)
        use_default_subnetpool: bool = attribute(False, create=USER, read=NOBODY)

    @property
    def has_prefix(self) -> bool:
        """Without one, only routers have addresses on it, and those are not in use."""
        return self.cidr != NO_PREFIX_YET

    @property
    def autoconfigured(self) -> bool:
        """Whether guests make their own addresses from their MACs."""
        return self.ipv6_address_mode in AUTOCONFIGURED_MODES or self.ipv6_ra_mode in AUTOCONFIGURED_MODES

    @property
    def speaks_dhcp(self) -> bool:
        return self.enable_dhcp and (self.ipv6_address_mode or self.ipv6_ra_mode) != "slaac"
