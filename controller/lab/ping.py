"""Pings from a host of the lab, sent by this process so that each one is accounted for."""

import socket
import threading
import time
from contextlib import closing, suppress
from ipaddress import ip_address
from typing import Self

from controller.lab.host import Host
from controller.lab.waiting import SLOWNESS, wait_until

_ICMP_HEADER = 8
# The family, protocol, type of an echo request and length of the IP header.
_VERSIONS = {
    4: (socket.AF_INET, socket.IPPROTO_ICMP, 8, 20),
    6: (socket.AF_INET6, socket.IPPROTO_ICMPV6, 128, 40),
}


class Ping:
    """Echo requests of `size` bytes, the IP header included."""

    def __init__(self, host: Host, address: str, size: int = 100) -> None:
        self._address = ip_address(address)
        family, protocol, self._type, ip_header = _VERSIONS[self._address.version]
        self._payload = bytes(size - ip_header - _ICMP_HEADER)
        host.netns.sysctl({"ipv4/ping_group_range": "0 2147483647"})
        with host.entered():
            self._socket = socket.socket(family, socket.SOCK_DGRAM, protocol)
        self.sent = 0
        self.answered: set[bytes] = set()

    def close(self) -> None:
        self._socket.close()

    def send(self) -> None:
        self.sent += 1
        request = bytes([self._type, 0, 0, 0, 0, 0]) + self.sent.to_bytes(2) + self._payload
        with suppress(OSError):  # with no route, it is as lost as any other
            self._socket.sendto(request, (str(self._address), 0))

    def listen(self, seconds: float) -> bool:
        """Wait for one reply."""
        self._socket.settimeout(seconds)
        try:
            reply, (sender, *_) = self._socket.recvfrom(1 << 16)
        except OSError:
            return False
        if ip_address(sender) != self._address or reply[_ICMP_HEADER:] != self._payload:
            return False
        self.answered.add(reply[6:8])
        return True


def pings(host: Host, address: str, size: int = 100, tries: int = 10) -> bool:
    """Whether any request is answered. A "no" takes a tenth of a second for each try."""
    with closing(Ping(host, address, size)) as ping:
        for _ in range(tries):
            ping.send()
            if ping.listen(0.1 * SLOWNESS):
                return True
        return False


class RunningPing:
    """A hundred pings a second for as long as the `with` block lasts."""

    _INTERVAL = 0.01
    _LONGEST_RUN = 60_000  # requests; their numbers end at 65,535
    _LAST_REPLY = 2.0

    def __init__(self, host: Host, address: str) -> None:
        self._ping = Ping(host, address)
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    @property
    def sent(self) -> int:
        return self._ping.sent

    @property
    def lost(self) -> int:
        return self._ping.sent - len(self._ping.answered)

    def carry_on(self, requests: int = 20) -> None:
        """Return once that many more have been sent."""
        goal = self.sent + requests
        wait_until(lambda: self.sent >= goal, f"{requests} more pings")

    def __enter__(self) -> Self:
        self._thread.start()
        self.carry_on(1)
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._thread.join()
        while self.lost and self._ping.listen(self._LAST_REPLY):
            pass
        self._ping.close()

    def _run(self) -> None:
        while self.sent < self._LONGEST_RUN and not self._stopped.is_set():
            self._ping.send()
            due = time.monotonic() + self._INTERVAL
            while (left := due - time.monotonic()) > 0:
                self._ping.listen(left)
