"""Members that say who they are and whom they see, over TCP and UDP."""

import select
import socket
import threading
from collections import Counter
from contextlib import suppress

from tests.support.endpoint import anywhere

TCP, UDP = socket.SOCK_STREAM, socket.SOCK_DGRAM
IN_FLOWS = {"protocol": "TCP", "pool": {"lb_algorithm": "SOURCE_IP_PORT"}}


class Echo:
    """Answers each message with its name and the sender's address, padded to the message's size."""

    def __init__(self, cloud, guest, name, port=5000, address=None):
        self.guest, self.name, self.port, self.address = guest, name, port, address or guest.ip
        self._cleanup = cloud.cleanup
        self.start()

    def start(self):
        self.datagrams, self._listener = (self.guest.socket(k, self.address, self.port) for k in (UDP, TCP))
        self._listener.listen(128)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        self._cleanup.callback(self.stop)  # before the sockets are closed

    def stop(self):
        self._stopping.set()
        self._thread.join()

    def as_member(self, **fields):
        return {"name": self.name, "address": self.address, "protocol_port": self.port} | fields

    def _serve(self):
        sockets = [self.datagrams, self._listener]
        while not self._stopping.is_set():
            for ready in select.select(sockets, [], [], 0.05)[0]:
                with suppress(OSError):
                    if ready is self._listener:
                        sockets.append(ready.accept()[0])
                    elif ready is self.datagrams:
                        message, sender = ready.recvfrom(65535)
                        ready.sendto(f"{self.name} {sender[0]}".encode().ljust(len(message)), sender)
                    else:
                        sockets.remove(ready)
                        if ready.recv(100):
                            ready.send(f"{self.name} {ready.getpeername()[0]}".encode())
                            sockets.append(ready)
                        else:
                            ready.close()
        for each in sockets:
            each.close()


class Call:
    """One connection, or one UDP stream."""

    def __init__(self, client, kind, address, port, source=None, source_port=0):
        self.socket = client.socket(kind, source or anywhere(address), source_port)
        self._connected = self.socket.connect_ex((address, port)) == 0

    def ask(self, size=1):
        """Who answers, and whom that saw. Neither, if nobody does."""
        with suppress(OSError):
            if self._connected:
                self.socket.send(b"?" * size)
                answer = self.socket.recv(65535)
                if len(answer) >= size:
                    return tuple(answer.decode().split())
        return None, None


def ask(client, kind, address, port, size=1, source=None):
    call = Call(client, kind, address, port, source)
    with call.socket:
        return call.ask(size)


def tally(client, kind, address, port, times=24):
    """Who answered how many new connections. It stops at the first that nobody answers."""
    names = Counter()
    while names.total() < times and None not in names:
        names[ask(client, kind, address, port)[0]] += 1
    return names
