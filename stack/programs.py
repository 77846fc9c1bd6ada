"""Running the stack's programs. They are slower than a lab's, so they get longer."""

import shlex
import socket
import subprocess
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from controller.lab.errors import LabError
from controller.lab.host import Host


def run(host: Host, *words: object, env: Mapping[str, str] | None = None) -> str:
    """Run a command that must succeed, and return what it printed."""
    command = list(map(str, words))
    done = subprocess.run(
        host.command(*command), env=host.environment() | dict(env or {}), capture_output=True, text=True
    )
    if done.returncode:
        raise LabError(f"On {host}, `{shlex.join(command)}` failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def start(
    host: Host, name: str, *words: object, ready: Callable[[], object], env: Mapping[str, str] | None = None
) -> None:
    """Start a server, unless it is running. Its log is NAME.log in the host's folder."""
    # A scenario starts some again, and its own credentials are not theirs.
    command = host.command("env", "--unset=OS_CLOUD", *map(str, words))
    (host.processes / name).start(command, env or {}, ready)


def listens(address: str, port: int) -> Callable[[], bool]:
    def connects() -> bool:
        with suppress(OSError), socket.create_connection((address, port), 1):
            return True
        return False

    return connects


def logs(host: Host, name: str, text: str) -> Callable[[], bool]:
    """Whether a server has logged that since this call."""
    log = (host.processes / name).log
    before = log.stat().st_size if log.exists() else 0
    return lambda: text.encode() in log.read_bytes()[before:]


def together(*steps: Callable[[], object]) -> None:
    with ThreadPoolExecutor(len(steps)) as pool:
        for step in [pool.submit(step) for step in steps]:
            step.result()
