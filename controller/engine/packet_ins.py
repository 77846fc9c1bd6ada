"""Hands each packet-in to the worker that answers its reason, within its project's budget."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable

from controller import metrics
from controller.datagrams import Datagram, source_mac
from controller.engine.nodes.managed_node import ManagedNode
from controller.engine.supervisor import WorkerSupervisor
from controller.model.network import Network
from controller.model.port import Port
from controller.model.router import Router
from controller.model.router_port import Role, role_of
from controller.pipeline.indexes import LIVE_PORTS_BY_KEY, NETWORKS_BY_KEY, PORTS_BY_KEY
from controller.pipeline.packet_ins import CopyReason, PacketIn, Reject
from controller.pipeline.program import Index, View
from controller.southbound.openflow.packets import read_packet_in

log = logging.getLogger(__name__)

# For a second. The switches' meters bound each port, and a project has hundreds.
PACKET_INS_A_PROJECT = 1000
_PROJECTS_BY_MAC = Index(
    Port,
    lambda port: [] if role_of(port.device_owner) else [(port.network_id, port.mac_address)],
    lambda port: port.project_id,
)


class PacketInDispatcher:
    def __init__(self, view: View, supervisors: Iterable[WorkerSupervisor]) -> None:
        self._view, self._budget = view, PacketInBudget()
        self._supervisors = {reason: each for each in supervisors for reason in each.kind.answers}

    def take(self, node: ManagedNode, message: bytes) -> None:
        metrics.PACKET_INS.labels(node.node.name).inc()
        try:
            packet = read_packet_in(node.node.id, message)
            project_id = (
                "" if (is_copy := isinstance(packet.reason, CopyReason)) else project_of(self._view, packet)
            )
            if is_copy or self._budget.admits(project_id):
                if packet.reason is Reject.TOO_BIG:
                    node.oversized += not (
                        (datagram := Datagram.read(packet.frame)) and datagram.may_fragment
                    )
                if worker := self._supervisors[packet.reason].worker:
                    worker.answer(packet, project_id)
        except Exception:
            # Guests write these packets, and none may cost a node its connection, or others the worker.
            log.exception("%s: a packet for the controller was not understood", node.node.name)


def project_of(view: View, packet: PacketIn) -> str:
    """The sender's. What a stranger sends is charged to the router that it calls, or else to its network."""
    for port_id in view.find(LIVE_PORTS_BY_KEY, packet["source"]):
        if port := view.get(Port, port_id):
            return port.project_id
    network_ids = view.find(NETWORKS_BY_KEY, packet["network"])
    # By now `network` may be the exit's.
    for entry in view.all(PORTS_BY_KEY, packet["target"]) if packet["router"] else ():
        if entry.role is not Role.INTERFACE and (router := view.get(Router, entry.router_id)):
            return router.project_id
        network_ids = [entry.network_id]
    for network_id in network_ids:
        for project_id in view.find(_PROJECTS_BY_MAC, (network_id, source_mac(packet.frame))):
            return project_id
        if network := view.get(Network, network_id):
            return network.project_id
    return ""


class PacketInBudget:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._second = clock, 0
        self._spent: Counter[str] = Counter()

    def admits(self, project_id: str) -> bool:
        if (second := int(self._clock())) != self._second:
            self._second, self._spent = second, Counter()
        self._spent[project_id] += 1
        return self._spent[project_id] <= PACKET_INS_A_PROJECT
