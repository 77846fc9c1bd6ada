"""Nodes and their shims in the shape of Neutron's agents."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from controller.apps.nodes.api.use import check_removal
from controller.model.agent import DHCP_AGENT, L3_AGENT, Agent
from controller.model.errors import Conflict
from controller.model.network import TUNNEL_TYPES, Network
from controller.model.node import Node
from controller.model.placement import NodeHealth
from controller.model.resource import timestamp
from controller.model.router import Router
from controller.model.shim import Shim
from controller.model.values import Id
from controller.services.placement import AgentPlacement
from controller.services.policy import ADMINS, Permission
from controller.services.service import Event, Service, action, on
from controller.services.validation import Values
from controller.services.views import render
from controller.store.tables import table_of
from controller.store.transaction import Condition

_OWN_COLUMNS = ("description", "created_at", "updated_at", "revision_number", "admin_state_up")


@dataclass(frozen=True)
class NetworkChoice:
    network_id: Id


@dataclass(frozen=True)
class RouterChoice:
    router_id: Id


class AgentService(Service[Agent]):
    model = Agent
    paths = ("/v2.0/agents",)
    extensions = (
        ("agent", "agent"),
        ("dhcp_agent_scheduler", "DHCP Agent Scheduler"),
        ("l3_agent_scheduler", "L3 Agent Scheduler"),
    )
    operations = frozenset({"list", "show", "update", "delete"})
    admin_only = True

    def source(self) -> sa.FromClause:
        nodes, health, shims = table_of(Node), table_of(NodeHealth), table_of(Shim)
        alive = sa.func.coalesce(health.c.alive, sa.false())
        switches = _agents(nodes, "Open vSwitch agent", "ovs-vswitchd", alive)
        servers = _agents(shims, DHCP_AGENT, "baryon-shim", shims.c.alive)
        gateways = _agents(nodes, L3_AGENT, "ovs-vswitchd", alive, "l3_agent_id").where(nodes.c.gateway)
        with_health = nodes.outerjoin(health, health.c.id == nodes.c.id)
        return sa.union_all(
            switches.select_from(with_health),
            gateways.select_from(with_health),
            servers.select_from(shims.join(nodes, nodes.c.id == shims.c.node_id)),
        ).subquery()

    def narrow(self, name: str, texts: Sequence[str]) -> Condition | None:
        """Clients count on the letter case being ignored, as it is by Neutron on MySQL."""
        if name not in ("agent_type", "host"):
            return None
        return sa.func.lower(self.table.c[name]).in_([text.lower() for text in texts])

    def as_seen(self, resources: Sequence[Agent]) -> Sequence[Agent]:
        return [
            replace(each, created_at=_agent_time(each.created_at), updated_at=_agent_time(each.updated_at))
            for each in resources
        ]

    def save(self, old: Agent, new: Agent) -> Agent:
        if not (shim := self.tx.get(Shim, old.id)):
            nodes = self.context.service(Node)
            nodes.change(self._node(old), admin_state_up=new.admin_state_up, description=new.description)
        elif new != old:
            self.tx.update([replace(shim, admin_state_up=new.admin_state_up, description=new.description)])
        return self.get(old.id)

    def remove(self, resource: Agent) -> None:
        """A shim that still runs comes back as a new agent."""
        if self.tx.get(Shim, resource.id):
            self.tx.delete(Shim, [resource.id])
        elif resource.agent_type == L3_AGENT:
            self.context.service(Node).change(self._node(resource), gateway=False)
        else:
            check_removal(self.context, node := self._node(resource))
            self.context.service(Node).remove(node)

    def derive(self, resources: Sequence[Agent]) -> Sequence[Values]:
        nodes = self.tx.among(Node, "name", {agent.host for agent in resources})
        health = {each.id: each for each in self.tx.among(NodeHealth, "id", [node.id for node in nodes])}
        values = {
            id_: _describe(node, health.get(node.id)) for node in nodes for id_ in (node.id, node.l3_agent_id)
        }
        return [
            {"ha_state": None, **(values.get(agent.id) or self._describe_shim(agent))} for agent in resources
        ]

    @on(Event.DELETING, Node)
    def forget_shim(self, node: Node) -> None:
        self.tx.delete(Shim, [shim.id for shim in self.tx.find(Shim, node_id=node.id)])

    @action("GET", path="dhcp-networks", gives={"networks": tuple[Network, ...]})
    def list_dhcp_networks(self, agent: Agent, body: object) -> Values:
        served = self._hosted(agent, DHCP_AGENT)
        return {"networks": render(self.context.service(Network), self.tx.among(Network, "id", served))}

    @action(
        "POST", path="dhcp-networks", gives={}, status=201, needs=Permission("create_dhcp-network", ADMINS)
    )
    def add_dhcp_network(self, agent: Agent, body: NetworkChoice) -> Values:
        network = self.context.service(Network).get(body.network_id)
        self._placement(DHCP_AGENT).assign(network, self._node_as(agent, DHCP_AGENT))
        return {}

    @action("DELETE", path="dhcp-networks/{network_id}", needs=Permission("delete_dhcp-network", ADMINS))
    def remove_dhcp_network(self, agent: Agent, body: NetworkChoice) -> None:
        network = self.context.service(Network).get(body.network_id)
        self._placement(DHCP_AGENT).unassign(network, self._node_as(agent, DHCP_AGENT))

    @action("GET", path="l3-routers", gives={"routers": tuple[Router, ...]})
    def list_l3_routers(self, agent: Agent, body: object) -> Values:
        routers = self.tx.among(Router, "id", self._hosted(agent, L3_AGENT))
        return {"routers": render(self.context.service(Router), routers)}

    @action("POST", path="l3-routers", gives={}, status=201, needs=Permission("create_l3-router", ADMINS))
    def add_l3_router(self, agent: Agent, body: RouterChoice) -> Values:
        router = self.context.service(Router).get(body.router_id)
        self._placement(L3_AGENT).assign(router, self._node_as(agent, L3_AGENT))
        return {}

    @action("DELETE", path="l3-routers/{router_id}", needs=Permission("delete_l3-router", ADMINS))
    def remove_l3_router(self, agent: Agent, body: RouterChoice) -> None:
        router = self.context.service(Router).get(body.router_id)
        self._placement(L3_AGENT).unassign(router, self._node_as(agent, L3_AGENT))

    def _node(self, agent: Agent) -> Node:
        return self.tx.find(Node, name=agent.host)[0]

    def _node_as(self, agent: Agent, agent_type: str) -> Node:
        if agent.agent_type != agent_type:
            kind = agent_type.removesuffix(" agent")
            command = f"openstack network agent list --agent-type {kind.lower()}"
            raise Conflict(f"Invalid{kind}Agent", f"Agent {agent.id} is no {agent_type}. See: {command}")
        return self._node(agent)

    def _placement(self, agent_type: str) -> AgentPlacement:
        kinds = self.context.registry.placements
        return next(
            kind(self.context)
            for kind in kinds
            if issubclass(kind, AgentPlacement) and kind.agent_type == agent_type
        )

    def _hosted(self, agent: Agent, agent_type: str) -> Collection[str]:
        return self._placement(agent_type).hosted(self._node(agent)) if agent.agent_type == agent_type else ()

    def _describe_shim(self, agent: Agent) -> Values:
        return {
            "started_at": _agent_time(agent.created_at),
            "heartbeat_timestamp": _agent_time(timestamp() if agent.alive else agent.updated_at),
            "configurations": {
                "dhcp_driver": "dnsmasq",
                "dhcp_lease_duration": self.settings.dhcp_lease_seconds,
                "networks": len(self._hosted(agent, DHCP_AGENT)),
            },
        }


def _agents(
    table: sa.Table, agent_type: str, binary: str, alive: sa.ColumnElement[bool], id_column: str = "id"
) -> sa.Select[Any]:
    return sa.select(
        table.c[id_column].label("id"),
        *table.c[_OWN_COLUMNS],
        table_of(Node).c.name.label("host"),
        sa.literal(agent_type).label("agent_type"),
        sa.literal(binary).label("binary"),
        sa.literal("N/A").label("topic"),
        table_of(Node).c.availability_zone,
        alive.label("alive"),
    )


def _agent_time(moment: str) -> str:
    """Neutron writes an agent's times unlike any others, and Go clients parse nothing else."""
    return moment.replace("T", " ").removesuffix("Z")


def _describe(node: Node, health: NodeHealth | None) -> Values:
    # There are no heartbeats: a node is heard from for as long as its connections stand.
    heard = timestamp(time.time() if health.alive else health.since) if health else node.created_at
    return {
        "started_at": _agent_time(node.created_at),
        "heartbeat_timestamp": _agent_time(heard),
        "configurations": {
            "tunneling_ip": node.tunnel_ip,
            "tunnel_types": TUNNEL_TYPES,
            "bridge_mappings": {each.physical_network: each.bridge for each in node.bridge_mappings},
            "datapath_type": node.datapath_type,
            "gateway": node.gateway,
            "problems": health.problems if health else (),
        },
    }
