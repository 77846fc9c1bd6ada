"""Nodes, which admins register."""

import uuid
from collections.abc import Sequence

from controller.apps.nodes.api.physical_networks import check_mappings, check_network
from controller.apps.nodes.api.use import check_change, check_removal
from controller.model.errors import Conflict, InvalidInput
from controller.model.network import Network
from controller.model.node import Node, RemovedNode
from controller.model.placement import NodeHealth
from controller.services.service import Event, Service, on
from controller.services.validation import Values


class NodeService(Service[Node]):
    model = Node
    paths = ("/baryon/v1/nodes",)
    admin_only = True

    def get(self, id_: str) -> Node:
        """A node by its id, or else by its name."""
        for column in (self.table.c.id, self.table.c.lower_name):
            for node in self.find(column == id_.lower()):
                return node
        raise self.not_found(id_)

    def build(self, values: Values) -> Node:
        node = Node(**values, lower_name=values["name"].lower(), l3_agent_id=str(uuid.uuid4()))
        check_mappings(self.context, node, None)
        return self.checked(node)

    def revise(self, old: Node, values: Values) -> Node:
        force = values.pop("force", False)
        if values.get("ovsdb", old.ovsdb) != old.ovsdb:
            values.setdefault("take_over", False)
        new = super().revise(old, values)
        check_mappings(self.context, new, old)
        if not force:
            check_change(self.context, old, new)
        return new

    @on(Event.CREATED, Network)
    def check_physical_network(self, network: Network) -> None:
        check_network(self.context, network)

    def check_unused(self, resource: Node) -> None:
        check_removal(self.context, resource)

    def release(self, resource: Node) -> None:
        self.tx.replace({(RemovedNode, resource.id): RemovedNode(id=resource.id, name=resource.name)})

    def derive(self, resources: Sequence[Node]) -> Sequence[Values]:
        reports = self.tx.among(NodeHealth, "id", [node.id for node in resources])
        health = {each.id: {"alive": each.alive, "problems": each.problems} for each in reports}
        return [health.get(node.id, {"alive": False, "problems": ()}) for node in resources]

    def checked(self, node: Node) -> Node:
        for mapping in node.bridge_mappings:
            if mapping.bridge in (self.settings.integration_bridge, self.settings.tunnel_bridge):
                raise InvalidInput(
                    "bridge_mappings", f"{mapping.bridge} is Baryon's own, not a provider bridge"
                )
        for field, label in (("lower_name", "name"), ("ovsdb", "ovsdb"), ("tunnel_ip", "tunnel_ip")):
            for other in self.tx.twins(node, field):
                held = f"Node {other.name} already has the {label} {getattr(node, field)}."
                raise Conflict("NodeConflict", f"{held} Each node needs its own.")
        return node
