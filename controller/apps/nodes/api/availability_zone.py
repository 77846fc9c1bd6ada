"""Availability zones: those of the nodes that can host DHCP servers or routers' gateways."""

from collections.abc import Sequence

import sqlalchemy as sa

from controller.apps.nodes.model import AvailabilityZone
from controller.model.agent import DHCP_AGENT, L3_AGENT, Agent
from controller.model.errors import NotFound
from controller.model.network import Network
from controller.model.router import Router
from controller.services.policy import EVERYONE
from controller.services.service import Event, Service, on

_RESOURCES = {DHCP_AGENT: "network", L3_AGENT: "router"}


class AvailabilityZoneService(Service[AvailabilityZone]):
    model = AvailabilityZone
    paths = ("/v2.0/availability_zones",)
    extensions = (
        ("availability_zone", "Availability Zone"),
        ("availability_zone_filter", "Availability Zone Filter Extension"),
        ("network_availability_zone", "Network Availability Zone"),
        ("router_availability_zone", "Router Availability Zone"),
    )
    operations = frozenset({"list"})
    readers = EVERYONE

    def source(self) -> sa.FromClause:
        agents = self.context.service(Agent).table.c
        resource = sa.case(_RESOURCES, value=agents.agent_type)
        working = sa.func.max(sa.case((agents.alive & agents.admin_state_up, 1), else_=0)) == 1
        return (
            sa.select(
                (resource + "/" + agents.availability_zone).label("id"),
                agents.availability_zone.label("name"),
                resource.label("resource"),
                sa.case((working, "available"), else_="unavailable").label("state"),
            )
            .where(agents.agent_type.in_(_RESOURCES))
            .group_by(agents.agent_type, agents.availability_zone)
            .subquery()
        )

    def get(self, id_: str) -> AvailabilityZone:
        """Unlike other ids, a zone's name keeps its letter case."""
        for zone in self.find(self.table.c.id == id_):
            return zone
        raise self.not_found(id_)

    @on(Event.CREATED, Network)
    def check_network(self, network: Network) -> None:
        self._check_hints("network", network.availability_zone_hints)

    @on(Event.CREATED, Router)
    def check_router(self, router: Router) -> None:
        self._check_hints("router", router.availability_zone_hints)

    def _check_hints(self, resource: str, hints: Sequence[str]) -> None:
        if not hints:
            return
        zones = sorted(zone.name for zone in self.find(self.table.c.resource == resource))
        for hint in hints:
            if hint not in zones:
                raise NotFound(
                    "AvailabilityZoneNotFound",
                    f"AvailabilityZone {hint} could not be found. "
                    f"The zones that can host a {resource} are: {', '.join(zones) or 'none'}.",
                )
