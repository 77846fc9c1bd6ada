"""Answers what the routers hand to the controller, and keeps their timers."""

import asyncio
import time

from controller.apps.routing.flows.forwarding import Stale
from controller.apps.routing.workers import frames
from controller.apps.routing.workers.advertisements import Advertisements
from controller.apps.routing.workers.announcer import Announcer
from controller.apps.routing.workers.fragmenter import Fragmenter
from controller.apps.routing.workers.icmp_errors import port_by_key, reject_at_port, send_error
from controller.apps.routing.workers.packet_out import send_from
from controller.apps.routing.workers.resolver import Resolver
from controller.datagrams import Datagram, source_mac
from controller.model.delegation import PrefixLease
from controller.model.placement import Attachment
from controller.model.record import RecordKey
from controller.model.router_port import Role, RouterPort
from controller.model.subnet import Subnet
from controller.pipeline.conntrack import Connection
from controller.pipeline.indexes import NETWORKS_BY_KEY, PORTS_BY_ADDRESS, PORTS_BY_NETWORK
from controller.pipeline.packet_ins import Discovery, PacketIn, Reject
from controller.turns import in_slices
from controller.workers import Worker, WorkerWindow

_REST_SECONDS = 0.005
# For each port that waits to be announced, or a new leader would do little else than look at them.
_REST_SECONDS_A_PORT = 0.0001
_SWEEP_SECONDS = 0.2


class RouterAgent(Worker):
    answers = (*Discovery, *Reject, *Stale)

    def __init__(self, window: WorkerWindow) -> None:
        super().__init__(window)
        self._resolver, self._fragmenter = Resolver(window), Fragmenter(window)
        self._advertisements = Advertisements(window)
        self._announcer = Announcer(window, self._advertisements, self._resolver.expect_upstreams)
        # The last leader may have moved any of them, and gone before it said so.
        for port in window.every(RouterPort):
            self._announcer.note(port, unchanged=True)
        for port_id in self._advertisements.told.keys() - self.view.records[RouterPort].keys():
            self._announcer.note_gone(port_id)

    def review(self, changed: set[RecordKey]) -> None:
        """Announce the ports that are new, changed or moved."""
        for model, record_id in changed:
            if model in (RouterPort, Attachment) and (port := self.view.get(RouterPort, record_id)):
                self._announcer.note(port, unchanged=model is Attachment)
            elif model is RouterPort:
                self._announcer.note_gone(record_id)
            elif model is Subnet:
                self._note_subnet(record_id)
            elif model is PrefixLease and (lease := self.view.get(PrefixLease, record_id)):
                self._note_subnet(lease.subnet_id)

    def _note_subnet(self, subnet_id: str) -> None:
        if (subnet := self.view.get(Subnet, subnet_id)) and subnet.ipv6_ra_mode:
            for port in self.view.all(PORTS_BY_NETWORK, (subnet.network_id, Role.INTERFACE)):
                self._announcer.note(port, unchanged=False)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._advertisements.keep_stored())
            tasks.create_task(self._keep_timers())

    async def _keep_timers(self) -> None:
        """A confirmation can make something due, so this does not wait for the clock alone."""
        sweep_at = 0.0
        while True:
            moved = self.window.next_move
            await in_slices(self._announcer.tick())
            self._resolver.tick()
            self._resolver.release_held()
            # These visit every router and neighbour, which no single change should pay for.
            if time.monotonic() >= sweep_at:
                sweep_at = time.monotonic() + _SWEEP_SECONDS
                self._announcer.advertise_due()
                self._resolver.age()
                self._resolver.probe_next_hops()
            await asyncio.sleep(max(_REST_SECONDS, _REST_SECONDS_A_PORT * self._announcer.waiting))
            await moved.wait()

    def answer(self, packet: PacketIn, project_id: str) -> None:
        match packet.reason:
            case Discovery.UNKNOWN_NEIGHBOUR:
                self._resolver.search(packet, project_id)
            case Discovery.NEIGHBOUR_HEARD:
                self._resolver.hear(packet)
            case Discovery.NEIGHBOUR_SOLICITED:
                self._answer_solicitation(packet)
            case Discovery.ROUTER_SOLICITED:
                for network_id in self.view.find(NETWORKS_BY_KEY, packet["network"]):
                    for port in self.view.all(PORTS_BY_NETWORK, (network_id, Role.INTERFACE)):
                        self._announcer.advertise(port.id, packet.node_id, to=source_mac(packet.frame))
            case Reject.REJECTED_AT_PORT:
                reject_at_port(self.window, packet)
            case Reject.TOO_BIG:
                self._fragmenter.take(packet)
            case Stale.FORWARDED_CONNECTION:
                self._forget_connection(packet)
            case _:
                send_error(self.window, packet)

    def _forget_connection(self, packet: PacketIn) -> None:
        """A stream keeps its entry alive. Without that, its next packet takes the way that holds now."""
        datagram, port = Datagram.read(packet.frame), port_by_key(self.view, packet["target"])
        if datagram and port and (called := port.address(4)) and not datagram.later_fragment:
            ports = int.from_bytes(datagram.payload[:2]), packet["service"]
            # Without a port the switch would search its whole table.
            if all(ports):
                connection = Connection(datagram.protocol, datagram.source, called.ip_address, *ports)
                self.window.forget_connection(packet.node_id, packet["zone"], connection)

    def _answer_solicitation(self, packet: PacketIn) -> None:
        if (solicitation := Datagram.read(packet.frame)) is None:
            return
        flags = frames.ND_ROUTER | frames.ND_OVERRIDE
        # A guest that has no address yet is checking that this one is free.
        if solicitation.source == "::":
            asker = frames.ALL_NODES
        else:
            asker, flags = solicitation.source, flags | frames.ND_SOLICITED
        for network_id in self.view.find(NETWORKS_BY_KEY, packet["network"]):
            for port in self.view.all(PORTS_BY_ADDRESS, (network_id, packet.address)):
                macs = port.mac_address, source_mac(packet.frame)
                frame = frames.neighbour_advertisement(macs, packet.address, asker, flags)
                send_from(self.window, port, frame, packet.node_id)
