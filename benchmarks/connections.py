"""Many connections from instances to one server outside, and what becomes of them."""

import re
import resource
import selectors
import socket
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from controller.lab.host import Host
from controller.lab.waiting import PATIENCE

_FIRST_PORT = 40000
_ALL_PROTOCOLS, _FORCE_BUFFER = 3, 33
_MESSAGE = re.compile(rb"<instance (\d+) round \d+>")
_RESEND_SECONDS = 0.5


@dataclass(frozen=True, slots=True, eq=False)
class _Connection:
    instance: int
    inside: socket.socket
    outside: socket.socket


class Connections:
    """Every `clash_every`th source port is used by all the instances, so that NAT must change some."""

    def __init__(self, instances: Sequence[Host], server: Host, address: str, port: int = 7000) -> None:
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self._instances, self._server, self._address = instances, server, (address, port)
        self._sockets = ExitStack()
        self._all: list[_Connection] = []
        self._round = self.translated_ports = 0
        self._taps = [self._socket(each, socket.SOCK_RAW, socket.AF_PACKET) for each in instances]
        for tap in self._taps:
            tap.setsockopt(socket.SOL_SOCKET, _FORCE_BUFFER, 1 << 26)
            tap.bind(("eth0", _ALL_PROTOCOLS))
            tap.setblocking(False)

    def close(self) -> None:
        self._sockets.close()

    def open(self, count: int, clash_every: int, kind: socket.SocketKind = socket.SOCK_STREAM) -> None:
        listener = self._socket(self._server, kind)
        listener.bind(self._address)
        if kind == socket.SOCK_STREAM:
            listener.listen()
        for number in range(count):
            turn, instance = divmod(number, len(self._instances))
            inside = self._socket(self._instances[instance], kind)
            port = _FIRST_PORT + 2 * (number - instance * (turn % clash_every == 0))
            inside.bind(("", port))
            inside.connect(self._address)
            if kind == socket.SOCK_STREAM:
                outside, seen = listener.accept()
                self._sockets.enter_context(outside)
            else:
                inside.send(b"hello")
                _, seen = listener.recvfrom(100)
                outside = self._socket(self._server, kind)
                outside.bind(self._address)
                outside.connect(seen)
            self.translated_ports += seen[1] != port
            self._all.append(_Connection(instance, inside, outside))

    def transfer(self, size: int) -> None:
        """Through the first connection, each way."""
        first = self._all[0]
        for sender, receiver in (first.inside, first.outside), (first.outside, first.inside):
            for _ in range(size >> 14):
                sender.sendall(bytes(1 << 14))
                with receiver.makefile("rb", buffering=1 << 14) as stream:
                    stream.read(1 << 14)

    def survivors(self, outside_first: bool, seconds: float = PATIENCE) -> int:
        """How many carry a message from that end, while the other is silent, and then its answer."""
        alive = self._all
        for inward in outside_first, not outside_first:
            alive = self._carry(alive, inward, seconds)
        return len(alive)

    def misdelivered(self) -> int:
        """How many packets have come to an instance's interface with another's message."""
        count = 0
        for instance, tap in enumerate(self._taps):
            with suppress(BlockingIOError):
                while frame := tap.recv(2000):
                    count += any(int(each) != instance for each in _MESSAGE.findall(frame))
        return count

    def _carry(self, connections: list[_Connection], inward: bool, seconds: float) -> list[_Connection]:
        self._round += 1
        arrived, deadline = [], time.monotonic() + seconds
        with selectors.DefaultSelector() as waiting:
            for each in connections:
                sender, receiver = (each.outside, each.inside) if inward else (each.inside, each.outside)
                message = f"<instance {each.instance} round {self._round}>".encode()
                waiting.register(receiver, selectors.EVENT_READ, (each, sender, message))
                with suppress(OSError):
                    sender.send(message)
            while waiting.get_map() and time.monotonic() < deadline:
                if not (ready := waiting.select(_RESEND_SECONDS)):
                    for _, sender, message in (key.data for key in waiting.get_map().values()):
                        with suppress(OSError):
                            sender.send(message if sender.type == socket.SOCK_DGRAM else b"")
                for key, _ in ready:
                    each, _, message = key.data
                    data = _receive(each.inside if inward else each.outside)
                    if message in data:
                        arrived.append(each)
                    if message in data or (not data and each.inside.type == socket.SOCK_STREAM):
                        waiting.unregister(key.fileobj)
        return arrived

    def _socket(self, host: Host, kind: socket.SocketKind, family: int = socket.AF_INET) -> socket.socket:
        with host.entered():
            opened = self._sockets.enter_context(socket.socket(family, kind))
        opened.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        opened.settimeout(PATIENCE)
        return opened


def _receive(connection: socket.socket) -> bytes:
    try:
        return connection.recv(2000)
    except OSError:
        return b""
