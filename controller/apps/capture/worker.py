"""Keeps a port captured while a session wants it. Nothing is stored, so a new leader has no capture."""

import asyncio
import time
from base64 import b64encode
from collections import Counter
from contextlib import suppress

from controller.apps.capture.flows import RATE, Capturing, meter_lease
from controller.apps.capture.session import CapturedPacket, CaptureLine, CaptureStart, Session
from controller.debug.copies import Headers, MeterWatch, drop_in_words, untagged
from controller.debug.names import Names
from controller.model.derived import LivePort
from controller.model.errors import Conflict, TooManyRequests, Unavailable
from controller.model.port import Port
from controller.model.router_port import role_of
from controller.pipeline.packet_ins import PacketIn
from controller.pipeline.taps import FILTERS, Captured, TapEvent
from controller.services.caller import Caller
from controller.services.policy import ADMINS, MEMBERS, Permission
from controller.workers import Worker, WorkerWindow

CAPTURES_A_PROJECT = 4
CAPTURE = Permission("baryon:capture", MEMBERS)
# Such a port, as a DHCP server's, has the traffic of every project on its network.
_CAPTURE_TRUSTED = Permission("baryon:capture:trusted", ADMINS)
_START_SECONDS = 10
_REPORT_SECONDS = 1.0


class Capturer(Worker):
    answers = tuple(Capturing)

    def __init__(self, window: WorkerWindow) -> None:
        super().__init__(window)
        # By the port's key.
        self._sessions: dict[int, list[Session]] = {}
        self._new: asyncio.Queue[Session] = asyncio.Queue()
        # By project.
        self._clients = Counter[str]()
        self._has_ended = False

    def open(self, caller: Caller, port_name: str, count: int | None, seconds: float) -> Session:
        names = Names(self.view, self.window.plugins.registry, caller)
        port = names.find(port_name, Port)
        caller.authorize(CAPTURE, port.project_id)
        if role_of(port.device_owner):
            message = "A router's port exists only in flows. Capture an instance's port, or use baryon trace."
            raise Conflict("PortNotCapturable", message)
        if port.trusted:
            caller.authorize(_CAPTURE_TRUSTED, why="Only an admin may capture a port of the cloud's own.")
        if self._has_ended:
            raise Unavailable("The controller no longer leads. Try again.")
        if self._clients[caller.project_id] >= CAPTURES_A_PROJECT:
            message = f"Project {caller.project_id} has {CAPTURES_A_PROJECT} captures running. End one first."
            raise TooManyRequests(message, retry_after=_START_SECONDS)
        session = Session(port, caller.project_id, names, count, seconds)
        self._sessions.setdefault(port.key, []).append(session)
        self._new.put_nowait(session)
        self._clients[caller.project_id] += 1
        return session

    def close(self, session: Session) -> None:
        """Until its client has gone it counts, since it may hold packets that the client does not read."""
        session.stop("client")
        self._clients -= Counter([session.project_id])

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                while True:
                    tasks.create_task(self._attend(await self._new.get()))
        finally:
            self._has_ended = True
            for session in [each for some in self._sessions.values() for each in some]:
                session.stop("leader")
                self._end(session)

    def answer(self, packet: PacketIn, project_id: str) -> None:
        for session in self._sessions.get(packet["guest"], ()):
            if session.meter:
                session.meter.note_arrival()
            if session.has_started and self._goes_on(session):
                session.add(_read(session, packet))

    def _goes_on(self, session: Session) -> bool:
        if not session.is_for(self.view.get(Port, session.port.id)):
            session.stop("port")
        return not session.cause

    async def _attend(self, session: Session) -> None:
        if not session.cause:
            await self._begin(session)
        deadline = time.monotonic() + session.seconds
        while self._goes_on(session):
            with suppress(TimeoutError):
                await asyncio.wait_for(
                    session.stopped.wait(), min(_REPORT_SECONDS, deadline - time.monotonic())
                )
            if time.monotonic() >= deadline:
                session.stop("seconds")
            # Within its burst a meter stops nothing, and what it has stopped since is past the count.
            if session.cause in ("", "seconds") or (session.cause == "count" and session.packets > RATE):
                await self._read_meter(session)
                session.put(CaptureLine(left_out=session.left_out))
        self._end(session)

    async def _begin(self, session: Session) -> None:
        window, port = self.window, session.port
        window.tell({(Captured, port.id): Captured(id=port.id, network_id=port.network_id)})
        due = window.next_pass
        await window.until(lambda: window.pass_number >= due)
        if lease := meter_lease(self.view, port.id):
            await window.until(
                lambda: session.cause or window.has_confirmed(lease.node_id, due), _START_SECONDS
            )
            session.meter = MeterWatch(window, lease, from_now=True)
            await session.meter.read()
        is_live = lease is not None and window.is_responsive(lease.node_id)
        session.put(CaptureLine(start=CaptureStart(port.id, port.name, is_live, session.seconds, RATE)))
        session.has_started = True

    async def _read_meter(self, session: Session) -> None:
        """A port that moves gets another meter."""
        lease = meter_lease(self.view, session.port.id)
        if lease and not (session.meter and session.meter.lease == lease):
            session.meter = MeterWatch(self.window, lease, from_now=True)
        if lease and session.meter:
            left_out = await session.meter.read()
            session.left_out += left_out

    def _end(self, session: Session) -> None:
        sessions = self._sessions[session.port.key]
        sessions.remove(session)
        if not sessions:
            del self._sessions[session.port.key]
            self.window.tell({(Captured, session.port.id): None})
        session.finish()


def _read(session: Session, packet: PacketIn) -> CapturedPacket:
    # A subport's filters judge what arrives with the tag already on. What it sends has lost that by then.
    live = session.names.view.get(LivePort, session.port.id)
    frame = untagged(packet.frame) if live and live.vlan else packet.frame
    headers, reason, because = Headers.read(frame), None, None
    if packet["tap_event"] == TapEvent.DROPPED:
        reason, because = drop_in_words(session.names, FILTERS[packet["tap_filter"]], packet, session.port)
    return CapturedPacket(
        time=round(time.time(), 6),
        direction="ingress" if packet["arriving"] else "egress",
        protocol=headers.protocol,
        source=headers.source,
        source_port=headers.source_port,
        destination=headers.destination,
        destination_port=headers.destination_port,
        detail=headers.detail,
        length=len(frame),
        reason=reason,
        because=because,
        frame=b64encode(frame).decode(),
    )
