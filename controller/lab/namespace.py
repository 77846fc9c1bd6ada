"""A network namespace of the lab's own."""

import ctypes
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from controller.lab.processes import run

NAMESPACES = Path("/run/netns")

_libc = ctypes.CDLL(None, use_errno=True)


@dataclass(frozen=True)
class Namespace:
    name: str

    @property
    def path(self) -> Path:
        return NAMESPACES / self.name

    @property
    def prefix(self) -> tuple[str, ...]:
        """What to put before a command to run it inside."""
        return ("ip", "netns", "exec", self.name)

    def create(self) -> None:
        run("ip", "netns", "add", self.name)
        self.ip("link set lo up")

    def delete(self) -> None:
        if self.path.exists():
            run("ip", "netns", "delete", self.name)

    def ip(self, *commands: str) -> None:
        run("ip", "-netns", self.name, "-batch", "-", stdin="\n".join(commands))

    def sysctl(self, settings: Mapping[str, int | str]) -> None:
        """Set what is below /proc/sys/net, the only part that a namespace has to itself."""
        with self.entered():
            for name, value in settings.items():
                Path("/proc/sys/net", name).write_text(str(value))

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Put the calling thread inside. A socket opened meanwhile stays there."""
        with Path("/proc/thread-self/ns/net").open("rb") as home, self.path.open("rb") as inside:
            _join(inside.fileno())
            try:
                yield
            finally:
                _join(home.fileno())


def _join(descriptor: int) -> None:
    # os.setns is new in Python 3.12.
    if _libc.setns(descriptor, 0):
        raise OSError(ctypes.get_errno(), "cannot enter a network namespace")
