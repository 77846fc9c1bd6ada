"""Nodes in the shape of Neutron's agents."""

import time
from collections.abc import Sequence

import sqlalchemy as sa

from controller.model.agent import Agent
from controller.model.network import TUNNEL_TYPES
from controller.model.node import Node
from controller.model.placement import NodeHealth
from controller.model.resource import timestamp
from controller.services.service import Service
from controller.services.validation import Values
from controller.store.tables import table_of


class AgentService(Service[Agent]):
    model = Agent
    paths = ("/v2.0/agents",)
    extensions = (("agent", "agent"),)
    operations = frozenset({"list", "show", "update", "delete"})
    admin_only = True

    def source(self) -> sa.FromClause:
        nodes, health = table_of(Node), table_of(NodeHealth)
        return (
            sa.select(
                *nodes.c[
                    "id", "description", "created_at", "updated_at", "revision_number", "admin_state_up"
                ],
                nodes.c.name.label("host"),
                sa.literal("Open vSwitch agent").label("agent_type"),
                sa.literal("ovs-vswitchd").label("binary"),
                sa.literal("N/A").label("topic"),
                sa.cast(sa.null(), sa.Text).label("availability_zone"),
                sa.func.coalesce(health.c.alive, sa.false()).label("alive"),
            )
            .select_from(nodes.outerjoin(health, health.c.id == nodes.c.id))
            .subquery()
        )

    def save(self, old: Agent, new: Agent) -> Agent:
        nodes = self.context.service(Node)
        nodes.change(nodes.get(old.id), admin_state_up=new.admin_state_up, description=new.description)
        return self.get(old.id)

    def remove(self, resource: Agent) -> None:
        nodes = self.context.service(Node)
        nodes.remove(nodes.get(resource.id))

    def derive(self, resources: Sequence[Agent]) -> Sequence[Values]:
        ids = [agent.id for agent in resources]
        nodes = {node.id: node for node in self.tx.among(Node, "id", ids)}
        health = {report.id: report for report in self.tx.among(NodeHealth, "id", ids)}
        return [_describe(nodes[id_], health.get(id_)) for id_ in ids]


def _describe(node: Node, health: NodeHealth | None) -> Values:
    return {
        "started_at": node.created_at,
        # There are no heartbeats: a node is heard from for as long as its connections stand.
        "heartbeat_timestamp": timestamp(time.time() if health.alive else health.since) if health else None,
        "configurations": {
            "tunneling_ip": node.tunnel_ip,
            "tunnel_types": TUNNEL_TYPES,
            "bridge_mappings": {each.physical_network: each.bridge for each in node.bridge_mappings},
            "datapath_type": node.datapath_type,
            "gateway": node.gateway,
            "problems": health.problems if health else (),
        },
    }
