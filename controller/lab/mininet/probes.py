"""Who reaches whom, asked of many pairs at once.

An answer from an address proves little where tenants share addresses. So each request carries a number,
and counts only if the very host that it was meant for is seen to get it.
"""

import secrets
import selectors
import socket
import struct
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from mininet.node import Node
from os_ken.lib.packet import icmp, ipv4, tcp

from controller.lab.namespace import Namespace

_INTERVAL = 0.2
# Requests wait in the sender's buffer while it asks in vain for a MAC. Python has no name for the options.
_SO_SNDBUFFORCE, _SO_RCVBUFFORCE, _BUFFER = 32, 33, 1 << 24
_TCP_HEADER = struct.Struct("!4xIIxB")


@dataclass
class Probe:
    """A ping, or with a `port` a TCP SYN, for which a refusal by the target is an answer too."""

    source: Node
    target: Node
    address: str | None
    port: int | None = None
    arrived: bool = False
    round_trip: float | None = None

    @property
    def answered(self) -> bool:
        return self.arrived and self.round_trip is not None

    @property
    def protocol(self) -> int:
        return socket.IPPROTO_ICMP if self.port is None else socket.IPPROTO_TCP


def send(probes: Sequence[Probe], seconds: float) -> None:
    """Repeat each until it is answered or the time is up, and note in it what happened."""
    deadline = time.monotonic() + seconds
    with ExitStack() as opened:
        exchange = _Exchange(probes, opened)
        while time.monotonic() < deadline and (waiting := [each for each in probes if not each.answered]):
            for probe in waiting:
                exchange.ask(probe)
            due = time.monotonic() + _INTERVAL
            while (left := due - time.monotonic()) > 0 and not all(each.answered for each in waiting):
                exchange.listen(left)


class _Exchange:
    def __init__(self, probes: Sequence[Probe], opened: ExitStack) -> None:
        self._selector = opened.enter_context(selectors.DefaultSelector())
        self._sockets: dict[tuple[Node, int], socket.socket] = {}
        self._sent: dict[int, tuple[Probe, float]] = {}
        for end in {(node, probe.protocol) for probe in probes for node in (probe.source, probe.target)}:
            self._sockets[end] = opened.enter_context(_raw_socket(*end))
            self._selector.register(self._sockets[end], selectors.EVENT_READ, end[0])

    def ask(self, probe: Probe) -> None:
        if probe.address and probe.source.IP():
            number = secrets.randbits(31)
            self._sent[number] = probe, time.monotonic()
            with suppress(OSError):  # with no route, it is as lost as any other
                self._sockets[probe.source, probe.protocol].sendto(
                    _request(probe, number), (probe.address, 0)
                )

    def listen(self, seconds: float) -> None:
        for key, _ in self._selector.select(seconds):
            assert isinstance(key.fileobj, socket.socket)
            number, is_answer = _read(key.fileobj.recv(1 << 16))
            if number not in self._sent:
                continue
            probe, sent_at = self._sent[number]
            if not is_answer:
                probe.arrived |= key.data is probe.target
            elif key.data is probe.source:
                probe.round_trip = time.monotonic() - sent_at


def _raw_socket(node: Node, protocol: int) -> socket.socket:
    """It gets a copy of each packet of the protocol that the node takes in."""
    with Namespace(f"/proc/{node.pid}/ns/net").entered():
        raw = socket.socket(socket.AF_INET, socket.SOCK_RAW | socket.SOCK_NONBLOCK, protocol)
    for option in (_SO_SNDBUFFORCE, _SO_RCVBUFFORCE):
        raw.setsockopt(socket.SOL_SOCKET, option, _BUFFER)
    return raw


def _request(probe: Probe, number: int) -> bytes:
    # A new connection each time, so that none is let through for an earlier one's sake.
    connection = 0x8000 | number & 0x7FFF
    if probe.port is None:
        echo = icmp.echo(id_=connection, data=number.to_bytes(4))
        return bytes(icmp.icmp(data=echo).serialize(b"", None))
    syn = tcp.tcp(connection, probe.port, seq=number, bits=tcp.TCP_SYN, window_size=1024)
    return bytes(
        syn.serialize(b"", ipv4.ipv4(src=probe.source.IP(), dst=probe.address, proto=probe.protocol))
    )


def _read(packet: bytes) -> tuple[int | None, bool]:
    """The number of the request that a packet is or answers, and whether it answers."""
    header, _, body = ipv4.ipv4.parser(packet)
    if header.proto == socket.IPPROTO_TCP and len(body) >= _TCP_HEADER.size:
        sequence, acknowledged, flags = _TCP_HEADER.unpack_from(body)
        return (acknowledged - 1, True) if flags & tcp.TCP_ACK else (sequence, False)
    if body and body[0] in (icmp.ICMP_ECHO_REQUEST, icmp.ICMP_ECHO_REPLY):
        return int.from_bytes(body[8:12]), body[0] == icmp.ICMP_ECHO_REPLY
    return None, False
