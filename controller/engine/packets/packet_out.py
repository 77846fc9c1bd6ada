"""Puts a router's frames into a node's pipeline."""

from collections.abc import Mapping

from controller.engine.nodes.managed_node import ManagedNode
from controller.model.placement import Attachment
from controller.model.router_port import Role, RouterPort
from controller.pipeline import tables as t
from controller.pipeline.actions import Resubmit, assign
from controller.pipeline.audience import hosts_of
from controller.pipeline.table import Bridge, Table
from controller.pipeline.values import NO_PORT
from controller.planner.planner import Planner


def inject(node: ManagedNode, frame: bytes, table: Table, registers: Mapping[str, int]) -> None:
    if node.may_write and (link := node.links.get(Bridge.INTEGRATION)):
        link.send_packet(frame, (*assign(**registers, arrival_port=NO_PORT), Resubmit(table)))


class PacketOut:
    def __init__(self, planner: Planner, nodes: Mapping[str, ManagedNode]) -> None:
        self._planner, self._nodes = planner, nodes

    def has_place(self, port: RouterPort) -> bool:
        return bool(self._places(port))

    def node_for(self, port: RouterPort) -> ManagedNode | None:
        nodes = (self._nodes.get(node_id) for node_id in self._places(port))
        return next((node for node in nodes if node and node.responsive), None)

    def _places(self, port: RouterPort) -> list[str]:
        """The port's own node first. An interface can also speak from any node with a guest."""
        attachment = self._planner.view.get(Attachment, port.id)
        hosts = self._planner.distribution.members(hosts_of(port.network_id))
        return [
            *([attachment.node_id] if attachment else ()),
            *(hosts if port.role is Role.INTERFACE else ()),
        ]

    def say(self, port: RouterPort, frame: bytes, node: ManagedNode | None = None) -> None:
        """Send a frame from the port onto its network."""
        if node := node or self.node_for(port):
            attachment = self._planner.view.get(Attachment, port.id)
            borrowed = attachment is None or attachment.node_id != node.node.id
            inject(node, frame, t.SWITCH, {"network": port.network_key, "borrowed_mac": borrowed})
