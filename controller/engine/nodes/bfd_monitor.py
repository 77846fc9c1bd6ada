"""Gives the nodes their BFD sessions, and passes on what they say while that can be believed."""

import asyncio
import logging
import time
from dataclasses import dataclass, field

from controller.engine.nodes.managed_node import ManagedNode
from controller.engine.window import Window
from controller.model.derived import Cloud
from controller.model.gateway import BfdReport, Mesh
from controller.model.node import Node
from controller.model.placement import GatewayHealth
from controller.model.record import RecordKey
from controller.pipeline.table import Bridge
from controller.southbound.ovsdb.bfd import BfdConfig
from controller.turns import wait_at_most
from controller.workers import Worker

log = logging.getLogger(__name__)

# So often a node is asked for a sign of life, so that a dead one's word is void by the time BFD misses it.
_PROBE_SECONDS = 0.25
# A session that is down sends once a second, and needs three packets to come up.
_COMING_UP_SECONDS = 4.0
_MODELS = (Mesh, GatewayHealth, Node)


@dataclass(slots=True)
class _ContactPeriod:
    """The time since a node was first heard, or came back among its peers."""

    began: float = field(default_factory=time.monotonic)
    seen: set[str] = field(default_factory=set)
    alone: bool = False


class BfdMonitor(Worker):
    on_standby = True

    def __init__(self, window: Window) -> None:
        super().__init__(window)
        self._nodes = window.managed_nodes
        # By node, the id of the peer at each tunnel address.
        self._peers: dict[str, dict[str, str]] = {}
        # The nodes that may have sessions.
        self._watching = set(self._nodes)
        self._periods: dict[str, _ContactPeriod] = {}
        # Gateways that went down, and the pass that took their routers, until they have confirmed it.
        self._unaware: dict[str, int] = {}
        # Those of them that do not answer. No peer greets them, or they would speak again with old flows.
        self._shut_out: set[str] = set()
        self._wake = asyncio.Event()

    def review(self, changed: set[RecordKey]) -> None:
        if not any(model in _MODELS for model, _ in changed):
            return
        mesh, before = self.view.get(Mesh, Cloud().id), self._peers
        self._peers = {
            node_id: {self.view.need(Node, peer).tunnel_ip: peer for peer in peers}
            for node_id, peers in (mesh.peers if mesh else {}).items()
        }
        for node_id in before.keys() - self._peers.keys():
            self._periods.pop(node_id, None)
            self.window.tell({(BfdReport, node_id): None})
        for node_id in self._peers:
            if (GatewayHealth, node_id) in changed and (health := self.view.get(GatewayHealth, node_id)):
                self._note(health)
        self._give_sessions()
        self._wake.set()

    def _note(self, health: GatewayHealth) -> None:
        if health.down:
            self._unaware[health.id] = self.window.pass_number
        news = "its peers have lost it" if health.down else "it has lost its peers, and carries on"
        log.warning(
            "Gateway %s: %s.", self._nodes[health.id].node.name, news, extra={"resources": [health.id]}
        )

    def _give_sessions(self) -> None:
        self._unaware = {
            node_id: pass_number
            for node_id, pass_number in self._unaware.items()
            if node_id in self._peers
            and node_id in self._nodes
            and not self._nodes[node_id].has_confirmed(pass_number)
        }
        self._shut_out = {
            each for each in self._unaware if each in self._shut_out or not self._nodes[each].responsive
        }
        earlier, self._watching = self._watching, set(self._peers)
        for node_id in self._nodes.keys() & (earlier | self._watching):
            peers = tuple(
                ip for ip, peer in self._peers.get(node_id, {}).items() if peer not in self._shut_out
            )
            health = self.view.get(GatewayHealth, node_id)
            config = BfdConfig(peers, survivor=bool(health and health.survivor))
            self._nodes[node_id].database.watch(config, self._wake.set)

    async def run(self) -> None:
        self.review_all(*_MODELS)
        while True:
            self._wake.clear()
            if self._unaware:
                self._give_sessions()
            for node_id in self._peers.keys() & self._nodes.keys():
                bfd_report = self._listen_to(self._nodes[node_id])
                if bfd_report != self.window.latest(BfdReport, node_id):
                    self.window.tell({(BfdReport, node_id): bfd_report})
            await (wait_at_most(self._wake, _PROBE_SECONDS) if self._peers else self._wake.wait())

    def _listen_to(self, node: ManagedNode) -> BfdReport | None:
        node_id, peers = node.node.id, self._peers[node.node.id]
        if link := node.links.get(Bridge.TUNNEL):
            link.connection.probe()
        if not (link and node.database.connected):
            self._periods.pop(node_id, None)
            return None
        sessions = {peers[address]: up for address, up in node.database.sessions.items() if address in peers}
        up = frozenset(peer for peer, is_up in sessions.items() if is_up)
        period = self._periods.get(node_id)
        if period is None or (up and period.alone):
            period = self._periods[node_id] = _ContactPeriod()
        period.seen |= up
        period.alone = not up
        # A session that was down already gets time to come up, and a lone node's peers time to connect.
        patience = _COMING_UP_SECONDS if up else self.settings.node_timeout
        down = frozenset(sessions) - up
        if time.monotonic() - period.began < patience:
            down &= period.seen
        return BfdReport(id=node_id, up=up, down=down) if node.responsive and (up or down) else None
