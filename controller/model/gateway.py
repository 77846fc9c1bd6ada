"""How gateway nodes are watched, and what a router needs of one."""

from collections.abc import Sequence
from dataclasses import dataclass

from controller.model.network import Network
from controller.model.node import Node
from controller.model.placement import GatewayHealth, NodeHealth
from controller.model.record import Record
from controller.model.router import Router
from controller.model.scheduling import Needs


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


def gateway_needs(router: Router, external: Network, inside: Sequence[Network]) -> Needs:
    return Needs(external, router.availability_zone_hints, inside, shunned_node_id=router.shunned_node_id)
