"""A node's shim, and the stand-in for Nova's metadata service that the shims ask."""

import socket
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from controller.lab.host import Host
from controller.lab.plan import NOVA_ADDRESS, NOVA_PORT, NOVA_SECRET


class Shim:
    def __init__(self, node: Host, controllers: Sequence[str]) -> None:
        self._node, self._controllers = node, controllers
        self.processes = node.processes / "shim"
        self.state = node.site.shim_state(node.name)

    def start(self) -> None:
        """Returns once it has reached a controller, or has said that it cannot."""
        node, log = self._node, self.processes.log
        running, logged = self.pid is not None, log.stat().st_size if log.exists() else 0
        flags = [f"--controller={address}" for address in self._controllers]
        command = node.command(node.plan.python, "-m", "node_shim.main", "--node", node.name, *flags)
        variables = {
            "BARYON_SHIM_STATE": str(self.state),
            "BARYON_SHIM_NOVA_METADATA_URL": f"http://{NOVA_ADDRESS}:{NOVA_PORT}",
            "BARYON_SHIM_METADATA_SECRET": NOVA_SECRET,
        }
        self.processes.start(
            command,
            variables | node.variables | node.plan.environment,
            lambda: running or log.stat().st_size > logged,
        )

    @property
    def pid(self) -> int | None:
        return self.processes.server_pid()


def start_nova(host: Host) -> None:
    def listens() -> bool:
        with suppress(OSError), host.entered(), socket.create_connection((NOVA_ADDRESS, NOVA_PORT), 1):
            return True
        return False

    program = str(Path(__file__).with_name("nova.py"))
    command = host.command(host.plan.python, "-I", program, NOVA_ADDRESS, str(NOVA_PORT), NOVA_SECRET)
    (host.processes / "nova").start(command, {}, listens)
