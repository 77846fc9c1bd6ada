"""An haproxy that takes a new config without dropping a connection."""

import csv
import re
import socket
from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import IntEnum
from pathlib import Path

from baryon.v1.shim_pb2 import ShimGuest, ShimNamespace, ShimReport
from node_shim.daemon import Daemon, Refusal, Runner, run, write
from node_shim.namespace import Namespace
from node_shim.service import Service
from node_shim.settings import Settings

_ANSWER_SECONDS = 2
_COMMANDS_A_LINE = 50
# After a reload the old process finishes its connections, which a client could hold open for ever.
_OLD_LIFETIME, _MOST_OLD = "1h", 4
# Its built-in HTTP client is never used. To load the system's CAs for that would take most of each start.
_NO_AUTHORITIES = ".if version_atleast(2.6.0)\n  httpclient.ssl.verify none\n.endif\n"
# A line may end with the id of the resource that it is for, and what stands in its place if that is refused.
_OWNED = re.compile(r"^.* #owner (\S+) (.*)$", re.MULTILINE)
_PLACE = re.compile(r"(?:parsing |at )?\[[^][]*/haproxy\.next[.\w]*:(\d+)\](?: :)?")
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

    def config(self, sections: str) -> str:
        return (
            f"global\n{self._confinement}  nbthread 1\n  maxconn {self._connections}\n"
            f"  hard-stop-after {_OLD_LIFETIME}\n{_NO_AUTHORITIES}"
            f"  stats socket {self._socket} mode 600 level admin expose-fd listeners\n{sections}"
        )

    def run(self, sections: str, reload: bool = False) -> None:
        config = self.config(sections)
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

    def _rows(self, *marks: str) -> Iterator[dict[str, str]]:
        """Those of `show stat` that hold any of the marks. To parse all would take too long."""
        lines = self.ask("show stat").splitlines()
        return csv.DictReader(lines[:1] + [line for line in lines[1:] if any(mark in line for mark in marks)])

    def _start(self, config: Path) -> None:
        # The new process takes over the old one's sockets, and the old one finishes its connections.
        handover = ("-x", self._socket, "-sf", str(pid)) if (pid := self.daemon.pid) else ()
        failed = {server for _, server in self._servers_that_are("DOWN")}
        self._runner("haproxy", "-D", "-f", config, "-p", self.daemon.pid_file, *handover)
        if handover:
            self.daemon.end_predecessors(_MOST_OLD)
        # It takes every server to be up until it has checked it.
        up = self._servers_that_are("UP") if failed else []
        commands = [f"set server {proxy}/{server} health down" for proxy, server in up if server in failed]
        for first in range(0, len(commands), _COMMANDS_A_LINE):
            self.ask(";".join(commands[first : first + _COMMANDS_A_LINE]))

    def _servers_that_are(self, status: str) -> list[tuple[str, str]]:
        with suppress(OSError):
            rows = (row for row in self._rows(f",{status}") if row["status"].startswith(status))
            return [(row["# pxname"], row["svname"]) for row in rows if row["svname"] != "BACKEND"]
        return []


class Balancer(Haproxy, Service):
    def __init__(self, namespace: Namespace, settings: Settings) -> None:
        super().__init__(namespace.folder / "haproxy", namespace.run, User.BALANCER, settings.state)
        self._files = namespace.folder / "haproxy.files"

    def apply(self, wanted: ShimNamespace, guests: Sequence[ShimGuest]) -> dict[str, str]:
        if wanted.haproxy_waits:
            return {}
        self._files.mkdir(0o700, exist_ok=True)
        for name, text in wanted.haproxy_files.items():
            if text:
                write(self._files / Path(name).name, text, mode=0o600)
        places = ("default-path origin", "crt-base", "ca-base") if wanted.haproxy_files else ()
        try:
            return self._run_what_it_takes(
                "".join(f"  {each} {self._files}\n" for each in places) + wanted.haproxy
            )
        finally:
            for path in self._files.iterdir():
                if path.name not in wanted.haproxy_files:
                    path.unlink()

    def _run_what_it_takes(self, sections: str) -> dict[str, str]:
        """Returns why it refused each owner's lines."""
        refused: dict[str, str] = {}

        def without_refused(line: re.Match[str]) -> str:
            return line[2] if line[1] in refused else line[0]

        while True:
            try:
                self.run(sections)
                return refused
            except Refusal as refusal:
                if not (blamed := self._blame(sections, refusal.output)):
                    raise
                refused |= blamed
                sections = _OWNED.sub(without_refused, sections)

    def _blame(self, sections: str, output: str) -> dict[str, str]:
        lines, blamed = self.config(sections).splitlines(), dict[str, str]()
        for alert in (each for each in output.splitlines() if each.startswith("[ALERT]")):
            if (place := _PLACE.search(alert)) and (line := _OWNED.match(lines[int(place[1]) - 1])):
                why = _PLACE.sub("", alert.partition(" : ")[2].removeprefix("config : ")).replace(
                    f"{self._files}/", ""
                )
                blamed.setdefault(line[1], f"haproxy refuses it: {' '.join(why.split())[:500]}")
        return blamed

    def statuses(self) -> Iterator[ShimReport.Status]:
        """Only what a controller reads, so it grows with faults and not with servers or their traffic."""
        for row in self._rows(",FRONTEND,", ",BACKEND,", ",DOWN"):
            status = ShimReport.Status(
                section=row["# pxname"], item=row["svname"], status=row["status"].split()[0]
            )
            if status.status == "DOWN" and row["check_desc"]:
                # Not `last_chk`, which has the member's own words.
                status.status += f": its health check fails: {row['check_desc']} {row['check_code']}".rstrip()
            for name, column in _COUNTERS.items() if status.item == "FRONTEND" else ():
                setattr(status, name, int(row[column] or 0))
            yield status


SERVICES = (Balancer,)
