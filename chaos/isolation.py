"""Every frame that reaches a guest, or the host outside, is checked for who sent it.

Each guest broadcasts all the time, so a bridge that joins two networks for a moment does not go unseen.
"""

import socket
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from datetime import datetime
from itertools import permutations

from chaos.tenant import Tenant
from controller.lab.frames import BROADCAST, datagram
from controller.lab.guest import Guest
from controller.lab.host import Host
from controller.lab.waiting import wait_until

_EVERY_PROTOCOL = 3
_ROUND_SECONDS = 0.05


class Isolation:
    def __init__(self, tenant: Tenant, outside: Host, cleanup: ExitStack) -> None:
        guests = tenant.guests | tenant.strangers
        self._strangers = set(tenant.strangers.values())
        self._sockets = {
            host: cleanup.enter_context(_raw_socket(host)) for host in (*guests.values(), outside)
        }
        self._senders: dict[bytes, Guest] = {}
        self._broadcasts: dict[Guest, bytes] = {}
        for address, guest in guests.items():
            mac = self._sockets[guest].getsockname()[4]
            self._senders[mac] = guest
            self._broadcasts[guest] = datagram((mac.hex(":"), address), (BROADCAST, "255.255.255.255"), b"")
        self._outside, self._lock = outside, threading.Lock()
        self._heard: set[tuple[Host | None, Host]] = set()
        self._leaks: dict[str, list[datetime]] = defaultdict(list)
        self.frames = 0

    def step(self) -> None:
        for guest, frame in self._broadcasts.items():
            with suppress(OSError):  # its switch is down
                self._sockets[guest].send(frame)
        time.sleep(_ROUND_SECONDS)
        with self._lock:
            for receiver, listener in self._sockets.items():
                with suppress(BlockingIOError):
                    while True:
                        frame, (_, _, kind, *_) = listener.recvfrom(64)
                        if kind != socket.PACKET_OUTGOING:
                            self._note(frame[6:12], receiver)

    def leaks(self) -> list[str]:
        """Those since the last call. Silence would prove nothing, so first the strangers hear each other."""
        with self._lock:
            self._heard.clear()
        pairs = set(permutations(self._strangers, 2))
        wait_until(lambda: pairs <= self._heard, "the other project's guests to hear each other")
        with self._lock:
            leaks, self._leaks = self._leaks, defaultdict(list)
        return [
            f"{len(at)} frames leaked {way}, {at[0].time()} to {at[-1].time()}" for way, at in leaks.items()
        ]

    def _note(self, source: bytes, receiver: Host) -> None:
        sender = self._senders.get(source)
        self.frames += 1
        self._heard.add((sender, receiver))
        # The strangers have no router or DHCP, so they hear each other and nobody else.
        crossed = (sender in self._strangers) != (receiver in self._strangers)
        if crossed or (sender and receiver is self._outside):
            self._leaks[f"from {sender.name if sender else source.hex(':')} to {receiver.name}"].append(
                datetime.now()
            )


def _raw_socket(host: Host) -> socket.socket:
    with host.entered():
        opened = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    opened.bind(("eth0", _EVERY_PROTOCOL))
    opened.setblocking(False)
    return opened
