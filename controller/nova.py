"""Tells Nova what happens to its guests' ports. Only the leader runs it."""

import asyncio
import hashlib
import itertools
import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress

import orjson
from keystoneauth1.exceptions import BadRequest, ClientException, NotFound

from controller.apps.indexes import NODE_BY_NAME
from controller.credentials import compute_api
from controller.engine.engine import Engine
from controller.model.floatingip import FloatingIp
from controller.model.nova import NovaNotice
from controller.model.port import COMPUTE_OWNER_PREFIX, Port
from controller.model.record import RecordKey
from controller.model.resource import ACTIVE, DOWN, ERROR
from controller.model.values import canonical_uuid
from controller.pipeline.program import Index
from controller.store.store import Store, StoreUnavailable

log = logging.getLogger(__name__)

PORTS_A_REQUEST = 100
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.25, 10.0
_FLOATING_IPS = Index(FloatingIp, lambda each: [each.port_id], lambda each: each.floating_ip_address)

_Event = dict[str, str]


class NovaNotifier:
    # Convergence is about the switches, and never waits for Nova.
    idle = True

    def __init__(self, store: Store, engine: Engine) -> None:
        self._compute, self._store, self._engine = compute_api(), store, engine
        self._view, self._progress = engine.workshop.planner.view, engine.workshop.progress
        self._due: dict[str, None] = {}  # port ids, oldest first
        # Nova may have seen such a port down, and then waits to hear of it even if it was told before.
        self._were_down: set[str] = set()
        self._floating: dict[str, str | None] = {}

    def review(self, changed: set[RecordKey]) -> None:
        for model, record_id in changed:
            if model in (Port, NovaNotice):
                self._note(record_id)
            elif model is FloatingIp:
                self._note(self._floating.pop(record_id, None))
                if floating := self._view.get(FloatingIp, record_id):
                    self._floating[record_id] = floating.port_id
                    self._note(floating.port_id)

    async def run(self) -> None:
        pause = _FIRST_RETRY_SECONDS
        while True:
            await self._progress.until(
                lambda: bool(self._due) and self._progress.settled and self._engine.leadership.leads
            )
            batch = list(itertools.islice(self._due, PORTS_A_REQUEST))
            try:
                await self._tell(batch)
                pause = _FIRST_RETRY_SECONDS
            except (ClientException, StoreUnavailable) as error:
                log.warning("Events for Nova must wait, and are sent again in %g s: %s", pause, error)
                self._due |= dict.fromkeys(batch)
                await asyncio.sleep(pause)
                pause = min(pause * 2, _LONGEST_RETRY_SECONDS)

    def _note(self, port_id: str | None) -> None:
        port = self._view.get(Port, port_id or "")
        if port_id and ((port and _server_id(port)) or self._view.get(NovaNotice, port_id)):
            self._due[port_id] = None
            if port and port.status != ACTIVE and self._engine.leadership.leads:
                self._were_down.add(port_id)
        elif port_id:
            self._due.pop(port_id, None)  # or a standby would remember every port that there has been

    async def _tell(self, port_ids: Sequence[str]) -> None:
        events: list[_Event] = []
        news: dict[RecordKey, NovaNotice | None] = {}
        came_up = set()
        for port_id in port_ids:
            del self._due[port_id]
            port, told = self._view.get(Port, port_id), self._view.get(NovaNotice, port_id)
            now = self._notice(port) if port else None
            if told and not port:
                events.append(_event("network-vif-deleted", told))
            elif now:
                same_guest = told if told and told.server_id == now.server_id else None
                events += _events(same_guest, now, port_id in self._were_down)
            if now is None or now.status == ACTIVE:
                came_up |= {port_id} & self._were_down
            if now != told:
                news[NovaNotice, port_id] = now
        self._were_down -= came_up
        try:
            if events:
                await asyncio.to_thread(self._send, events)
        except ClientException:
            self._were_down |= came_up
            raise
        if news:
            await asyncio.to_thread(self._store.record, news)
            await self._engine.catch_up()
            await self._engine.workshop.settle()

    def _notice(self, port: Port) -> NovaNotice | None:
        if not (server_id := _server_id(port)):
            return None
        copied = (port.mac_address, port.fixed_ips, port.profile, self._view.find(_FLOATING_IPS, port.id))
        return NovaNotice(
            id=port.id,
            server_id=server_id,
            status=port.status,
            host=port.host_id.lower(),
            destination=self._migrating_to(port),
            digest=hashlib.sha256(orjson.dumps(copied, option=orjson.OPT_SORT_KEYS)).hexdigest()[:32],
        )

    def _migrating_to(self, port: Port) -> str:
        """Nova sets `migrating_to` once it is listening. An inactive binding comes earlier than that."""
        name = str(port.profile.get("migrating_to")).lower()
        return name if name in port.destinations and self._view.find(NODE_BY_NAME, name) else ""

    def _send(self, events: Sequence[_Event]) -> None:
        """An event that Nova has judged and refused would be refused again, so it is not kept."""
        try:
            reply = self._compute.post("/os-server-external-events", json={"events": events})
        except (BadRequest, NotFound) as error:
            log.warning("Nova refused %d events: %s", len(events), error)
            return
        with suppress(ValueError, LookupError, TypeError):
            for event in reply.json()["events"]:
                if event["code"] != 200:
                    log.info(
                        "Nova did not take %s for port %s: %s", event["name"], event["tag"], event["code"]
                    )


def _server_id(port: Port) -> str | None:
    with suppress(ValueError):
        if port.device_owner.startswith(COMPUTE_OWNER_PREFIX):
            return canonical_uuid(port.device_id)
    return None


def _events(told: NovaNotice | None, now: NovaNotice, was_down: bool) -> Iterator[_Event]:
    moved = told is None or told.host != now.host
    before = told.status if told else DOWN
    if moved or (told and told.digest != now.digest):
        yield _event("network-changed", now)
    # A live migration waits for the event before the guest, or even its tap, is on the destination.
    expected = now.destination and not (told and told.destination == now.destination)
    if expected or (now.status == ACTIVE and (before != ACTIVE or moved or was_down)):
        yield _event("network-vif-plugged", now)
    elif now.status == ERROR and before != ERROR:
        yield _event("network-vif-plugged", now, "failed")
    elif now.status == DOWN and before == ACTIVE:
        yield _event("network-vif-unplugged", now)


def _event(name: str, notice: NovaNotice, status: str = "completed") -> _Event:
    return {"name": name, "server_uuid": notice.server_id, "tag": notice.id, "status": status}
