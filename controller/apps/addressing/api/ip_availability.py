"""How many of each network's addresses are taken."""

from collections.abc import Sequence
from dataclasses import astuple
from decimal import Decimal
from typing import Any

import sqlalchemy as sa
from netaddr import IPNetwork

from controller.apps.addressing.model import (
    IpAvailabilityDetails,
    NetworkIpAvailability,
    SubnetIpAvailability,
)
from controller.ipam.layout import span_of, usable_span
from controller.model.network import Network
from controller.model.port import Port
from controller.model.subnet import Subnet
from controller.model.values import IpVersion
from controller.services.policy import ADMINS_AND_SERVICES
from controller.services.service import Service
from controller.services.validation import Values, parse
from controller.store.tables import rows_of, table_of
from controller.store.transaction import Condition


class IpAvailabilityService(Service[NetworkIpAvailability]):
    model = NetworkIpAvailability
    paths = ("/v2.0/network-ip-availabilities",)
    extensions = (
        ("network-ip-availability", "Network IP Availability"),
        ("network-ip-availability-details", "Network IP Availability Details"),
    )
    operations = frozenset({"list", "show"})
    readers = ADMINS_AND_SERVICES
    # A list's filter by IP version also chooses the subnets that are counted.
    _versions: Sequence[int] = (4, 6)

    def source(self) -> sa.FromClause:
        networks = table_of(Network).c
        named = networks.id.label("network_id"), networks.name.label("network_name")
        return sa.select(networks.id, networks.project_id, *named).subquery()

    def narrow(self, name: str, texts: Sequence[str]) -> Condition | None:
        if name != "ip_version":
            return None
        self._versions = [parse(IpVersion, text, name) for text in texts]
        subnets = table_of(Subnet).c
        return self.table.c.id.in_(
            sa.select(subnets.network_id).where(subnets.ip_version.in_(self._versions))
        )

    def derive(self, resources: Sequence[NetworkIpAvailability]) -> Sequence[Values]:
        counted: dict[str, list[SubnetIpAvailability]] = {network.id: [] for network in resources}
        for subnet in self.tx.among(Subnet, "network_id", counted):
            if subnet.ip_version in self._versions:
                counted[subnet.network_id].append(self._count(subnet))
        return [_summed(counted[network.id]) for network in resources]

    def _count(self, subnet: Subnet) -> SubnetIpAvailability:
        rows = rows_of(Port, "fixed_ips").c
        taken = sa.select(sa.func.count()).where(rows.subnet_id == subnet.id)
        [used] = self.tx.scalars(taken)
        used_in_pools = sum(
            self.tx.scalars(taken.where(rows.ip_address.between(pool.start, pool.end)))[0]
            for pool in subnet.allocation_pools
        )
        first, last = usable_span(subnet.cidr)
        size = IPNetwork(subnet.cidr).size
        usable = last - first + 1 if subnet.ip_version == 4 else size
        pooled = sum(end - start + 1 for start, end in map(span_of, subnet.allocation_pools))
        details = _details(usable, pooled, used, used_in_pools)
        total = _exact(pooled or size)
        return SubnetIpAvailability(
            subnet.id, subnet.name, subnet.ip_version, subnet.cidr, total, used, details
        )


def _summed(subnets: Sequence[SubnetIpAvailability]) -> Values:
    columns = zip((0, 0, 0, 0), *(astuple(each.ip_availability_details) for each in subnets), strict=True)
    return {
        "total_ips": _exact(sum(int(each.total_ips) for each in subnets)),
        "used_ips": sum(each.used_ips for each in subnets),
        "ip_availability_details": _details(*(sum(map(int, column)) for column in columns)),
        "subnet_ip_availability": tuple(subnets),
    }


def _details(usable: int, pooled: int, used: int, used_in_pools: int) -> IpAvailabilityDetails:
    return IpAvailabilityDetails(_exact(usable), _exact(pooled), used, used_in_pools)


def _exact(count: int) -> Any:
    """A count of IPv6 addresses can pass 64 bits. As a Decimal, REST writes it in full."""
    return Decimal(count)
