"""Commands, files, and servers that outlive the shim."""

import io
import os
import select
import signal
import subprocess
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

PATIENCE = 10
# Runs a command, on the node itself or in a namespace.
Runner = Callable[..., str]


class DaemonError(Exception):
    """Something could not be made to run. The message says what, and why."""


class Refusal(DaemonError):
    """A command ran, and said no."""

    def __init__(self, output: str) -> None:
        super().__init__(" ".join(output.split())[:1000])
        self.output = output


def run(*command: str | Path, stdin: str = "") -> str:
    try:
        done = subprocess.run(
            command, input=stdin, capture_output=True, text=True, errors="replace", timeout=PATIENCE
        )
    except subprocess.TimeoutExpired:
        raise DaemonError(f"{command[0]} did not finish in {PATIENCE} s") from None
    except FileNotFoundError:
        raise DaemonError(f"{command[0]} is not installed. Install it.") from None
    if done.returncode:
        raise Refusal(done.stderr.strip() or f"{command[0]} failed")
    return done.stdout


def read(path: Path) -> str:
    with suppress(FileNotFoundError):
        return path.read_text()
    return ""


def text_of(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def write(path: Path, text: str, check: Callable[[Path], object] | None = None, mode: int = 0o644) -> None:
    """Replace the file in one step, if it differs and passes the check."""
    if path.exists() and path.read_text() == text:
        return
    draft = path.with_name(f"{path.name}.new")
    draft.touch(mode)
    draft.write_text(text)
    if check:
        check(draft)
    draft.replace(path)


class Daemon:
    """A process is ours only if its command line names our pid file: a reused pid is never taken for it."""

    def __init__(self, stem: Path) -> None:
        self.pid_file = stem.with_suffix(".pid")
        self._config = stem.with_suffix(".conf")

    @property
    def pid(self) -> int | None:
        """None unless it runs."""
        pid = read(self.pid_file).strip()
        return int(pid) if pid and self._owns(pid) else None

    def runs(self, config: str) -> bool:
        return bool(self.pid) and read(self._config) == config

    def configure(
        self, config: str, check: Callable[[Path], object], start: Callable[[Path], object], mode: int = 0o644
    ) -> None:
        """The config counts as the running one only once `start` has succeeded with it."""
        draft = self._config.with_suffix(".next")
        write(draft, config, check, mode)
        start(draft)
        write(self._config, config, mode=mode)

    def signal(self, number: signal.Signals) -> None:
        if pid := self.pid:
            os.kill(pid, number)

    def stop(self) -> None:
        """End it, and its predecessors that still finish their connections."""
        if not self.pid_file.exists():
            return
        for pid in self._processes():
            _kill(pid)
        self.pid_file.unlink(missing_ok=True)

    def end_predecessors(self, spared: int) -> None:
        """End all but the youngest few of those that still finish their connections."""
        for pid in sorted(self._processes() - {self.pid}, key=_birth, reverse=True)[spared:]:
            _kill(pid)

    def _processes(self) -> set[int]:
        names = (path.name for path in Path("/proc").iterdir())
        return {int(name) for name in names if name.isdigit() and self._owns(name)}

    def _owns(self, pid: str) -> bool:
        with suppress(OSError):
            return b"\0%b\0" % bytes(self.pid_file) in Path("/proc", pid, "cmdline").read_bytes()
        return False


def _birth(pid: int) -> tuple[int, int]:
    """Pids wrap around, so they only break ties."""
    with suppress(OSError):
        return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]), pid
    return 0, pid


def _kill(pid: int) -> None:
    with suppress(ProcessLookupError), io.FileIO(os.pidfd_open(pid)) as handle:
        signal.pidfd_send_signal(handle.fileno(), signal.SIGKILL)
        select.select([handle], [], [], PATIENCE)
