"""Takes the routers' questions, and keeps their timers."""

import asyncio
import logging
import time
from collections.abc import Iterable, Iterator, Mapping

from controller import metrics
from controller.apps.routing.workers import frames
from controller.apps.routing.workers.announcer import Announcer
from controller.apps.routing.workers.icmp_errors import ERRORS, reject_at_port, send_error
from controller.apps.routing.workers.resolver import Resolver
from controller.apps.switching.flows.migration import MIGRATION_TARGETS
from controller.engine.nodes.managed_node import ManagedNode
from controller.engine.packets.datagrams import Datagram, source_mac
from controller.engine.packets.offload import OffloadWatch
from controller.engine.packets.packet_out import PacketOut
from controller.engine.packets.senders import NETWORKS_BY_KEY, PacketInBudget, project_of
from controller.engine.plan_loop import PlanLoop
from controller.model.placement import Attachment
from controller.model.record import RecordKey
from controller.model.reports import MigrationSignal
from controller.model.router_port import Role, RouterPort
from controller.model.subnet import Subnet
from controller.pipeline.router_indexes import PORTS_BY_ADDRESS, PORTS_BY_NETWORK
from controller.pipeline.values import PacketInReason
from controller.settings import Settings
from controller.southbound.openflow.packets import PacketIn

log = logging.getLogger(__name__)

_REST_SECONDS = 0.005
_SWEEP_SECONDS = 0.2


class PacketInDispatcher:
    def __init__(
        self,
        settings: Settings,
        plan_loop: PlanLoop,
        nodes: Mapping[str, ManagedNode],
        problems: dict[str, str],
    ) -> None:
        self._view, self._progress = plan_loop.planner.snapshot, plan_loop.progress
        self._plan_loop, self._term = plan_loop, 0
        self._packet_out = PacketOut(plan_loop.planner, nodes)
        self._resolver = Resolver(plan_loop, self._packet_out, settings.neighbour_refresh)
        self._budget = PacketInBudget()
        self._offload = OffloadWatch(self._view, problems)
        self._announcer = Announcer(
            self._view, self._packet_out, settings.advertisement_interval, self._resolver.expect_upstreams
        )

    def review(self, changed: Iterable[RecordKey]) -> Iterator[None]:
        """Announce the ports that are new, changed or moved. To a new leader they all seem so."""
        taking_over, self._term = self._term != (term := self._plan_loop.leadership.generation), term
        for model, record_id in changed:
            # By now the port's attachment remembers it, and a later migration must not.
            if model is MigrationSignal and self._view.get(MigrationSignal, record_id):
                self._plan_loop.tell({(MigrationSignal, record_id): None})
            ports = []
            if model in (RouterPort, Attachment) and (port := self._view.get(RouterPort, record_id)):
                ports = [port]
            elif model is Subnet and (subnet := self._view.get(Subnet, record_id)) and subnet.ipv6_ra_mode:
                ports = self._view.all(PORTS_BY_NETWORK, (subnet.network_id, Role.INTERFACE))
            for port in ports:
                self._announcer.note(port, self._progress.started, taking_over or model is Attachment)
            yield

    async def run(self) -> None:
        """A confirmation can make something due, so this does not wait for the clock alone."""
        sweep_at = 0.0
        while True:
            await self._progress.between_passes()
            moved = self._progress.next_move
            if self._plan_loop.leadership.leads:
                self._announcer.tick()
                self._resolver.tick()
                self._resolver.release_held()
                # These visit every router and neighbour, which no single change should pay for.
                if time.monotonic() >= sweep_at:
                    sweep_at = time.monotonic() + _SWEEP_SECONDS
                    self._announcer.advertise_due()
                    self._resolver.age()
                    self._offload.age()
            await asyncio.sleep(_REST_SECONDS)
            await moved.wait()

    def take(self, node: ManagedNode, message: bytes) -> None:
        metrics.PACKET_INS.labels(node.node.name).inc()
        try:
            asked = PacketIn.read(message)
            if self._budget.admits(project_id := project_of(self._view, asked)):
                self._answer(node, asked, project_id)
        except Exception:
            # Guests write these packets, and none may cost a node its connection.
            log.exception("%s: a packet for the controller was not understood", node.node.name)

    def _answer(self, node: ManagedNode, asked: PacketIn, project_id: str) -> None:
        node.oversized += asked["question"] == PacketInReason.TOO_BIG
        match asked["question"]:
            case PacketInReason.UNKNOWN_NEIGHBOUR:
                self._resolver.search(node, asked, project_id)
            case PacketInReason.NEIGHBOUR_HEARD:
                self._resolver.hear(asked)
            case PacketInReason.NEIGHBOUR_SOLICITED:
                self._answer_solicitation(node, asked)
            case PacketInReason.ROUTER_SOLICITED:
                for network_id in self._view.find(NETWORKS_BY_KEY, asked["network"]):
                    for port in self._view.all(PORTS_BY_NETWORK, (network_id, Role.INTERFACE)):
                        self._announcer.advertise(port, node, to=source_mac(asked.frame))
            case PacketInReason.GUEST_ARRIVED:
                for port_id in self._view.find(MIGRATION_TARGETS, (node.node.id, asked["source"])):
                    self._plan_loop.tell(
                        {(MigrationSignal, port_id): MigrationSignal(id=port_id, node_id=node.node.id)}
                    )
            case PacketInReason.REJECTED_AT_PORT:
                reject_at_port(self._view, node, asked)
            case PacketInReason.INVALID_TCP:
                self._offload.examine(node.node.name, asked)
            case question if question in ERRORS:
                send_error(self._view, self._packet_out, node, asked)

    def _answer_solicitation(self, node: ManagedNode, asked: PacketIn) -> None:
        if (solicitation := Datagram.read(asked.frame)) is None:
            return
        flags = frames.ND_ROUTER | frames.ND_OVERRIDE
        # A guest that has no address yet is checking that this one is free.
        if solicitation.source == "::":
            asker = frames.ALL_NODES
        else:
            asker, flags = solicitation.source, flags | frames.ND_SOLICITED
        for network_id in self._view.find(NETWORKS_BY_KEY, asked["network"]):
            for port in self._view.all(PORTS_BY_ADDRESS, (network_id, asked.address)):
                macs = port.mac_address, source_mac(asked.frame)
                frame = frames.neighbour_advertisement(macs, asked.address, asker, flags)
                self._packet_out.say(port, frame, node)
