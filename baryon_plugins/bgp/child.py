"""The controller's hold on one speaker's process. os-ken allows one speaker a process, and cannot stop it."""

import asyncio
import json
import logging
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from zlib import crc32

from baryon_plugins.bgp.model import BgpSpeaker
from baryon_plugins.bgp.orders import DIALLING, ESTABLISHED, Order, PeerOrder, Report
from baryon_plugins.bgp.settings import BgpSettings
from controller.retry import Backoff
from controller.settings import Settings
from controller.turns import wait_at_most

log = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 1.0
_ANSWER_SECONDS = 30.0
_ROUTES_AN_ORDER = 500
_REPORT_BYTES = 2**22


class Child:
    def __init__(self, settings: Settings, speaker: BgpSpeaker, on_idle: Callable[[], None]) -> None:
        own = settings.of(BgpSettings)
        made_up = crc32(f"{speaker.id} {settings.openflow_target}".encode()).to_bytes(4)[1:]
        router_id = own.router_id or "10.{}.{}.{}".format(*made_up)
        arguments = speaker.local_as, speaker.ip_version, router_id, own.silence_seconds
        self._command = [sys.executable, "-P", "-m", f"{__package__}.speaker", *map(str, arguments)]
        self._id, self._on_idle = speaker.id, on_idle
        self._backoff = Backoff(f"Speaker {speaker.id} has stopped, and starts again", first=2)
        self.peers: dict[str, PeerOrder] = {}
        self.routes: dict[str, str] = {}
        self.report: Report = {}
        self._unsent: set[str] = set()
        self._wake = asyncio.Event()
        self._in_step = False

    @property
    def idle(self) -> bool:
        """A process that cannot start does not hold up the rest of the cloud."""
        return self._in_step or bool(self._backoff.cause)

    def set_peers(self, peers: dict[str, PeerOrder]) -> None:
        if peers != self.peers:
            self.peers = peers
            self._note_change()

    def set_route(self, destination: str, next_hop: str | None) -> None:
        if next_hop == self.routes.get(destination):
            return
        if next_hop:
            self.routes[destination] = next_hop
        else:
            del self.routes[destination]
        self._unsent.add(destination)
        self._note_change()

    async def run(self) -> None:
        """Cancelling it ends the process."""
        while True:
            try:
                cause = await self._run_once()
            except OSError as error:
                cause = str(error)
            pause, self.report = self._backoff.failed(cause or "no known cause"), {}
            self._on_idle()
            await asyncio.sleep(pause)

    def _note_change(self) -> None:
        self._in_step = False
        self._wake.set()

    async def _run_once(self) -> str:
        """Returns why it ended. However the controller dies, the process sees its socket close."""
        ours, theirs = socket.socketpair()
        with ours, theirs, tempfile.TemporaryFile("w+", errors="replace") as errors:
            # Unlike the loop's own, this way to start it does not copy the controller's memory map.
            process = subprocess.Popen(
                self._command, stdin=theirs.fileno(), stdout=errors, stderr=errors, start_new_session=True
            )
            try:
                theirs.close()
                await self._converse(ours)
            except TimeoutError:
                return "it does not answer"
            except (ConnectionError, asyncio.IncompleteReadError):
                pass
            finally:
                process.kill()
                process.wait()
            errors.seek(0)
            return [f"its exit status is {process.returncode}", *errors.read().splitlines()][-1]

    async def _converse(self, ours: socket.socket) -> None:
        reader, writer = await asyncio.open_unix_connection(sock=ours, limit=_REPORT_BYTES)
        self._unsent, self._in_step = set(self.routes), False
        try:
            while True:
                self._wake.clear()
                batch = [self._unsent.pop() for _ in range(min(len(self._unsent), _ROUTES_AN_ORDER))]
                order = Order(peers=self.peers, routes={each: self.routes.get(each) for each in batch})
                writer.write(json.dumps(order).encode() + b"\n")
                async with asyncio.timeout(_ANSWER_SECONDS):
                    self._take(json.loads(await reader.readuntil()))
                if self._unsent or self._wake.is_set():
                    continue
                if not self._in_step:
                    self._in_step = True
                    self._backoff.reset()
                    self._on_idle()
                await wait_at_most(self._wake, _HEARTBEAT_SECONDS)
        finally:
            writer.transport.abort()

    def _take(self, report: Report) -> None:
        about = {"resources": [self._id]}
        # A new try is no news, or the same failure would be logged at each.
        report = {address: self._news(address, state) for address, state in report.items()}
        for address, state in report.items() - self.report.items():
            if state == ESTABLISHED:
                log.info("Speaker %s has a session with %s", self._id, address, extra=about)
            elif state != DIALLING:
                log.warning("Speaker %s has no session with %s: %s", self._id, address, state, extra=about)
        self.report = report

    def _news(self, address: str, state: str) -> str:
        old = self.report.get(address, DIALLING)
        return old if state == DIALLING and old != ESTABLISHED else state
