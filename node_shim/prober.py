"""Checks members by UDP or by ping, inside a load balancer's namespace.

It uses the standard library only, to stay small. UDP promises no answer, so such a member fails only if an
ICMP error comes back in time.
"""

import errno
import fcntl
import json
import os
import resource
import sched
import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

# By family, the level and number of IP_RECVERR. Without it, only a closed port would be reported.
_ALL_ERRORS = {socket.AF_INET: (socket.IPPROTO_IP, 11), socket.AF_INET6: (socket.IPPROTO_IPV6, 25)}
# By family, ICMP's number and an echo request. The kernel fills in the rest.
_PINGS = {socket.AF_INET: (1, b"\x08" + bytes(7)), socket.AF_INET6: (58, b"\x80" + bytes(7))}

Check = dict[str, Any]


class Prober:
    def __init__(self, checks: list[Check], report: TextIO) -> None:
        """`report` has, by member, why it fails or else "". It carries that over from the last prober."""
        self._report, self._clock = report, sched.scheduler()
        known = json.loads(report.read() or "{}")
        ids = [check["member_id"] for check in checks]
        self._verdicts: dict[str, str] = {each: known[each] for each in ids if each in known}
        # By member, how many checks in a row have gone against its verdict.
        self._against = dict.fromkeys(ids, 0)
        self._write()
        for number, check in enumerate(checks):
            self._clock.enter(number / len(checks) / 2, 0, self._send, (check,))

    def run(self, agent: socket.socket) -> None:
        threading.Thread(target=self._answer, args=(agent,), daemon=True).start()
        self._clock.run()

    def _answer(self, agent: socket.socket) -> None:
        """As haproxy's `agent-check` expects. It sends a member's id."""
        while True:
            with suppress(OSError), agent.accept()[0] as asker:
                asker.settimeout(1)
                asker.send(b"down\n" if self._verdicts.get(asker.recv(100).decode()) else b"up\n")

    def _send(self, check: Check) -> None:
        family = socket.AF_INET6 if ":" in check["address"] else socket.AF_INET
        protocol, message = _PINGS[family] if check["by_ping"] else (0, b"\n")
        probe = socket.socket(family, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK, protocol)
        probe.setsockopt(*_ALL_ERRORS[family], 1)
        try:
            probe.connect((check["address"], check["port"]))
            probe.send(message)
            error = 0
        except OSError as failure:
            error = failure.errno or 0
        self._clock.enter(check["timeout"], 0, self._judge, (check, probe, error))
        self._clock.enter(max(check["delay"], check["timeout"]), 1, self._send, (check,))

    def _judge(self, check: Check, probe: socket.socket, error: int) -> None:
        """A member's first check decides at once."""
        with probe:
            try:
                probe.recv(1)
            except BlockingIOError:
                error = error or (errno.ETIMEDOUT if check["by_ping"] else 0)
            except OSError as failure:
                error = failure.errno or 0
        member = check["member_id"]
        if member in self._verdicts:
            agrees = bool(error) == bool(self._verdicts[member])
            self._against[member] = 0 if agrees else self._against[member] + 1
            if self._against[member] < check["fall" if error else "rise"]:
                return
        why = f"its {'ping' if check['by_ping'] else 'UDP check'} fails: {os.strerror(error)}"
        self._verdicts[member], self._against[member] = why if error else "", 0
        self._write()

    def _write(self) -> None:
        """In one write, over all of the old text, so that being killed leaves no half of it."""
        fcntl.flock(self._report, fcntl.LOCK_EX)
        size = os.fstat(self._report.fileno()).st_size
        os.pwrite(self._report.fileno(), json.dumps(self._verdicts).ljust(size).encode(), 0)
        fcntl.flock(self._report, fcntl.LOCK_UN)


def main(config: Path, report: Path, pid_file: Path, user: int) -> None:
    wanted = json.loads(config.read_text())
    Path("/proc/sys/net/ipv4/ping_group_range").write_text(f"{user} {user}")
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with report.open("r+") as verdicts, socket.create_server(("127.0.0.1", wanted["agent_port"])) as agent:
        prober = Prober(wanted["checks"], verdicts)
        if child := os.fork():
            pid_file.write_text(str(child))
            return
        os.setsid()
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in range(3):
            os.dup2(nowhere, stream)
        os.setgroups([])
        os.setgid(user)
        os.setuid(user)
        prober.run(agent)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]), int(sys.argv[4]))
