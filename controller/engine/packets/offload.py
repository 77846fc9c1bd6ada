"""Names the ports whose guests leave TCP's checksum to a network card that the datapath does not emulate."""

import time
from ipaddress import ip_address

from controller.engine.packets.datagrams import Datagram
from controller.model.derived import LivePort
from controller.pipeline.program import Index, View
from controller.pipeline.values import TCP
from controller.southbound.openflow.packets import PacketIn

_PORTS_BY_KEY = Index(LivePort, lambda port: [port.key])
_CHECKSUM = slice(16, 18)
_MEMORY_SECONDS = 600


class OffloadWatch:
    def __init__(self, view: View, problems: dict[str, str]) -> None:
        self._view, self._problems = view, problems
        self._seen: dict[str, tuple[LivePort, float]] = {}

    def examine(self, node_name: str, asked: PacketIn) -> None:
        if (segment := Datagram.read(asked.frame)) is None or not _is_unfinished(segment):
            return
        for port in self._view.all(_PORTS_BY_KEY, asked["source"]):
            self._seen[port.id] = port, time.monotonic()
            self._problems[f"offload/{port.id}"] = (
                f"{node_name}: the instance on port {port.id} has no TCP, because it offloads checksums and "
                "the userspace datapath cannot finish them. In the instance, run: ethtool -K eth0 tx off. "
                "Or give its image hw_vif_model=e1000, or the node the openvswitch kernel module."
            )

    def age(self) -> None:
        for port_id, (port, seen) in list(self._seen.items()):
            if self._view.get(LivePort, port_id) != port or time.monotonic() > seen + _MEMORY_SECONDS:
                del self._seen[port_id], self._problems[f"offload/{port_id}"]


def _is_unfinished(segment: Datagram) -> bool:
    """A sender that offloads puts the sum of the pseudo-header alone in the checksum's place."""
    pseudo_header = (
        int(ip_address(segment.source)) + int(ip_address(segment.destination)) + TCP + len(segment.payload)
    )
    return (pseudo_header - int.from_bytes(segment.payload[_CHECKSUM])) % 0xFFFF == 0
