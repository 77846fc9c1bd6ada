"""One OpenFlow connection: framing, requests and their replies, and noticing a dead peer."""

import asyncio
import logging
import ssl
import struct
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from os_ken.ofproto import ofproto_v1_5 as ofp
from os_ken.ofproto import ofproto_v1_5_parser as parser

from controller.southbound.openflow import messages
from controller.southbound.openflow.extensions import PROTOCOL
from controller.southbound.watchdog import Watchdog

log = logging.getLogger(__name__)

_ECHO_SECONDS = 3.0
# Over all nodes, since echoes are most of what an idle controller does.
_ECHOES_A_SECOND = 300
_HEADER = struct.Struct(ofp.OFP_HEADER_PACK_STR)
_ECHO_REQUEST = _HEADER.pack(ofp.OFP_VERSION, ofp.OFPT_ECHO_REQUEST, _HEADER.size, 0)
_READ_BYTES = 1 << 20
# Packets that the controller sends are dropped, not queued, beyond this many unsent bytes.
_SEND_BACKLOG = 1 << 20


class Refused(ConnectionError):
    """The switch answered a request with an error."""


@dataclass(slots=True)
class _Request:
    done: asyncio.Future[list[bytes]]
    parts: list[bytes] = field(default_factory=list)


def describe_error(message: bytes) -> str:
    kind, code = struct.unpack_from("!HH", message, _HEADER.size)
    return str(ofp.ofp_error_code_to_str(kind, code))


class Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, patience: float) -> None:
        self.on_packet: Callable[[bytes], None] = lambda message: None
        # For the log. Its bridge says which it is only once it is asked.
        self.peer_name = "a switch"
        self.closed = asyncio.Event()
        # Whether it sends echoes by itself. One of a node's connections does so for all.
        self._probes = False
        self.has_timed_out = False
        certificate = writer.get_extra_info("peercert")
        self.certificate_ends_at = ssl.cert_time_to_seconds(certificate["notAfter"]) if certificate else None
        self._reader, self._writer, self._patience = reader, writer, patience
        self._requests: dict[int, _Request] = {}
        self._collectors: dict[range, dict[int, str]] = {}
        self._xid = 0
        self._watchdog = Watchdog(_ECHO_SECONDS, patience, self._keep_alive, self._time_out)
        self._reading = asyncio.create_task(self._read())
        self.send(parser.OFPHello(PROTOCOL))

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
        if not self._writer.is_closing():
            self._writer.write(after + messages.serialize(message, xid))
        return xid

    def send_all(self, several: Iterable[Any]) -> None:
        data = b"".join([messages.serialize(message, self.take_xids(1)[0]) for message in several])
        if data and not self._writer.is_closing():
            self._writer.write(data)

    def offer(self, data: bytes) -> None:
        """Send, unless the switch is behind."""
        if not self._writer.is_closing() and self._writer.transport.get_write_buffer_size() < _SEND_BACKLOG:
            self._writer.write(data)

    async def write(self, data: bytes) -> None:
        """Send, and wait while the switch is behind."""
        self._expect_life()
        self._writer.write(data)
        try:
            await self._writer.drain()
        except OSError as error:  # "no route to host" is no ConnectionError
            raise ConnectionError(f"the switch is gone: {error}") from error
        self._saw_life()

    async def request(self, message: Any, after: bytes = b"") -> list[bytes]:
        self._expect_life()
        request = _Request(asyncio.get_running_loop().create_future())
        self._requests[self.send(message, after)] = request
        return await request.done

    async def barrier(self, after: bytes = b"") -> None:
        await self.request(messages.ready(parser.OFPBarrierRequest), after)

    def probe(self) -> None:
        """Ask for a sign of life, unless one is owed already."""
        if self._watchdog.owed_since is None:
            self._watchdog.owed_since = time.monotonic()
            self.offer(_ECHO_REQUEST)

    def close(self) -> None:
        self.closed.set()
        self._writer.transport.abort()
        self._watchdog.stop()
        self._reading.cancel()
        for request in self._requests.values():
            if not request.done.done():
                request.done.set_exception(ConnectionError("the switch hung up"))
        self._requests.clear()

    def _expect_life(self) -> None:
        if self._writer.is_closing():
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

    async def _read(self) -> None:
        data = b""
        try:
            while more := await self._reader.read(_READ_BYTES):
                data, at = data + more, 0
                while at + _HEADER.size <= len(data) and not self.closed.is_set():
                    _, kind, length, xid = _HEADER.unpack_from(data, at)
                    if length < _HEADER.size:
                        return
                    if at + length > len(data):
                        break
                    self._receive(kind, xid, data[at : (at := at + length)])
                data = data[at:]
                self._saw_life()
        except OSError:
            pass
        finally:
            self.close()

    def _receive(self, kind: int, xid: int, message: bytes) -> None:
        if kind == ofp.OFPT_ECHO_REQUEST:
            self._writer.write(bytes((ofp.OFP_VERSION, ofp.OFPT_ECHO_REPLY)) + message[2:])
        elif kind == ofp.OFPT_PACKET_IN:
            self.on_packet(message)
        elif kind == ofp.OFPT_ROLE_STATUS:  # another has become master. The bridge dials again
            self.close()
        elif kind != ofp.OFPT_HELLO and (request := self._requests.get(xid)):
            request.parts.append(message)
            if kind == ofp.OFPT_MULTIPART_REPLY and message[11] & ofp.OFPMPF_REPLY_MORE:
                return
            del self._requests[xid]
            if request.done.done():
                return
            if kind == ofp.OFPT_ERROR:
                request.done.set_exception(Refused(describe_error(message)))
            else:
                request.done.set_result(request.parts)
        elif kind == ofp.OFPT_ERROR:
            self._note_error(xid, describe_error(message))

    def _note_error(self, xid: int, error: str) -> None:
        for xids, errors in self._collectors.items():
            if xid in xids:
                errors[xid] = error
                return
        log.warning("%s refused a message: %s", self.peer_name, error)
