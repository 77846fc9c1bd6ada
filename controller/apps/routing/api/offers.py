"""What the cloud offers to any project: pools of floating IPs, and providers of services."""

import sqlalchemy as sa

from controller.apps.routing.model import FloatingIpPool, ServiceProvider
from controller.model.network import Network
from controller.model.subnet import Subnet
from controller.services.policy import EVERYONE
from controller.services.service import Service
from controller.store.tables import table_of


class FloatingIpPoolService(Service[FloatingIpPool]):
    model = FloatingIpPool
    paths = ("/v2.0/floatingip-pools", "/v2.0/floatingip_pools")
    extensions = (("floatingip-pools", "Floating IP Pools Extension"),)
    operations = frozenset({"list"})
    readers = EVERYONE

    def source(self) -> sa.FromClause:
        networks, subnets = self.context.service(Network), table_of(Subnet).c
        external = sa.select(networks.table.c.id).where(networks.table.c.external, networks.visible())
        named = subnets.id.label("subnet_id"), subnets.name.label("subnet_name")
        return (
            sa.select(*subnets["id", "project_id", "network_id", "cidr"], *named)
            .where(subnets.ip_version == 4, subnets.network_id.in_(external))
            .subquery()
        )


class ServiceProviderService(Service[ServiceProvider]):
    model = ServiceProvider
    paths = ("/v2.0/service-providers",)
    extensions = (("service-type", "Neutron Service Type Management"),)
    operations = frozenset({"list"})
    readers = EVERYONE

    def source(self) -> sa.FromClause:
        provider = {"id": "baryon", "service_type": "L3_ROUTER_NAT", "name": "baryon", "default": True}
        return sa.select(*(sa.literal(value).label(name) for name, value in provider.items())).subquery()
