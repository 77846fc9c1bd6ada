"""Names the ports whose guests leave TCP's checksum to a network card that the datapath does not emulate."""

import time
from ipaddress import ip_address

from controller.apps.security.flows.offload import Offload
from controller.datagrams import Datagram
from controller.model.derived import LivePort
from controller.model.node import Node
from controller.pipeline.indexes import LIVE_PORTS_BY_KEY
from controller.pipeline.packet_ins import PacketIn
from controller.pipeline.values import TCP
from controller.workers import Worker, WorkerWindow

_CHECKSUM = slice(16, 18)
_MEMORY_SECONDS = 600


class OffloadWatch(Worker):
    answers = tuple(Offload)

    def __init__(self, window: WorkerWindow) -> None:
        super().__init__(window)
        self._seen: dict[str, tuple[LivePort, float]] = {}

    def answer(self, packet: PacketIn, project_id: str) -> None:
        if (segment := Datagram.read(packet.frame)) is None or not _is_unfinished(segment):
            return
        node_name = self.view.need(Node, packet.node_id).name
        for port in self.view.all(LIVE_PORTS_BY_KEY, packet["source"]):
            self._seen[port.id] = port, time.monotonic()
            self.problems[port.id] = (
                f"{node_name}: the instance on port {port.id} has no TCP, because it offloads checksums and "
                "the userspace datapath cannot finish them. In the instance, run: ethtool -K eth0 tx off. "
                "Or give its image hw_vif_model=e1000, or the node the openvswitch kernel module."
            )

    async def run(self) -> None:
        while True:
            await self.window.next_move.wait()
            for port_id, (port, seen) in list(self._seen.items()):
                if self.view.get(LivePort, port_id) != port or time.monotonic() > seen + _MEMORY_SECONDS:
                    del self._seen[port_id], self.problems[port_id]


def _is_unfinished(segment: Datagram) -> bool:
    """A sender that offloads puts the sum of the pseudo-header alone in the checksum's place."""
    pseudo_header = (
        int(ip_address(segment.source)) + int(ip_address(segment.destination)) + TCP + len(segment.payload)
    )
    return (pseudo_header - int.from_bytes(segment.payload[_CHECKSUM])) % 0xFFFF == 0
