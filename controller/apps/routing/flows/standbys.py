"""The gateway nodes that are kept ready to take a router over."""

from collections.abc import Iterator

from controller.apps.routing.flows.gateways import zone_claim
from controller.model.gateway import (
    RING_REACH,
    STANDBYS,
    GatewayGroup,
    choose_standbys,
    gateway_needs,
    trouble,
)
from controller.model.network import Network
from controller.model.node import Node, reaches
from controller.model.placement import Attachment, GatewayHealth, NodeHealth
from controller.model.router import Router
from controller.model.router_port import Role, RouterPort
from controller.pipeline.audience import Parcel, gateways_of, node, nodes_on, nodes_routing
from controller.pipeline.indexes import GATEWAY_NODES, INTERFACE_NETWORKS
from controller.pipeline.program import View, app, rule


@rule(GatewayGroup, RouterPort)
def gateway_group(view: View, port_id: str) -> GatewayGroup | None:
    if (port := view.need(RouterPort, port_id)).role is not Role.GATEWAY:
        return None
    gateways, external = view.all(GATEWAY_NODES, None), view.need(Network, port.network_id)
    able = tuple(each.id for each in gateways if reaches(each, external))
    if len(able) <= 1 + STANDBYS and len(gateways) <= 1 + 2 * RING_REACH:
        return GatewayGroup(id=port_id, node_ids=able) if len(able) > 1 else None  # wherever it is active
    active = view.need(Node, view.need(Attachment, port_id).node_id)
    inside = [view.need(Network, each) for each in view.find(INTERFACE_NETWORKS, port.router_id)]
    needs = gateway_needs(view.need(Router, port.router_id), external, inside)

    def has_trouble(each: Node) -> bool:
        return bool(trouble(each, view.get(NodeHealth, each.id), view.get(GatewayHealth, each.id)))

    standbys = choose_standbys(port.router_id, needs, active, gateways, has_trouble)
    return GatewayGroup(id=port_id, node_ids=tuple(sorted((active.id, *standbys)))) if standbys else None


@app(GatewayGroup)
def prepare_standbys(view: View, group: GatewayGroup) -> Iterator[Parcel]:
    """They hold its networks now, so that a move is few flows, and its zones, since a new one is flushed."""
    port = view.need(RouterPort, group.id)
    for node_id in group.node_ids:
        yield node(node_id).gets(gateways_of(port.router_id))
    yield gateways_of(port.router_id).gets(nodes_routing(port.router_id), nodes_on(port.network_id))
    if port.address(4):
        yield gateways_of(port.router_id).gets(zone_claim(port))
