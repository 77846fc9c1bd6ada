"""Which gateway node hosts a router, and an admin's say in that. The engine does the placing."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

import sqlalchemy as sa

from controller.model.agent import L3_AGENT
from controller.model.errors import Conflict
from controller.model.gateway import choose_standbys, gateway_needs, trouble
from controller.model.network import Network
from controller.model.node import Node, reaches
from controller.model.placement import Attachment, GatewayHealth, NodeHealth
from controller.model.port import GATEWAY_OWNER, Port, is_interface
from controller.model.router import Router
from controller.model.scheduling import Needs
from controller.services.placement import AgentPlacement, Candidate, Workload, answers
from controller.services.service import Context
from controller.store.tables import table_of
from controller.store.transaction import Transaction


def gateway_nodes(tx: Transaction, routers: Sequence[Router]) -> dict[str, Node]:
    """By router, the node that has its gateway now."""
    placed = {at.id: at.node_id for at in tx.among(Attachment, "id", [each.gw_port_id for each in routers])}
    nodes = {node.id: node for node in tx.among(Node, "id", set(placed.values()))}
    return {each.id: node for each in routers if (node := nodes.get(placed.get(each.gw_port_id or "", "")))}


class GatewayPlacement(AgentPlacement):
    """It shows the gateway nodes as the engine last judged them, and only asks it for a move."""

    kind, plural, owner, agent_type = "router", "router gateways", GATEWAY_OWNER, L3_AGENT

    @cached_property
    def candidates(self) -> list[Candidate]:
        return [Candidate(node, _trouble(self.tx, node)) for node in self.tx.find(Node, gateway=True)]

    @cached_property
    def load(self) -> Counter[str]:
        return Counter(at.node_id for at in self.tx.find(Attachment, device_owner=GATEWAY_OWNER))

    def workloads(self) -> Iterator[Workload]:
        routers = self.tx.find(Router)
        homes = gateway_nodes(self.tx, routers)
        for router in routers:
            if home := homes.get(router.id):
                yield Workload(router.id, home, self._needs(router), partial(self.assign, router))

    def is_fit(self, node: Node) -> bool:
        return node.gateway

    def can_leave(self, node: Node, network: Network) -> bool:
        """One that cannot be told to let go may answer beside its successor."""
        others = (each.node for each in self.candidates if each.node.id != node.id)
        return answers(self.tx, node) and any(
            reaches(each, network) and answers(self.tx, each) for each in others
        )

    def standbys(self, router: Router, active: Node) -> list[Candidate]:
        """The next to take over comes first."""
        needs, nodes = self._needs(router), [each.node for each in self.candidates]
        troubled = {each.node.id for each in self.candidates if each.trouble}
        ready = choose_standbys(router.id, needs, active, nodes, lambda node: node.id in troubled)
        others = (each for each in self.ranked(needs) if each.node.id != active.id)
        return sorted(others, key=lambda each: (bool(each.trouble), each.node.id not in ready))

    def hosted(self, node: Node) -> Sequence[str]:
        routers, attachments = table_of(Router).c, table_of(Attachment).c
        here = sa.select(attachments.id).where(attachments.node_id == node.id)
        return self.tx.scalars(
            sa.select(routers.id).where(routers.gw_port_id.in_(here)).order_by(routers.key)
        )

    def assign(self, resource: Router, node: Node) -> None:
        reachable = reaches(node, _external_network(self.context, resource))
        if cause := _trouble(self.tx, node) if reachable else "does not reach the router's external network":
            raise Conflict("InvalidL3Agent", f"The L3 agent on {node.name} {cause}. Choose another.")
        _ask(self.context, resource, chosen=node.id)

    def unassign(self, resource: Router, node: Node) -> None:
        if gateway_nodes(self.tx, [resource]).get(resource.id) != node:
            message = f"The L3 agent on {node.name} does not host router {resource.id}."
            raise Conflict("RouterNotHostedByL3Agent", message)
        if all(each.trouble for each in self.standbys(resource, node)):
            message = f"No other gateway node can take router {resource.id}. Add one first."
            raise Conflict("RouterReschedulingFailed", message)
        _ask(self.context, resource, shunned=node.id)

    def _needs(self, router: Router) -> Needs:
        ports = filter(is_interface, self.tx.find(Port, device_id=router.id))
        inside = self.tx.among(Network, "id", {port.network_id for port in ports})
        return gateway_needs(router, _external_network(self.context, router), inside)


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
            f"Router {router.id} has no external gateway, so it routes on its instances' nodes alone.",
        )
    return context.service(Network).get(context.service(Port).get(router.gw_port_id).network_id)
