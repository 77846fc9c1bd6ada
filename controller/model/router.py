"""Joins subnets to each other, and to an external network."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import BeforeValidator, Field

from controller.model.declaration import ADMIN, NOBODY, USER, attribute, declare
from controller.model.port import FixedIp, FixedIpRequest
from controller.model.resource import ACTIVE, Resource
from controller.model.values import DISTINCT, NULL_IS_EMPTY, Id, Route, Text, ZoneHints, closed

MAX_ROUTES = 1000
# Among a router's routes with several next hops: each set takes flows, and each hop may need probing.
MAX_HOP_SETS, MAX_SHARING_HOPS = 32, 64
Routes = Annotated[tuple[Route, ...], Field(max_length=MAX_ROUTES), NULL_IS_EMPTY]


@closed
@dataclass(frozen=True, slots=True)
class GatewayRequest:
    network_id: Id
    enable_snat: bool | None = None
    external_fixed_ips: Annotated[tuple[FixedIpRequest, ...], Field(max_length=100), NULL_IS_EMPTY] = ()


@dataclass(frozen=True, slots=True)
class GatewayInfo:
    network_id: Id
    enable_snat: bool
    external_fixed_ips: tuple[FixedIp, ...]


@declare("router", unique=(("gw_port_id",),))
class Router(Resource):
    """Its interfaces and its gateway are ports whose device_id is the router's id."""

    name: Text = attribute("", create=USER, update=USER, indexed=True)
    admin_state_up: bool = attribute(True, create=USER, update=USER)
    status: str = attribute(ACTIVE)
    gw_port_id: Id | None = attribute(None, read=NOBODY, audited=True, references="ports")
    enable_snat: bool = attribute(True, read=NOBODY, audited=True)
    routes: Annotated[Routes, DISTINCT] = attribute((), update=USER)
    # Kept for clients that set them. Every router is distributed, and every gateway can move.
    distributed: bool = attribute(False, create=ADMIN, update=ADMIN, read=ADMIN, accepts=bool | None)
    ha: bool = attribute(False, create=ADMIN, update=ADMIN, read=ADMIN, accepts=bool | None)
    # What an admin has said about its gateway node, through the L3 agent scheduler.
    chosen_node_id: str | None = attribute(None, read=NOBODY)
    shunned_node_id: str | None = attribute(None, read=NOBODY)
    # How often that was said. Each time counts once, so that a node that returns takes nothing back.
    moves_asked: int = attribute(0, read=NOBODY)
    availability_zone_hints: ZoneHints = attribute((), create=USER)

    class Unstored:
        availability_zones: tuple[str, ...] = attribute()
        external_gateway_info: GatewayInfo | None = attribute(
            None,
            create=USER,
            update=USER,
            accepts=Annotated[
                GatewayRequest | None, BeforeValidator(lambda value: None if value == {} else value)
            ],
        )

    @property
    def next_hops(self) -> dict[str, tuple[str, ...]]:
        """By destination, in order."""
        hops: dict[str, list[str]] = {}
        for route in self.routes:
            hops.setdefault(route.destination, []).append(route.nexthop)
        return {destination: tuple(sorted(each)) for destination, each in hops.items()}

    @property
    def hop_sets(self) -> list[tuple[str, ...]]:
        """The distinct sets of several next hops."""
        return sorted({hops for hops in self.next_hops.values() if len(hops) > 1})
