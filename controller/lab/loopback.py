"""Ports on loopback for servers that are yet to start."""

import socket


def spare_port() -> int:
    """It is left in TIME_WAIT: for a minute the kernel gives it to nobody else, yet a server can take it."""
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        accepted, _ = listener.accept()
        accepted.close()
        return int(listener.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as caller:
        return caller.connect_ex(("127.0.0.1", port)) == 0
