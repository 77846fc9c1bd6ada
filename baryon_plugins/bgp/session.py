"""One BGP session, held by an ExaBGP process of its own, so that no other session restarts with it."""

import asyncio
import logging
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence

from baryon_plugins.bgp import exabgp
from baryon_plugins.bgp.exabgp import ESTABLISHED, Peering
from controller.retry import Backoff
from controller.settings import Settings
from controller.turns import wait_at_most

log = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 1.0
_ANSWER_SECONDS = 30.0
# ExaBGP says nothing of a connection that never opens.
_CONNECT_SECONDS = 4.0
_COMMANDS_AT_ONCE = 200
_WITHDRAWALS_A_SECOND = 1000


class Session:
    def __init__(
        self, settings: Settings, peering: Peering, routes: Mapping[str, str], on_idle: Callable[[], None]
    ) -> None:
        """`routes` has next hops by destination. Its owner changes it, and calls `note_route`."""
        self._settings, self._peering, self._routes, self._on_idle = settings, peering, routes, on_idle
        self._name = f"Speaker {peering.speaker_id}"
        self._backoff = Backoff(f"{self._name} has stopped for {peering.address}, and starts again", first=2)
        # `ESTABLISHED`, or why not, if that is known.
        self.state = ""
        # By destination, the next hop that it had before.
        self._unsent: dict[str, str | None] = {}
        self._wake = asyncio.Event()
        self._in_step = self._ending = False
        self._last_words = ""

    @property
    def idle(self) -> bool:
        """A process that cannot start does not hold up the rest of the cloud."""
        return self._in_step or bool(self._backoff.cause)

    def note_route(self, destination: str, old_next_hop: str | None) -> None:
        self._unsent.setdefault(destination, old_next_hop)
        self._in_step = False
        self._wake.set()

    def end(self) -> None:
        """Withdraw every route, which the peer would otherwise hold as for a restart. Then `run` returns."""
        self._ending = True
        self._wake.set()

    async def run(self) -> None:
        """Cancelling it ends the process, and leaves the peer its routes."""
        while not self._ending:
            try:
                cause = await self._run_once()
            except OSError as error:
                cause = str(error)
            if not self._ending:
                pause, self.state = self._backoff.failed(cause), ""
                self._on_idle()
                await asyncio.sleep(pause)

    async def _run_once(self) -> str:
        """Returns why it ended. However the controller dies, the relay sees its socket close."""
        ours, theirs = socket.socketpair()
        with ours, theirs, tempfile.NamedTemporaryFile(prefix="baryon-bgp-") as configuration:
            configuration.write(exabgp.configuration(self._settings, self._peering, self._routes).encode())
            configuration.flush()
            self._unsent, self._in_step, self._last_words = {}, False, ""
            # Unlike the loop's own, this way to start it does not copy the controller's memory map.
            process = subprocess.Popen(
                (*exabgp.COMMAND, configuration.name),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=theirs.fileno(),
                env=exabgp.environment(),
                start_new_session=True,
            )
            try:
                theirs.close()
                await self._converse(ours, on_start=configuration.close)  # it may hold a password
            except TimeoutError:
                return "ExaBGP does not answer"
            except (ConnectionError, asyncio.IncompleteReadError):
                pass
            finally:
                process.kill()
                process.wait()
            return self._last_words or f"ExaBGP's exit status is {process.returncode}"

    async def _converse(self, ours: socket.socket, on_start: Callable[[], None]) -> None:
        reader, writer = await asyncio.open_unix_connection(sock=ours)
        try:
            await self._tell(reader, writer, [exabgp.HEARTBEAT])
            on_start()
            self._last_words = ""
            self._backoff.reset()
            started = time.monotonic()
            while not self._ending:
                if not (self._unsent or self._in_step):
                    self._in_step = True
                    self._on_idle()
                if not self._unsent:
                    await wait_at_most(self._wake, _HEARTBEAT_SECONDS)
                self._wake.clear()
                await self._tell(reader, writer, self._changes() or [exabgp.HEARTBEAT])
                if not self.state and time.monotonic() > started + _CONNECT_SECONDS:
                    self._take("it does not answer, or its password differs")
            if self.state == ESTABLISHED:
                await self._tell(reader, writer, [exabgp.WITHDRAW_ALL])
                # ExaBGP confirms a command before it has sent the updates.
                for _ in range(1 + len(self._routes) // _WITHDRAWALS_A_SECOND):
                    await asyncio.sleep(_HEARTBEAT_SECONDS)
                    await self._tell(reader, writer, [exabgp.HEARTBEAT])
        finally:
            writer.transport.abort()

    def _changes(self) -> list[str]:
        commands: list[str] = []
        while self._unsent and len(commands) < _COMMANDS_AT_ONCE:
            destination, old = self._unsent.popitem()
            if next_hop := self._routes.get(destination) or old:
                commands.append(exabgp.route_command(destination, next_hop, destination in self._routes))
        return commands

    async def _tell(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, commands: Sequence[str]
    ) -> None:
        writer.write("".join(f"{each}\n" for each in commands).encode())
        async with asyncio.timeout(_ANSWER_SECONDS):
            for command in commands:
                while (line := (await reader.readuntil()).decode(errors="replace").strip()) != exabgp.DONE:
                    if line == exabgp.REFUSED:
                        raise OSError(f"ExaBGP refuses `{command}`")
                    if not line.startswith("{"):
                        self._last_words = " ".join(line.split()) or self._last_words
                    elif state := exabgp.session_state(line):
                        self._take(state)

    def _take(self, state: str) -> None:
        about, address = {"resources": [self._peering.speaker_id]}, self._peering.address
        if state == ESTABLISHED:
            log.info("%s has a session with %s", self._name, address, extra=about)
        elif state != self.state:
            log.warning("%s has no session with %s: %s", self._name, address, state, extra=about)
        self.state = state
