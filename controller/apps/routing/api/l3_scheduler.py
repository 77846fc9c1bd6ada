"""Which gateway node hosts a router, and an admin's say in that. The engine does the placing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import sqlalchemy as sa

from controller.apps.routing.api.wiring import is_interface
from controller.model.errors import Conflict
from controller.model.gateway import rank, suitability, trouble
from controller.model.network import Network
from controller.model.node import Node, reaches
from controller.model.placement import Attachment, GatewayHealth, NodeHealth
from controller.model.port import GATEWAY_OWNER, Port
from controller.model.router import Router
from controller.services.service import Context
from controller.store.tables import table_of
from controller.store.transaction import Transaction


def gateway_nodes(tx: Transaction, routers: Sequence[Router]) -> dict[str, Node]:
    """By router, the node that has its gateway now."""
    placed = {at.id: at.node_id for at in tx.among(Attachment, "id", [each.gw_port_id for each in routers])}
    nodes = {node.id: node for node in tx.among(Node, "id", set(placed.values()))}
    return {each.id: node for each in routers if (node := nodes.get(placed.get(each.gw_port_id or "", "")))}


def hosted_routers(tx: Transaction, node: Node) -> list[Router]:
    routers, attachments = table_of(Router), table_of(Attachment).c
    here = sa.select(attachments.id).where(attachments.node_id == node.id)
    return tx.select(Router, routers.select().where(routers.c.gw_port_id.in_(here)).order_by(routers.c.key))


class Gateways:
    """The gateway nodes, as the engine last judged them."""

    def __init__(self, context: Context) -> None:
        self._context, tx = context, context.tx
        self._nodes = tx.find(Node, gateway=True)
        self._troubles = {node.id: _trouble(tx, node) for node in self._nodes}
        self._load = Counter(at.node_id for at in tx.find(Attachment, device_owner=GATEWAY_OWNER))

    def standbys(self, router: Router, active: Node) -> list[Node]:
        """The next to take over comes first."""
        fits = self._fits(router)
        return sorted(
            (node for node in self._nodes if node.id in fits and node.id != active.id),
            key=lambda node: (
                bool(self._troubles[node.id]),
                rank(router, node, fits[node.id], self._load[node.id]),
            ),
        )

    def as_good_as(self, active: Node, router: Router) -> list[Node]:
        """Where the router could go at no loss. The engine sees to one whose node is in trouble."""
        fits = self._fits(router)
        if active.id not in fits or self._troubles[active.id]:
            return []
        now = suitability(router, active, fits[active.id])
        well = (node for node in self._nodes if node.id in fits and not self._troubles[node.id])
        return [node for node in well if suitability(router, node, fits[node.id]) <= now]

    def _fits(self, router: Router) -> dict[str, bool]:
        """For each node that reaches its external network, whether it reaches the others too."""
        tx, external = self._context.tx, _external_network(self._context, router)
        ports = filter(is_interface, tx.find(Port, device_id=router.id))
        inside = tx.among(Network, "id", {port.network_id for port in ports})
        return {
            node.id: all(reaches(node, network) for network in inside)
            for node in self._nodes
            if reaches(node, external)
        }


def move_to(context: Context, router: Router, node: Node) -> None:
    reachable = reaches(node, _external_network(context, router))
    if cause := _trouble(context.tx, node) if reachable else "does not reach the router's external network":
        raise Conflict("InvalidL3Agent", f"The L3 agent on {node.name} {cause}. Choose another.")
    _ask(context, router, chosen=node.id)


def move_from(context: Context, router: Router, node: Node) -> None:
    if gateway_nodes(context.tx, [router]).get(router.id) != node:
        raise Conflict(
            "RouterNotHostedByL3Agent", f"The L3 agent on {node.name} does not host router {router.id}."
        )
    if all(_trouble(context.tx, other) for other in Gateways(context).standbys(router, node)):
        message = f"No other gateway node can take router {router.id}. Add one first."
        raise Conflict("RouterReschedulingFailed", message)
    _ask(context, router, shunned=node.id)


def _ask(context: Context, router: Router, chosen: str | None = None, shunned: str | None = None) -> None:
    for node in gateway_nodes(context.tx, [router]).values():
        if (health := context.tx.get(NodeHealth, node.id)) and not health.alive:
            raise Conflict(
                "RouterReschedulingFailed",
                f"{node.name} cannot be told to give up router {router.id}. If it is switched off, "
                f"free its routers with: baryon node set {node.name} --no-gateway --force",
            )
    asked = replace(
        router, chosen_node_id=chosen, shunned_node_id=shunned, moves_asked=router.moves_asked + 1
    )
    context.service(Router).save(router, asked)


def _trouble(tx: Transaction, node: Node) -> str:
    return trouble(node, tx.get(NodeHealth, node.id), tx.get(GatewayHealth, node.id))


def _external_network(context: Context, router: Router) -> Network:
    if not router.gw_port_id:
        raise Conflict(
            "RouterDoesntRequireScheduling",
            f"Router {router.id} has no external gateway, so it routes on its guests' nodes alone.",
        )
    return context.service(Network).get(context.service(Port).get(router.gw_port_id).network_id)
