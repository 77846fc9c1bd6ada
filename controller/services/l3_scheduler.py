"""Which gateway node hosts a router, and an admin's say in that. The engine does the placing."""

from collections.abc import Sequence
from dataclasses import replace

import sqlalchemy as sa

from controller.model.errors import Conflict
from controller.model.network import Network
from controller.model.node import Node
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.model.router import Router
from controller.services.placement import reaches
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


def move_to(context: Context, router: Router, node: Node) -> None:
    if not node.admin_state_up or not reaches(node, _external_network(context, router)):
        cause = "does not reach the router's external network" if node.admin_state_up else "is disabled"
        raise Conflict("InvalidL3Agent", f"The L3 agent on {node.name} {cause}. Choose another.")
    context.service(Router).save(router, replace(router, chosen_node_id=node.id, shunned_node_id=None))


def move_from(context: Context, router: Router, node: Node) -> None:
    if gateway_nodes(context.tx, [router]).get(router.id) != node:
        raise Conflict(
            "RouterNotHostedByL3Agent", f"The L3 agent on {node.name} does not host router {router.id}."
        )
    external = _external_network(context, router)
    gateways = context.tx.find(Node, gateway=True, admin_state_up=True)
    if not any(other != node and reaches(other, external) for other in gateways):
        message = f"No other gateway node can take router {router.id}. Add one first."
        raise Conflict("RouterReschedulingFailed", message)
    context.service(Router).save(router, replace(router, chosen_node_id=None, shunned_node_id=node.id))


def _external_network(context: Context, router: Router) -> Network:
    if not router.gw_port_id:
        raise Conflict(
            "RouterDoesntRequireScheduling",
            f"Router {router.id} has no external gateway, so it routes on its guests' nodes alone.",
        )
    return context.service(Network).get(context.service(Port).get(router.gw_port_id).network_id)
