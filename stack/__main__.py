"""`./run openstack` and `./run neutron`: starts or joins a stack, and runs a command in it."""

import argparse
import fcntl
import os
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TextIO

from stack.layout import CLONE, NO_HORIZON, STATE

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "baryon/openstack"
_OWN_PROCESSES = ("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc")


_ABOUT = {"openstack": "a real OpenStack around Baryon", "neutron": "a lab under a stock Neutron"}


def main(name: str, *words: str) -> int:
    has_horizon = name == "openstack"
    parser = argparse.ArgumentParser(
        prog=f"./run {name}",
        usage=f"%(prog)s {'[--port PORT] ' * has_horizon}[--test [PYTEST ARGS] | -- COMMAND...]",
        description=f"Start {_ABOUT[name]} and open a shell in it. It ends with that shell. "
        "While one is up, this joins it.",
    )
    if has_horizon:
        parser.add_argument(
            "--port", type=int, default=0, help="Horizon's on 127.0.0.1; by default, a free one"
        )
    parser.add_argument("--test", nargs=argparse.REMAINDER, help="run the scenarios; choose some with -k")
    parser.add_argument("command", nargs="*", help="run this in place of the shell")
    arguments = parser.parse_args(words)
    command = arguments.command
    if arguments.test is not None:
        scenarios = CLONE / "tests/system" / name
        command = [
            "pytest",
            "--verbose",
            "--disable-warnings",
            "--tb=short",
            f"--confcutdir={scenarios}",
            str(scenarios),
            *arguments.test,
        ]

    _CACHE.mkdir(parents=True, exist_ok=True)
    with (_CACHE / ("lock" if has_horizon else f"{name}-lock")).open("a+") as lock, ExitStack() as ours:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.seek(0)
        else:
            lock.truncate(0)
            ours.enter_context(_openstack(lock, arguments.port) if has_horizon else _neutron(lock))
            lock.seek(0)
        if not (address := lock.read().split()):
            sys.exit(f"Another `./run {name}` is starting or ending a stack. Try again when it has.")
        return _enter(*address, *command)


@contextmanager
def _openstack(lock: TextIO, port: int) -> Iterator[None]:
    try:
        horizon = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        sys.exit(f"Horizon cannot have port {port}: {error}")
    _install("openstack")
    boot = "stack.boot", str(_CACHE / "image/disk"), str(horizon.fileno())
    url = "http://{}:{}".format(*horizon.getsockname())
    with horizon, _stack(lock, _CACHE / "run", boot, url, [horizon.fileno()]):
        yield


def _neutron(lock: TextIO) -> AbstractContextManager[None]:
    _install("neutron")
    return _stack(lock, _CACHE / "neutron-run", ["stack.neutron"], NO_HORIZON, [])


def _install(name: str) -> None:
    with (_CACHE / "install-lock").open("w") as lock:  # the two stacks share what is installed
        fcntl.flock(lock, fcntl.LOCK_EX)
        if subprocess.run(
            [*_OWN_PROCESSES, CLONE / "stack/install", _CACHE, sys.executable, name]
        ).returncode:
            sys.exit("The installation failed.")


@contextmanager
def _stack(lock: TextIO, run: Path, boot: Sequence[str], url: str, sockets: Sequence[int]) -> Iterator[None]:
    """While it is up, `lock` holds its first process's id and Horizon's URL."""
    with suppress(FileNotFoundError):
        shutil.rmtree(run)
    run.mkdir(mode=0o700)
    seal = CLONE / "stack/seal", _CACHE, run, sys.executable, "-m"
    with (
        subprocess.Popen(
            [*_OWN_PROCESSES, "--net", "--uts", "--ipc", *seal, *boot],
            cwd=CLONE,
            env=_environment() | {"TMPDIR": str(STATE / "tmp"), "BARYON_LAB_SLOWNESS": "10"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=sockets,
            umask=0o022,
            start_new_session=True,  # a Ctrl-C in the shell is not for the cloud
        ) as sealed,
    ):
        try:
            if not (sealed.stdout and sealed.stdout.readline()):
                sys.exit(f"The stack did not start. Its logs are in {run}/state/baryon-lab/hosts.")
            print(sealed.pid, url, file=lock, flush=True)
            yield
        finally:
            lock.truncate(0)
            sealed.kill()


def _environment() -> dict[str, str]:
    """Credentials, settings and proxies for a real cloud have no business in this one.

    Nor has the user's home, where clients and Chromium would leave their files.
    """
    return {
        name: value
        for name, value in os.environ.items()
        if name == "BARYON_LAB_SLOWNESS"
        or not (
            name.startswith(("OS_", "BARYON_", "XDG_")) or name.lower().endswith(("_proxy", "_ca_bundle"))
        )
    } | {"HOME": str(STATE / "home")}


def _enter(pid: str, horizon: str, *command: str) -> int:
    # `unshare` is in all of the stack's namespaces, but for the one of processes, which is its children's.
    namespaces = (
        f"--target={pid}",
        "--mount",
        "--net",
        "--uts",
        "--ipc",
        f"--pid=/proc/{pid}/ns/pid_for_children",
    )
    enter = "env", f"--chdir={CLONE}", sys.executable, "-m", "stack.enter", horizon, *command
    with subprocess.Popen(["nsenter", *namespaces, *enter], env=_environment()) as inside:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # it is for the command
        return inside.wait()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        sys.exit(main(*sys.argv[1:]))
    sys.exit(128 + signal.SIGINT)
