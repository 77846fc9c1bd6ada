"""An interface of a host, and the traffic that a test can make it send."""

import json
import socket
from contextlib import suppress

from controller.lab.frames import BROADCAST, DISCARD_PORT, datagram
from controller.lab.ping import RunningPing, pings
from controller.lab.waiting import SLOWNESS
from controller.lab.wires import add_address
from tests.support.capture import Capture, SandboxCapture
from tests.support.frames import marker

# How long an exchange that gets no answer takes.
ANSWER_SECONDS = 1.0 * SLOWNESS

# Ask again quickly and for long: a refusal in one check must not slow or fail the next.
_EAGER_NEIGHBOURS = {"retrans_time_ms": 100, "mcast_solicit": 100, "ucast_solicit": 100}


class Endpoint:
    def __init__(self, host, cleanup, ip, interface="eth0"):
        self.host = host
        self.ip = ip
        self.interface = interface
        self._cleanup = cleanup
        if host.namespace:
            # Without a listener the kernel would send each marked frame back, quoted in an ICMP error.
            self.socket(socket.SOCK_DGRAM, port=DISCARD_PORT)
            for family in ("ipv4", "ipv6"):
                host.namespace.sysctl(
                    {f"{family}/neigh/{interface}/{k}": v for k, v in _EAGER_NEIGHBOURS.items()}
                )

    def __repr__(self):
        return f"{self.host.name} ({self.ip})"

    @property
    def mac(self):
        return json.loads(self.run("ip", "-json", "link", "show", self.interface))[0]["address"]

    def run(self, *words):
        return self.host.run(*words).stdout

    def add_address(self, address):
        self.host.netns.ip(add_address(address, self.interface))

    def forget_neighbours(self):
        self.host.netns.ip(f"neighbour flush dev {self.interface}")

    def pings(self, address, size=100):
        """`size` counts the IP header, as an MTU does."""
        return pings(self.host, address, size)

    def keeps_pinging(self, address):
        """For a `with` block, after which it has `sent` and `lost`."""
        return RunningPing(self.host, address)

    def socket(self, type, address="0.0.0.0", port=0):
        """A socket of this host, closed after the test."""
        with self.host.entered():
            opened = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, type)
        self._cleanup.enter_context(opened)
        if port:  # or the kernel could pick a UDP port that an open socket has
            opened.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        opened.settimeout(ANSWER_SECONDS)
        opened.bind((address, port))
        return opened

    def tcp(self, server, port=80, address=None, size=10_000, dialled_port=None):
        """Echo data off `server`, dialled at `address`. Returns whom the server saw, or None if it fails."""
        address, message = address or server.ip, marker(size)
        with (
            server.socket(socket.SOCK_STREAM, anywhere(address), port) as listener,
            self.socket(socket.SOCK_STREAM, anywhere(address)) as client,
            suppress(OSError),
        ):
            listener.listen()
            client.connect((address, dialled_port or port))
            accepted, (seen, *_) = listener.accept()
            with accepted:
                accepted.settimeout(ANSWER_SECONDS)
                client.sendall(message)
                accepted.sendall(_read(accepted, size))
                return seen if _read(client, size) == message else None
        return None

    def udp(self, server, port=5000, address=None, size=100, dialled_port=None):
        """As `tcp`, with one datagram each way."""
        address, message = address or server.ip, marker(size)
        with (
            server.socket(socket.SOCK_DGRAM, anywhere(address), port) as listener,
            self.socket(socket.SOCK_DGRAM, anywhere(address)) as client,
            suppress(OSError),
        ):
            client.connect((address, dialled_port or port))
            client.send(message)
            received, sender = listener.recvfrom(size)
            listener.sendto(received, sender)
            return sender[0] if client.recv(size) == message else None
        return None

    def send(self, *frames):
        if self.host.namespace is None:
            for frame in frames:
                self.host.inject(frame)
            return
        with self.host.entered(), socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as raw:
            for frame in frames:
                raw.sendto(frame, (self.interface, 0))

    def send_to(self, other):
        """Send one frame straight to the other's MAC, and return a mark to look for."""
        return self._send_marked((other.mac, other.ip))

    def broadcast(self):
        return self._send_marked((BROADCAST, "255.255.255.255"))

    def capture(self):
        if self.host.namespace is None:
            return SandboxCapture(self.host)
        return self._cleanup.enter_context(Capture(self.host, self.interface))

    def _send_marked(self, destination):
        mark = marker()
        self.send(datagram((self.mac, self.ip), destination, mark))
        return mark


class GuestEndpoint(Endpoint):
    def __init__(self, host, port, cleanup):
        addresses = sorted((ip["ip_address"] for ip in port["fixed_ips"]), key=lambda ip: ":" in ip)
        super().__init__(host, cleanup, addresses[0] if addresses else None)
        self.port = port

    @property
    def mac(self):
        return self.port["mac_address"]

    @property
    def ipv6(self):
        return next(each["ip_address"] for each in self.port["fixed_ips"] if ":" in each["ip_address"])


def anywhere(like):
    return "::" if ":" in like else "0.0.0.0"


def _read(connection, size):
    with connection.makefile("rb") as stream:
        return stream.read(size)
