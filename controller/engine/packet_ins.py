"""Hands each packet-in to the worker that answers its reason, within its project's budget."""

import logging
from collections.abc import Iterable

from controller import metrics
from controller.engine.nodes.managed_node import ManagedNode
from controller.engine.packet_senders import PacketInBudget, project_of
from controller.engine.supervisor import WorkerSupervisor
from controller.pipeline.packet_ins import Reject
from controller.pipeline.program import View
from controller.southbound.openflow.packets import read_packet_in

log = logging.getLogger(__name__)


class PacketInDispatcher:
    def __init__(self, view: View, supervisors: Iterable[WorkerSupervisor]) -> None:
        self._view, self._budget = view, PacketInBudget()
        self._supervisors = {reason: each for each in supervisors for reason in each.kind.answers}

    def take(self, node: ManagedNode, message: bytes) -> None:
        metrics.PACKET_INS.labels(node.node.name).inc()
        try:
            asked = read_packet_in(node.node.id, message)
            if self._budget.admits(project_id := project_of(self._view, asked)):
                node.oversized += asked.reason is Reject.TOO_BIG
                if worker := self._supervisors[asked.reason].worker:
                    worker.answer(asked, project_id)
        except Exception:
            # Guests write these packets, and none may cost a node its connection, or others the worker.
            log.exception("%s: a packet for the controller was not understood", node.node.name)
