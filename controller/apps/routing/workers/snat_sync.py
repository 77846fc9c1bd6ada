"""Has a router's gateway nodes commit the connections that copies of packets cannot make there."""

import asyncio
import socket
import struct
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from os_ken.lib.packet import packet_utils

from controller.apps.routing.flows.gateways import gateway_zone
from controller.apps.routing.flows.snat_sync import ACK, FIN, RST, SYN, Mark, Sync
from controller.datagrams import Datagram
from controller.model.gateway import GatewayGroup
from controller.model.record import RecordKey
from controller.model.router_port import RouterPort
from controller.pipeline.actions import Ct, Nat
from controller.pipeline.indexes import PORTS_BY_KEY
from controller.pipeline.packet_ins import PacketIn
from controller.pipeline.program import Absent
from controller.pipeline.values import FRESH_TTL, IPV4, TCP, UDP
from controller.turns import in_slices
from controller.workers import Worker, WorkerWindow

KEPT_A_ROUTER = 1024
# The userspace conntrack forgets a quiet connection after this, and may then give its port to another.
_KEPT_SECONDS = 86400
_LOOK_SECONDS = 0.5
_TCP_START = struct.Struct("!HHIIBB")

End = tuple[str, int]


class _Connection(NamedTuple):
    protocol: int
    inside: End
    translated: End
    remote: End
    # The next of each side.
    sequence: int
    remote_sequence: int
    reported_at: float


class SnatSync(Worker):
    answers = (Sync.SNAT_CONNECTION, Sync.SNAT_MISSED)

    def __init__(self, window: WorkerWindow) -> None:
        super().__init__(window)
        # By gateway port, the open TCP connections that were given another port. A node that did not know
        # of one would let it pick its own port up again, and so take another instance's connection.
        self._kept: dict[str, dict[tuple[int, End, End], _Connection]] = defaultdict(dict)
        # By gateway port, the nodes that have been told of those, and have not been away since.
        self._told: dict[str, set[str]] = {}

    def review(self, changed: set[RecordKey]) -> None:
        for model, port_id in changed if self._kept else ():
            if model is RouterPort and not self.view.get(RouterPort, port_id):
                self._kept.pop(port_id, None)
                self._told.pop(port_id, None)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            await in_slices(self._tell_newcomers())

    def answer(self, packet: PacketIn, project_id: str) -> None:
        datagram = Datagram.read(packet.frame)
        for port in self.view.all(PORTS_BY_KEY, packet["target"]):
            if datagram and (group := self.view.get(GatewayGroup, port.id)):
                self._relay(port, group, packet, datagram)

    def _relay(self, port: RouterPort, group: GatewayGroup, packet: PacketIn, datagram: Datagram) -> None:
        connection, flags = _read(datagram, (packet.address, packet["service"]), port)
        kept, key = self._kept[port.id], (connection.protocol, connection.inside, connection.remote)
        known, is_over = kept.pop(key, None), bool(flags & (FIN | RST))
        # An answer that has been through NAT no longer shows the port that it came to.
        connection = (known or connection) if is_over else connection
        if connection.protocol == TCP and connection.inside[1] != connection.translated[1] and not is_over:
            kept[key] = connection
            self._told.setdefault(port.id, set(group.node_ids))
            if len(kept) > KEPT_A_ROUTER:
                del kept[next(iter(kept))]
        sender = {packet.node_id}
        for node_id in sender if packet.reason is Sync.SNAT_MISSED else set(group.node_ids) - sender:
            if zone := self._zone(port, node_id, connection):
                if connection.protocol == TCP:
                    self._delete(node_id, zone, connection)
                if not is_over:
                    self._commit(node_id, zone, connection)

    def _tell_newcomers(self) -> Iterator[None]:
        window, oldest = self.window, time.monotonic() - _KEPT_SECONDS
        for port_id, told in list(self._told.items()):
            port, group = self.view.get(RouterPort, port_id), self.view.get(GatewayGroup, port_id)
            present = set(filter(window.is_responsive, group.node_ids if group else ()))
            told &= present
            for node_id in present - told:
                if port and window.has_confirmed(node_id, window.pass_number):
                    told.add(node_id)
                    for each in list(self._kept.get(port_id, {}).values()):
                        if each.reported_at > oldest and (zone := self._zone(port, node_id, each)):
                            self._commit(node_id, zone, each)
                        yield
            yield

    def _zone(self, port: RouterPort, node_id: str, connection: _Connection) -> int | None:
        address = port.address(4)
        if not address or address.ip_address != connection.translated[0]:
            return None
        try:
            return gateway_zone(self.view, port, node_id).number
        except Absent:
            return None

    def _delete(self, node_id: str, zone: int, connection: _Connection) -> None:
        """Whichever entry has its translated port. A SYN-ACK makes none in that one's place."""
        frame = _frame(connection, outbound=False, flags=SYN | ACK)
        self.window.inject(node_id, frame, (Ct(zone), Ct(zone, commit=True, force=True)))

    def _commit(self, node_id: str, zone: int, connection: _Connection) -> None:
        """Conntrack keeps a connection for long once each side has acknowledged the other."""
        address, port = connection.translated
        mark = Mark.OPEN if port == connection.inside[1] else Mark.OTHER_PORT
        outbound = _frame(connection, outbound=True)
        commit = Ct(zone, commit=True, nat=Nat(source=address, port=port), mark=mark)
        self.window.inject(node_id, outbound, (commit,))
        self.window.inject(node_id, _frame(connection, outbound=False), (Ct(zone),))
        self.window.inject(node_id, outbound, (Ct(zone),))


def _read(datagram: Datagram, inside: End, gateway: RouterPort) -> tuple[_Connection, int]:
    """Its connection, and its TCP flags."""
    header = datagram.payload if datagram.protocol == TCP else datagram.payload[:4]
    source, destination, own, other, _, flags = _TCP_START.unpack_from(header.ljust(_TCP_START.size, b"\0"))
    near, far = (datagram.source, source), (datagram.destination, destination)
    if not any(each.ip_address == datagram.source for each in gateway.addresses):
        near, far, own, other = far, near, other, own
    return _Connection(datagram.protocol, inside, near, far, own, other, time.monotonic()), flags


def _frame(connection: _Connection, outbound: bool, flags: int = ACK) -> bytes:
    """An empty packet, as it comes to NAT. os-ken would take ten times as long to build it."""
    protocol, numbers = connection.protocol, (connection.sequence, connection.remote_sequence)
    ends = (connection.inside, connection.remote) if outbound else (connection.remote, connection.translated)
    addresses, ports = b"".join(socket.inet_aton(each[0]) for each in ends), [each[1] for each in ends]
    if protocol == UDP:
        segment = struct.pack("!4H", *ports, 8, 0)
    else:
        start = (
            _TCP_START.pack(*ports, *(numbers if outbound else numbers[::-1]), 5 << 4, flags) + b"\xff\xff"
        )
        checksum = packet_utils.checksum(addresses + struct.pack("!HH", TCP, 20) + start)
        segment = start + struct.pack("!HH", checksum, 0)
    header = struct.pack("!BxH4xBB", 0x45, 20 + len(segment), FRESH_TTL, protocol)
    header += int(packet_utils.checksum(header + addresses)).to_bytes(2) + addresses
    return bytes(12) + IPV4.to_bytes(2) + header + segment
