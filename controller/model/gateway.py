"""How gateway nodes are watched, and how they rank for a router."""

from dataclasses import dataclass

from controller.model.node import Node
from controller.model.placement import GatewayHealth, NodeHealth
from controller.model.record import Record
from controller.model.router import Router


@dataclass(frozen=True, slots=True, kw_only=True)
class Mesh(Record):
    """The BFD sessions that should exist. The id is the cloud's."""

    # By node, the nodes that it has a session with.
    peers: dict[str, tuple[str, ...]]


@dataclass(frozen=True, slots=True, kw_only=True)
class BfdReport(Record):
    """What a node's BFD says of its peers. It exists only while the node answers. The id is the node's."""

    up: frozenset[str]
    # Only peers that it has seen up before.
    down: frozenset[str]


def trouble(node: Node, health: NodeHealth | None, gateway: GatewayHealth | None) -> str:
    """Why the node should be given no router, or nothing."""
    if gateway and gateway.down:
        return "is down"
    if health and not health.alive:
        return "does not answer"
    return "is drained" if node.drained else "" if node.admin_state_up else "is disabled"


def suitability(router: Router, node: Node, reaches_inside: bool) -> tuple[bool, ...]:
    """Less is better. `reaches_inside` is whether the node carries all the router's other networks."""
    return not reaches_inside, node.availability_zone not in router.availability_zone_hints


def rank(router: Router, node: Node, reaches_inside: bool, load: int) -> tuple[object, ...]:
    """The order of a router's standbys, among those that are equally well."""
    return node.id == router.shunned_node_id, suitability(router, node, reaches_inside), load, node.name
