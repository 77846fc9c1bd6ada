"""How gateway nodes are watched, and what a router needs of one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from zlib import crc32

from controller.model.network import Network
from controller.model.node import Node
from controller.model.placement import GatewayHealth, NodeHealth
from controller.model.record import Record
from controller.model.router import Router
from controller.model.scheduling import Needs

# The gateways form a ring, and each has a BFD session with this many on either side.
RING_REACH = 4
# Each gets a copy of a router's connections.
STANDBYS = 2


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


@dataclass(frozen=True, slots=True, kw_only=True)
class GatewayGroup(Record):
    """A router's gateway node and the standbys that are kept ready. The id is the gateway port's."""

    node_ids: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class DownLinks(Record):
    """The physical networks whose bridge on a node has every link down. The id is the node's."""

    physical_networks: frozenset[str]


@dataclass(frozen=True, slots=True, kw_only=True)
class UpstreamWatch(Record):
    """The upstream routers of an external network, and the nodes that probe them. The id is the network's."""

    addresses: tuple[str, ...]
    node_ids: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class UpstreamSilence(Record):
    """Some or all of those nodes get no answer. The id is the network's."""

    addresses: tuple[str, ...]
    # Those that got none while another did.
    node_ids: frozenset[str]
    for_all: bool


def ring_peers(gateways: Sequence[Node], one: Node) -> list[Node]:
    ring = sorted(gateways, key=lambda each: each.key)
    place = [each.id for each in ring].index(one.id)
    others = ring[place + 1 :] + ring[:place]
    return others[:RING_REACH] + others[RING_REACH:][-RING_REACH:]


def choose_standbys(
    router_id: str, needs: Needs, active: Node, gateways: Sequence[Node], has_trouble: Callable[[Node], bool]
) -> list[str]:
    """Among its BFD peers, since copies arrive by those ports. The hash spreads a dead node's routers."""
    able = [each for each in ring_peers(gateways, active) if needs.allow(each)] if active.gateway else []
    if len(able) > STANDBYS:
        able.sort(
            key=lambda each: (
                has_trouble(each),
                needs.suitability(each),
                crc32(f"{router_id}{each.id}".encode()),
            )
        )
    return [each.id for each in able[:STANDBYS]]


def trouble(node: Node, health: NodeHealth | None, gateway: GatewayHealth | None) -> str:
    """Why the node should be given no router, or nothing."""
    if gateway and gateway.down:
        return "is down"
    if health and not health.alive:
        return "does not answer"
    return "is drained" if node.drained else "" if node.admin_state_up else "is disabled"


def gateway_needs(router: Router, external: Network, inside: Sequence[Network]) -> Needs:
    return Needs(external, router.availability_zone_hints, inside, shunned_node_id=router.shunned_node_id)
