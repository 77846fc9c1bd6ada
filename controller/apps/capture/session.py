"""One client's capture, and the lines that it is sent."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass

from controller.debug.copies import MeterWatch
from controller.debug.names import Names
from controller.model.port import Port

# What is kept for a client that reads slowly.
BACKLOG_BYTES = 2 * 2**20
_BYTES_A_LINE = 500


@dataclass(frozen=True, slots=True)
class CaptureStart:
    port_id: str
    port_name: str
    # If not, packets come once it is plugged and enabled.
    is_live: bool
    seconds: float
    packets_a_second: int


@dataclass(frozen=True, slots=True, kw_only=True)
class CapturedPacket:
    # When the controller got it, in seconds since 1970.
    time: float
    # As the port sees it: ingress or egress.
    direction: str
    protocol: str
    source: str
    source_port: int | None
    destination: str
    destination_port: int | None
    detail: str
    length: int
    # If it was dropped: the reason's name, and the reason in words.
    reason: str | None
    because: str | None
    # In base64.
    frame: str


@dataclass(frozen=True, slots=True)
class CaptureEnd:
    # One of ENDINGS' keys, and the same in words.
    cause: str
    because: str
    packets: int
    dropped: int
    left_out: int


ENDINGS = {
    "count": "it has as many packets as were asked for",
    "seconds": "its time is up",
    "client": "its client has gone",
    "port": "its port was deleted, or has changed hands",
    "leader": "its controller no longer leads",
}


@dataclass(frozen=True, slots=True)
class CaptureLine:
    """Each has one key. `start` is first, and `end` last. `left_out`, the total so far, comes each second."""

    start: CaptureStart | None = None
    packet: CapturedPacket | None = None
    left_out: int | None = None
    end: CaptureEnd | None = None


class Session:
    def __init__(self, port: Port, project_id: str, names: Names, count: int | None, seconds: float) -> None:
        """`project_id` and `names` are the client's."""
        self.port, self.project_id, self.names = port, project_id, names
        self.count, self.seconds = count, seconds
        self.packets = self.dropped = self.left_out = 0
        self.meter: MeterWatch | None = None
        self.has_started, self.cause, self.stopped = False, "", asyncio.Event()
        self._lines: asyncio.Queue[CaptureLine] = asyncio.Queue()
        self._backlog = 0

    def is_for(self, port: Port | None) -> bool:
        """Whether the port is still whose it was. A first instance is no change of hands."""
        old = self.port
        same = port is not None and (port.key, port.project_id, port.trusted) == (
            old.key,
            old.project_id,
            old.trusted,
        )
        if port and same and old.device_id in ("", port.device_id):
            self.port = port
            return True
        return False

    def put(self, line: CaptureLine) -> None:
        self._backlog += _size(line)
        self._lines.put_nowait(line)

    def add(self, packet: CapturedPacket) -> None:
        if self._backlog > BACKLOG_BYTES:
            self.left_out += 1
            return
        self.put(CaptureLine(packet=packet))
        self.packets, self.dropped = self.packets + 1, self.dropped + bool(packet.reason)
        if self.packets == self.count:
            self.stop("count")

    def stop(self, cause: str) -> None:
        self.cause = self.cause or cause
        self.stopped.set()

    def finish(self) -> None:
        end = CaptureEnd(self.cause, ENDINGS[self.cause], self.packets, self.dropped, self.left_out)
        self.put(CaptureLine(end=end))

    async def lines(self) -> AsyncIterator[list[CaptureLine]]:
        """As many at a time as have come."""
        while True:
            lines = [await self._lines.get()]
            lines += (self._lines.get_nowait() for _ in range(self._lines.qsize()))
            yield lines
            self._backlog -= sum(map(_size, lines))
            if lines[-1].end:
                return


def _size(line: CaptureLine) -> int:
    return _BYTES_A_LINE + (len(line.packet.frame) if line.packet else 0)
