"""Who watches the gateway nodes, what their word amounts to, and how a gateway that is alone falls silent."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from controller.apps.routing.flows import tables as own
from controller.apps.routing.flows.placement import follows_gateway
from controller.apps.routing.flows.tables import RouterReason
from controller.model.derived import Cloud
from controller.model.gateway import RING_REACH, BfdReport, Mesh, ring_peers
from controller.model.network import PROVIDER_TYPES, Network
from controller.model.node import Node
from controller.model.placement import Attachment, GatewayHealth
from controller.model.router_port import RouterPort
from controller.pipeline import tables as t
from controller.pipeline.actions import Drop, FindLive, Resubmit, assign
from controller.pipeline.audience import EVERY_NODE, Parcel, node
from controller.pipeline.fields import MAC
from controller.pipeline.flow import Flow, Match
from controller.pipeline.health import is_dead, is_down
from controller.pipeline.indexes import GATEWAY_NODES
from controller.pipeline.program import Index, View, app, rule
from controller.pipeline.table import Priority
from controller.pipeline.values import BFD_PORTS, NO_PORT, PASS_PORT

# Other nodes that watch all the gateways, while there are too few to fill their ring's reach.
_WITNESSES = 3

_OTHER_NODES = Index(
    Node, lambda each: [] if each.gateway else [None], lambda each: f"{each.key:012} {each.id}"
)


@rule(Mesh, Cloud)
def mesh(view: View, cloud_id: str) -> Mesh | None:
    """It does not wait for a router, since a session takes seconds to come up."""
    if len(gateways := view.all(GATEWAY_NODES, None)) < 2:
        return None
    witnesses: list[str] = []
    if len(gateways) <= 2 * RING_REACH:
        # Read one by one, so that the health of the other thousands is nothing to this rule.
        oldest_first = [each.partition(" ")[2] for each in view.find(_OTHER_NODES, None)]
        alive = islice((each for each in oldest_first if not is_dead(view, each)), _WITNESSES)
        witnesses = list(dict.fromkeys((*alive, *oldest_first[:_WITNESSES])))[:_WITNESSES]
    peers: dict[str, set[str]] = defaultdict(set)
    for gateway in gateways:
        for peer in (*(each.id for each in ring_peers(gateways, gateway)), *witnesses):
            peers[gateway.id].add(peer)
            peers[peer].add(gateway.id)
    return Mesh(id=cloud_id, peers={id_: tuple(sorted(each)) for id_, each in peers.items()})


@app(Mesh)
def count_heartbeats(view: View, mesh: Mesh) -> Iterator[Parcel]:
    """The switch consumes a BFD packet, yet counts it on the flow that matches, which must not be a drop."""
    yield EVERY_NODE.gets(*(Flow(t.CLASSIFY, Match(in_port=number)) for number in BFD_PORTS))


@rule(GatewayHealth, Node, GatewayHealth)
def gateway_health(view: View, node_id: str) -> GatewayHealth | None:
    """A gateway is down if a peer says so and none says otherwise. Without news it stays as it was."""
    if not view.need(Node, node_id).gateway:
        return None
    peers = view.need(Mesh, Cloud().id).peers[node_id]
    old, own = view.get(GatewayHealth, node_id) or GatewayHealth(id=node_id), view.get(BfdReport, node_id)
    if old.survivor and own is None:
        return old  # it cannot be told to fall silent, so no other node may answer for its addresses
    reports = [report for peer in peers if (report := view.get(BfdReport, peer))]
    seen = any(node_id in report.up for report in reports)
    accused = any(node_id in report.down and _is_credible(view, report, node_id) for report in reports)
    recovered = own is not None and (bool(own.up) or all(is_dead(view, peer) for peer in peers))
    down = not seen and (accused or (old.down and not recovered))
    survivor = own is not None and not own.up and not down and (old.survivor or not seen)
    return GatewayHealth(id=node_id, down=down, survivor=survivor) if down or survivor else None


def _is_credible(view: View, accuser: BfdReport, accused_id: str) -> bool:
    """A node that sees nobody may be the one at fault. It counts only if the controller hears nothing too."""
    if accuser.up:
        return True
    return view.get(BfdReport, accused_id) is None and (
        not is_down(view, accuser.id) or is_dead(view, accused_id)
    )


@app(RouterPort)
def fence(view: View, port: RouterPort) -> Iterator[Parcel]:
    """What would move to another gateway speaks on a wire only while a peer is seen, or the pass is there.

    The flows name fixed port numbers, so they stay the same whichever sessions exist.
    """
    if view.need(Network, port.network_id).network_type in PROVIDER_TYPES and follows_gateway(view, port):
        leaving = Match(network=port.network_key, eth_src=port.mac_address, borrowed_mac=False, cleared=False)
        find_peer = FindLive((PASS_PORT, *BFD_PORTS), MAC)
        yield node(view.need(Attachment, port.id).node_id).gets(
            Flow(t.UPLINK, leaving, find_peer, Resubmit(own.GATEWAY_FENCE), priority=Priority.DETAIL),
            Flow(
                own.GATEWAY_FENCE, Match(mac=NO_PORT), Drop(RouterReason.FENCED), priority=Priority.EXCEPTION
            ),
            Flow(own.GATEWAY_FENCE, Match(), assign(cleared=True), Resubmit(t.UPLINK)),
        )
