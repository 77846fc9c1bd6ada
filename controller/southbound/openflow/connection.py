"""One OpenFlow connection: framing, requests and their replies, and noticing a dead peer."""

import asyncio
import logging
import ssl
import struct
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, cast

from os_ken.ofproto import ofproto_v1_5 as ofp
from os_ken.ofproto import ofproto_v1_5_parser as parser

from controller.southbound.openflow import messages
from controller.southbound.watchdog import Watchdog

log = logging.getLogger(__name__)

_ECHO_SECONDS = 3.0
# Over all nodes, since echoes are most of what an idle controller does.
_ECHOES_A_SECOND = 300
_HEADER = struct.Struct(ofp.OFP_HEADER_PACK_STR)
_ECHO_REQUEST = _HEADER.pack(ofp.OFP_VERSION, ofp.OFPT_ECHO_REQUEST, _HEADER.size, 0)
# Packets that the controller sends are dropped, not queued, beyond this many unsent bytes.
_SEND_BACKLOG = 1 << 20


class Refused(ConnectionError):
    """The switch answered a request with an error."""


def describe_error(message: bytes) -> str:
    kind, code = struct.unpack_from("!HH", message, _HEADER.size)
    return str(ofp.ofp_error_code_to_str(kind, code))


class Connection(asyncio.Protocol):
    def __init__(self, patience: float, on_open: Callable[["Connection"], object] = lambda _: None) -> None:
        self.on_packet: Callable[[bytes], None] = lambda message: None
        self.on_port_status: Callable[[bytes], None] = lambda message: None
        # For the log. Its bridge says which it is only once it is asked.
        self.peer_name = "a switch"
        self.closed = asyncio.Event()
        # Whether it sends echoes by itself. One of a node's connections does so for all.
        self._probes = False
        self.has_timed_out = False
        self._patience, self._on_open = patience, on_open
        self._requests: dict[int, tuple[asyncio.Future[list[bytes]], list[bytes]]] = {}
        self._collectors: dict[range, dict[int, str]] = {}
        self._xid, self._unread = 0, b""
        # While the switch is behind with its reading.
        self._caught_up: asyncio.Event | None = None

    @classmethod
    async def to_socket(cls, path: Path, patience: float) -> Self:
        """To a bridge's management socket, as ovs-ofctl would."""
        loop = asyncio.get_running_loop()
        return (await loop.create_unix_connection(lambda: cls(patience), str(path)))[1]

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        certificate = self.certificate
        self.certificate_ends_at = ssl.cert_time_to_seconds(certificate["notAfter"]) if certificate else None
        self._watchdog = Watchdog(_ECHO_SECONDS, self._patience, self._keep_alive, self._time_out)
        self.send(messages.ready(parser.OFPHello))
        self._on_open(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self.close()

    def pause_writing(self) -> None:
        self._caught_up = asyncio.Event()

    def resume_writing(self) -> None:
        if self._caught_up:
            self._caught_up.set()
        self._caught_up = None

    @property
    def certificate(self) -> Any:
        return self._transport.get_extra_info("peercert")

    @property
    def _is_open(self) -> bool:
        return not (self.closed.is_set() or self._transport.is_closing())

    @property
    def silence(self) -> float:
        """For how many seconds the switch has owed an answer and given no sign of life."""
        return self._watchdog.silence

    def watch(self, probes: bool, nodes: int) -> None:
        """In a cloud of many nodes it looks less often, but at least once in its patience."""
        self._probes = probes
        self._watchdog.interval = max(_ECHO_SECONDS, min(nodes / _ECHOES_A_SECOND, self._patience))

    def take_xids(self, count: int) -> range:
        first = self._xid + 1 if self._xid + count < 1 << 32 else 1
        self._xid = first + count - 1
        return range(first, first + count)

    @contextmanager
    def collecting_errors(self, xids: range) -> Iterator[dict[int, str]]:
        """The errors, by xid, for these messages, which have no reply of their own."""
        try:
            yield self._collectors.setdefault(xids, {})
        finally:
            del self._collectors[xids]

    def send(self, message: Any, after: bytes = b"") -> int:
        """`after` goes first in the same write: each write wakes the switch, which visits all its ports."""
        xid = self.take_xids(1)[0]
        if self._is_open:
            self._transport.write(after + messages.serialize(message, xid))
        return xid

    def send_all(self, several: Iterable[Any]) -> None:
        data = b"".join([messages.serialize(message, self.take_xids(1)[0]) for message in several])
        if data and self._is_open:
            self._transport.write(data)

    def offer(self, data: bytes) -> None:
        """Send, unless the switch is behind."""
        if self._is_open and self._transport.get_write_buffer_size() < _SEND_BACKLOG:
            self._transport.write(data)

    async def write(self, data: bytes) -> None:
        """Send, and wait while the switch is behind."""
        self._expect_life()
        self._transport.write(data)
        if self._caught_up:
            await self._caught_up.wait()
            self._expect_life()
        self._saw_life()

    async def request(self, message: Any, after: bytes = b"") -> list[bytes]:
        self._expect_life()
        done: asyncio.Future[list[bytes]] = asyncio.get_running_loop().create_future()
        self._requests[self.send(message, after)] = done, []
        return await done

    async def barrier(self, after: bytes = b"") -> None:
        await self.request(messages.ready(parser.OFPBarrierRequest), after)

    def probe(self) -> None:
        """Ask for a sign of life, unless one is owed already."""
        if self._watchdog.owed_since is None:
            self._watchdog.owed_since = time.monotonic()
            self.offer(_ECHO_REQUEST)

    def close(self) -> None:
        if self.closed.is_set():
            return
        self.closed.set()
        self._transport.abort()
        self._watchdog.stop()
        self.resume_writing()
        for done, _ in self._requests.values():
            if not done.done():
                done.set_exception(ConnectionError("the switch hung up"))
        self._requests.clear()

    def _expect_life(self) -> None:
        if not self._is_open:
            raise ConnectionError("the switch hung up")
        if self._watchdog.owed_since is None:
            self._watchdog.owed_since = time.monotonic()

    def _saw_life(self) -> None:
        self._watchdog.owed_since = time.monotonic() if self._requests else None

    def _keep_alive(self) -> None:
        if self._probes:
            self.probe()

    def _time_out(self) -> None:
        self.has_timed_out = True
        self.close()

    def data_received(self, data: bytes) -> None:
        data, at = self._unread + data, 0
        while at + _HEADER.size <= len(data) and not self.closed.is_set():
            _, kind, length, xid = _HEADER.unpack_from(data, at)
            if length < _HEADER.size:
                self.close()
            elif at + length > len(data):
                break
            else:
                self._receive(kind, xid, data[at : (at := at + length)])
        self._unread = data[at:]
        self._saw_life()

    def _receive(self, kind: int, xid: int, message: bytes) -> None:
        if kind == ofp.OFPT_ECHO_REQUEST:
            self._transport.write(bytes((ofp.OFP_VERSION, ofp.OFPT_ECHO_REPLY)) + message[2:])
        elif kind == ofp.OFPT_PACKET_IN:
            self.on_packet(message)
        elif kind == ofp.OFPT_PORT_STATUS:
            self.on_port_status(message)
        elif kind == ofp.OFPT_ROLE_STATUS:  # another has become master. The bridge dials again
            self.close()
        elif kind != ofp.OFPT_HELLO and (request := self._requests.get(xid)):
            done, parts = request
            parts.append(message)
            if kind == ofp.OFPT_MULTIPART_REPLY and int.from_bytes(message[10:12]) & ofp.OFPMPF_REPLY_MORE:
                return
            del self._requests[xid]
            if done.done():
                return
            if kind == ofp.OFPT_ERROR:
                done.set_exception(Refused(describe_error(message)))
            else:
                done.set_result(parts)
        elif kind == ofp.OFPT_ERROR:
            self._note_error(xid, describe_error(message))

    def _note_error(self, xid: int, error: str) -> None:
        for xids, errors in self._collectors.items():
            if xid in xids:
                errors[xid] = error
                return
        log.warning("%s refused a message: %s", self.peer_name, error)
