"""Lets this machine's browser reach a lab whose controller is in a namespace: `python -m ... FOLDER PORT`.

That controller runs as root and asks for no token, so only root and the user behind sudo are let through.
"""

import os
import socket
import sys
from contextlib import suppress
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Thread

from controller.lab.lab import Lab

_LOOPBACK = "127.0.0.1"
_CONNECT_SECONDS = 2
_ESTABLISHED = "01"


def _user_of(client: tuple[str, int], server: tuple[str, int]) -> int | None:
    """The kernel lists each socket's owner. It lists a closed one as root's."""
    ends = [
        f"{int.from_bytes(socket.inet_aton(host), sys.byteorder):08X}:{port:04X}"
        for host, port in (client, server)
    ]
    sockets = map(str.split, Path("/proc/net/tcp").read_text().splitlines())
    return next(
        (int(each[7]) for each in sockets if each[1:4] == [*ends, _ESTABLISHED] and each[9] != "0"), None
    )


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(2**16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def _connect(lab: Lab) -> socket.socket | None:
    """To the first controller that answers."""
    for controller in lab.controllers.values():
        host, _, port = controller.endpoints["rest"].partition(":")
        with suppress(OSError), lab.mgmt.entered():
            connection = socket.create_connection((host, int(port)), _CONNECT_SECONDS)
            connection.settimeout(None)
            return connection
    return None


def main() -> None:
    lab, address = Lab(Path(sys.argv[1])), (_LOOPBACK, int(sys.argv[2]))
    users = {0, int(os.environ.get("SUDO_UID", 0))}

    class Handler(BaseRequestHandler):
        def handle(self) -> None:
            if _user_of(self.client_address, address) in users and (controller := _connect(lab)):
                with controller:
                    Thread(target=_copy, args=(self.request, controller), daemon=True).start()
                    _copy(controller, self.request)

    ThreadingTCPServer.allow_reuse_address, ThreadingTCPServer.request_queue_size = True, 64
    ThreadingTCPServer(address, Handler).serve_forever()


if __name__ == "__main__":
    main()
