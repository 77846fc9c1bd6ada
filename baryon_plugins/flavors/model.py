"""Flavors, their service profiles, and what a router was made with."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from controller.model.declaration import NOBODY, USER, Rows, attribute, declare
from controller.model.record import Record
from controller.model.resource import Bare
from controller.model.router import Router
from controller.model.values import BLANK_IS_NULL, DISTINCT, NULL_IS_BLANK, NULL_IS_EMPTY, Id, Text

ROUTERS = "L3_ROUTER_NAT"
DISTRIBUTED, CENTRALISED = "distributed", "centralised"
MAX_PROFILES = 20

_NEUTRONS = "neutron.services.l3_router.service_providers"
# What each driver does here. Neutron's own keep their meaning, so that its clouds and scripts carry over.
_DRIVERS = {
    DISTRIBUTED: DISTRIBUTED,
    f"{_NEUTRONS}.dvr.dvrdriver": DISTRIBUTED,
    f"{_NEUTRONS}.dvrha.dvrhadriver": DISTRIBUTED,
    "neutron.services.ovn_l3.service_providers.ovn.ovndriver": DISTRIBUTED,
    CENTRALISED: CENTRALISED,
    "centralized": CENTRALISED,
    f"{_NEUTRONS}.single_node.singlenodedriver": CENTRALISED,
    f"{_NEUTRONS}.ha.hadriver": CENTRALISED,
}

LongText = Annotated[str, Field(max_length=1024), NULL_IS_BLANK]
ServiceType = Annotated[
    Literal["L3_ROUTER_NAT", "FLAVORS"],
    BeforeValidator(lambda value: value.strip().upper() if isinstance(value, str) else value),
]


@declare("service_profile")
class ServiceProfile(Bare):
    description: LongText = attribute("", create=USER, update=USER)
    driver: LongText = attribute("", create=USER, update=USER)
    metainfo: Annotated[str, Field(max_length=4096), NULL_IS_BLANK] = attribute("", create=USER, update=USER)
    enabled: bool = attribute(True, create=USER, update=USER)

    @property
    def routing(self) -> str | None:
        """`DISTRIBUTED` or `CENTRALISED`, if it has a known driver."""
        return _DRIVERS.get(self.driver.strip().lower())


@declare("flavor")
class NetworkFlavor(Bare):
    """gRPC and OpenAPI name it by its class, and `Flavor` there is a load balancer's."""

    name: Text = attribute("", create=USER, update=USER)
    description: LongText = attribute("", create=USER, update=USER)
    service_type: ServiceType = attribute(create=USER, required=True)
    enabled: bool = attribute(True, create=USER, update=USER)
    service_profiles: Annotated[tuple[Id, ...], Field(max_length=MAX_PROFILES), NULL_IS_EMPTY, DISTINCT] = (
        attribute((), create=USER, update=USER, rows=Rows(references={"value": "service_profiles"}))
    )


@declare("router_flavor", extends=Router)
class RouterFlavor(Record):
    flavor_id: Annotated[Id | None, BLANK_IS_NULL] = attribute(None, create=USER, references="flavors")
    # Decided when the router is made, so that no later change to its flavor moves its traffic.
    centralised: bool = attribute(False, read=NOBODY)
