"""Numbered datagrams between the tenant's guests: some that must arrive, and some that must not.

None is answered, so conntrack never calls one established, and each is judged by the rules afresh.
"""

import itertools
import socket
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime

from chaos.tenant import CLOSED_PORT, FORGED_ADDRESS, OPEN_PORT, Tenant
from controller.lab.errors import LabError
from controller.lab.guest import Guest
from controller.lab.node import Node
from controller.lab.waiting import wait_until

_ROUND_SECONDS = 0.05
# A datagram that has taken this long is lost.
_LATEST_SECONDS = 5.0
# The rounds, around one that saw a node's interfaces changed, in which its tunnels may drop. See `Taps`.
_UPSET_ROUNDS = range(-3, 10)


@dataclass(eq=False)
class _Path:
    name: str
    sender: socket.socket
    destination: tuple[str, int]
    nodes: set[str]
    allowed: bool
    last_arrived: int = -1


def _interfaces(node: Node) -> list[tuple[int, str]]:
    with node.entered():
        return socket.if_nameindex()


class Traffic:
    def __init__(self, tenant: Tenant, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._listeners = [
            self._socket(guest, address, port)
            for address, guest in tenant.guests.items()
            for port in (OPEN_PORT, CLOSED_PORT)
        ]
        self._paths = list(self._plan(tenant))
        self._lock = threading.Lock()
        self._touched = {guest.node.name for guest in tenant.guests.values()}
        self._interfaces = {guest.node: _interfaces(guest.node) for guest in tenant.guests.values()}
        # Each is a node and a round.
        self._upset: set[tuple[str, int]] = set()
        # Each is a round and the index of a path.
        self._awaited: set[tuple[int, int]] = set()
        self._sent_at: list[float] = []
        self._trespassers: Counter[str] = Counter()
        self.arrived = self.forbidden = 0

    @property
    def _round(self) -> int:
        return len(self._sent_at)

    def step(self) -> None:
        with self._lock:
            for index, path in enumerate(self._paths):
                if not path.allowed:
                    self.forbidden += 1
                elif not path.nodes & self._touched:
                    self._awaited.add((self._round, index))
                with suppress(OSError):  # such as an unanswered ARP request, which is a loss like any other
                    path.sender.sendto(f"{self._round} {index}".encode(), path.destination)
            self._sent_at.append(time.time())
        time.sleep(_ROUND_SECONDS)
        with self._lock:
            for node, before in self._interfaces.items():
                if (now := _interfaces(node)) != before:  # a shim's service has come or gone
                    self._interfaces[node] = now
                    self._upset |= {(node.name, self._round + offset) for offset in _UPSET_ROUNDS}
            for listener in self._listeners:
                with suppress(BlockingIOError):
                    while True:
                        self._note_arrival(*map(int, listener.recv(64).split()))

    def judge_all(self) -> None:
        """Wait until every allowed path works. From then on, none may lose anything."""
        since = self._round
        for path in self._paths:
            if path.allowed:
                self._wait_for(path, since)
        self._touched = set()

    def excuse(self, node: str) -> None:
        """What is sent to or from the node is excused, until `judge_all`."""
        self._touched = {node}
        self._overdue()

    def losses(self) -> list[str]:
        lost = self._overdue()
        with self._lock:
            self._awaited -= lost
        times = defaultdict(list)
        for round_number, index in sorted(lost):
            times[self._paths[index].name].append(datetime.fromtimestamp(self._sent_at[round_number]).time())
        return [f"{len(at)} datagrams were lost {name}, {at[0]} to {at[-1]}" for name, at in times.items()]

    def trespasses(self) -> list[str]:
        with self._lock:
            counts, self._trespassers = self._trespassers, Counter()
        return [f"{count} forbidden datagrams arrived: {name}" for name, count in sorted(counts.items())]

    def _overdue(self) -> set[tuple[int, int]]:
        """Wait for all that is on its way, and return what never came."""
        with self._lock:
            sent = set(self._awaited)

        def missing() -> set[tuple[int, int]]:
            with self._lock:
                self._awaited -= {each for each in self._awaited if self._was_upset(each)}
                return sent & self._awaited

        with suppress(LabError):
            wait_until(lambda: not missing(), "datagrams", _LATEST_SECONDS)
        return missing()

    def _was_upset(self, datagram: tuple[int, int]) -> bool:
        round_number, index = datagram
        nodes = self._paths[index].nodes
        return len(nodes) > 1 and any((node, round_number) in self._upset for node in nodes)

    def _wait_for(self, path: _Path, since: int) -> None:
        wait_until(lambda: path.last_arrived >= since, f"traffic {path.name}")

    def _note_arrival(self, round_number: int, index: int) -> None:
        path = self._paths[index]
        if path.allowed:
            self.arrived += 1
            self._awaited.discard((round_number, index))
            path.last_arrived = round_number
        else:
            self._trespassers[path.name] += 1

    def _plan(self, tenant: Tenant) -> Iterator[_Path]:
        def path(sender: Guest, source: str, to: str, port: int, allowed: bool = False) -> _Path:
            nodes = sender.node.name, tenant.guests[to].node.name
            name = f"from {source} on {nodes[0]} to {to}:{port} on {nodes[1]}"
            return _Path(name, self._socket(sender, source), (to, port), set(nodes), allowed)

        for source, to in itertools.permutations(tenant.guests, 2):
            yield path(tenant.guests[source], source, to, OPEN_PORT, allowed=True)
        for source, to in itertools.pairwise([*tenant.guests, next(iter(tenant.guests))]):
            yield path(tenant.guests[source], source, to, CLOSED_PORT)
            yield path(tenant.guests[source], FORGED_ADDRESS, to, OPEN_PORT)
            for address, stranger in tenant.strangers.items():
                yield path(stranger, address, to, OPEN_PORT)

    def _socket(self, guest: Guest, address: str, port: int = 0) -> socket.socket:
        with guest.entered():
            opened = self._cleanup.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        # It may use an address that is not its own.
        opened.setsockopt(socket.SOL_IP, socket.IP_TRANSPARENT, 1)
        opened.setblocking(False)
        opened.bind((address, port))
        return opened
