"""An haproxy that takes a new config without dropping a connection."""

import csv
import socket
from contextlib import suppress
from enum import IntEnum
from pathlib import Path

from baryon.v1.shim_pb2 import ShimReport
from node_shim.daemon import Daemon, Runner, run

_ANSWER_SECONDS = 2
_COUNTERS = {
    "active_connections": "scur",
    "total_connections": "stot",
    "bytes_in": "bin",
    "bytes_out": "bout",
    "request_errors": "ereq",
}


class User(IntEnum):
    """Each kind's user and group. Neither Debian nor systemd gives these numbers to an account."""

    BALANCER = 65520
    METADATA = 65521  # the only one that may ask the relay to sign
    RELAY = 65522


def jail(state: Path) -> Path:
    """Every haproxy's root folder. It holds only the relay's socket."""
    return state / "jail"


class Haproxy:
    def __init__(self, stem: Path, runner: Runner, user: User, state: Path, connections: int = 8000) -> None:
        self.daemon = Daemon(stem)
        self._confinement = f"  uid {user}\n  gid {user}\n  chroot {jail(state)}\n"
        self._socket, self._runner, self._connections = stem.with_suffix(".sock"), runner, connections

    def run(self, sections: str, reload: bool = False) -> None:
        config = (
            f"global\n{self._confinement}  nbthread 1\n  maxconn {self._connections}\n"
            f"  stats socket {self._socket} mode 600 level admin expose-fd listeners\n{sections}"
        )
        if reload or not self.daemon.runs(config):
            # Only root may read it: one of them holds Nova's secret.
            self.daemon.configure(config, lambda path: run("haproxy", "-c", "-f", path), self._start, 0o600)

    def ask(self, command: str) -> str:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_ANSWER_SECONDS)
            connection.connect(str(self._socket))
            connection.sendall(f"{command}\n".encode())
            with connection.makefile() as answer:
                return answer.read()

    def statistics(self) -> list[ShimReport.Proxy]:
        return [
            ShimReport.Proxy(
                proxy=row["# pxname"],
                server=row["svname"],
                status=row["status"],
                **{name: int(row[column] or 0) for name, column in _COUNTERS.items()},
            )
            for row in csv.DictReader(self.ask("show stat").splitlines())
        ]

    def _start(self, config: Path) -> None:
        # The new process takes over the old one's sockets, and the old one finishes its connections.
        handover = ("-x", self._socket, "-sf", str(pid)) if (pid := self.daemon.pid) else ()
        failed = self._servers_that_are("DOWN")
        self._runner("haproxy", "-D", "-f", config, "-p", self.daemon.pid_file, *handover)
        # It takes every server to be up until it has checked it.
        for server in failed and failed & self._servers_that_are("UP"):
            self.ask(f"set server {server} health down")

    def _servers_that_are(self, status: str) -> set[str]:
        with suppress(OSError):
            rows = (row for row in self.statistics() if row.server != "BACKEND")
            return {f"{row.proxy}/{row.server}" for row in rows if row.status.startswith(status)}
        return set()
