"""Starting, finding and ending the lab's own processes.

Each carries a path in its environment, and its children inherit it. That mark, not a pid file, says
whose it is: nothing is missed after a crash, and a reused pid is never taken for ours.
"""

import os
import select
import shlex
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from controller.lab.errors import LabError
from controller.lab.waiting import PATIENCE, wait_until

MARK = "BARYON_LAB_PROCESS"


def environment(extra: Mapping[str, str]) -> dict[str, str]:
    """Ours and `extra`, with the folders where Debian keeps daemons, which a user's PATH lacks."""
    return {**os.environ, "PATH": os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"]), **extra}


def run(*command: str, env: Mapping[str, str] | None = None, stdin: str = "") -> str:
    """Run a command that must succeed, and return what it printed."""
    try:
        done = subprocess.run(
            command, env=environment(env or {}), input=stdin, capture_output=True, text=True, timeout=PATIENCE
        )
    except FileNotFoundError:
        raise LabError(f"{command[0]} is not installed. `./run demo` installs what a lab needs.") from None
    except subprocess.TimeoutExpired:
        raise LabError(f"`{shlex.join(command)}` did not finish in {PATIENCE:g} s.") from None
    if done.returncode:
        raise LabError(f"`{shlex.join(command)}` failed: {(done.stderr or done.stdout).strip()}")
    return done.stdout


@dataclass(frozen=True)
class Processes:
    """Every process marked with `path`, or with a path below it."""

    path: Path

    def __truediv__(self, name: str) -> "Processes":
        return Processes(self.path / name)

    @property
    def mark(self) -> dict[str, str]:
        return {MARK: str(self.path)}

    @property
    def log(self) -> Path:
        return self.path.with_name(f"{self.path.name}.log")

    @property
    def _pid_file(self) -> Path:
        return self.path.with_name(f"{self.path.name}.server")

    def pids(self) -> list[int]:
        everyone = (int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdigit())
        return [pid for pid in everyone if pid != os.getpid() and self._owns(pid)]

    def server_pid(self) -> int | None:
        """The process that `start` started, as opposed to its children, which may outlive it."""
        with suppress(FileNotFoundError):
            pid = int(self._pid_file.read_text())
            return pid if self._owns(pid) else None
        return None

    def signal_server(self, number: signal.Signals) -> None:
        """After SIGKILL, return once it is gone."""
        server = self.server_pid()
        for handle in self._handles([server] if server else []):
            _send(handle, number)
            if number is signal.SIGKILL:
                _has_ended(handle, PATIENCE)

    def start(self, command: Sequence[str], env: Mapping[str, str], ready: Callable[[], object]) -> None:
        """Start a server that outlives us, unless it is running, and wait until it is `ready`."""
        self.thaw()
        pid = self.server_pid() or os.posix_spawn(
            "/usr/bin/env",
            ["env", *command],
            environment({**env, **self.mark}),
            file_actions=[
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                (os.POSIX_SPAWN_OPEN, 1, str(self.log), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644),
                (os.POSIX_SPAWN_DUP2, 1, 2),
            ],
            setsid=True,
        )
        handle = os.pidfd_open(pid)
        self._pid_file.write_text(str(pid))

        def ready_unless_dead() -> object:
            if _has_ended(handle, timeout=0):
                last_words = "\n".join(self.log.read_text(errors="replace").splitlines()[-15:])
                raise LabError(f"{self.path.name} ended as it started:\n{last_words}")
            return ready()

        try:
            wait_until(ready_unless_dead, f"{self.path.name} to start")
        finally:
            os.close(handle)

    def freeze(self) -> None:
        self._signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)

    def kill(self) -> None:
        """Return once all are gone, and with them their sockets and locks."""
        while pids := self.pids():
            for handle in self._handles(pids):
                _send(handle, signal.SIGKILL)
                if not _has_ended(handle, PATIENCE):
                    raise LabError(f"A process of {self.path} survived SIGKILL. Try again.")

    def _signal(self, number: signal.Signals) -> None:
        for handle in self._handles(self.pids()):
            _send(handle, number)

    def _handles(self, pids: list[int]) -> Iterator[int]:
        """A descriptor for each process: unlike a pid, it cannot come to mean another."""
        for pid in pids:
            try:
                handle = os.pidfd_open(pid)
            except ProcessLookupError:
                continue
            try:
                if self._owns(pid):
                    yield handle
            finally:
                os.close(handle)

    def _owns(self, pid: int) -> bool:
        try:
            variables = b"\0" + Path(f"/proc/{pid}/environ").read_bytes()
        except OSError:
            return False
        mark = os.fsencode(f"\0{MARK}={self.path}")
        return mark + b"\0" in variables or mark + b"/" in variables


def _send(handle: int, number: signal.Signals) -> None:
    with suppress(ProcessLookupError):
        signal.pidfd_send_signal(handle, number)


def _has_ended(handle: int, timeout: float) -> bool:
    poll = select.poll()
    poll.register(handle, select.POLLIN)
    if not poll.poll(timeout * 1000):
        return False
    with suppress(ChildProcessError):  # only its parent can reap it
        os.waitid(os.P_PIDFD, handle, os.WEXITED)
    return True
