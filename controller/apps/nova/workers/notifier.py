"""Tells Nova what happens to its guests' ports."""

import asyncio
import hashlib
import itertools
import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import TYPE_CHECKING

import orjson

from controller.apps.nova.flows import cannot_receive, is_prepared
from controller.apps.nova.model import NovaNotice
from controller.model.floatingip import FloatingIp
from controller.model.port import COMPUTE_OWNER_PREFIX, Port
from controller.model.record import RecordKey
from controller.model.resource import ACTIVE, DOWN, ERROR
from controller.model.values import canonical_uuid
from controller.pipeline.indexes import NODE_BY_NAME
from controller.pipeline.program import Index
from controller.retry import Backoff
from controller.settings import Settings
from controller.store.errors import StoreUnavailable
from controller.workers import Worker, WorkerWindow

if TYPE_CHECKING:
    from keystoneauth1.adapter import Adapter

log = logging.getLogger(__name__)

PORTS_A_REQUEST = 100
_TROUBLE, _REFUSALS = "nova", "nova/refusals"
_ROLES = (
    "Baryon's account needs the role service to send events, and admin to name other projects' instances."
)
_FLOATING_IPS = Index(FloatingIp, lambda each: [each.port_id], lambda each: each.floating_ip_address)

_Event = dict[str, str]


class NovaNotifier(Worker):
    """It is always idle: convergence is about the switches, and never waits for Nova."""

    @classmethod
    def is_wanted(cls, settings: Settings) -> bool:
        """Bad credentials are refused now, rather than when this controller leads."""
        usual = settings.auth == "keystone" and not settings.follow_neutron
        wanted = usual if settings.notify_nova is None else settings.notify_nova
        return wanted and bool(_compute_api())

    def __init__(self, window: WorkerWindow) -> None:
        super().__init__(window)
        self._compute = _compute_api()
        self._due: dict[str, None] = {}  # port ids, oldest first
        # Nova may have seen such a port down, and then waits to hear of it even if it was told before.
        self._were_down: set[str] = set()
        self._floating: dict[str, str | None] = {}
        # The ports whose destination has yet to confirm, and the pass that gave it their flows.
        self._migrating: dict[str, int | None] = {}
        self._refused: dict[str, str] = {}
        self._retries = Backoff(first=5)
        self.review_all(Port, NovaNotice, FloatingIp)

    def review(self, changed: set[RecordKey]) -> None:
        for model, record_id in changed:
            if model in (Port, NovaNotice):
                self._note(record_id)
            elif model is FloatingIp:
                self._note(self._floating.pop(record_id, None))
                if floating := self.view.get(FloatingIp, record_id):
                    self._floating[record_id] = floating.port_id
                    self._note(floating.port_id)

    async def run(self) -> None:
        from keystoneauth1.exceptions import ClientException, Forbidden  # it loads all of `requests`

        backoff = Backoff("Events for Nova must wait", first=0.25, longest=10)
        while True:
            await self.window.until(self._has_work)
            batch = list(itertools.islice(self._due, PORTS_A_REQUEST))
            try:
                await self._tell(batch)
                backoff.reset()
                self.problems.pop(_TROUBLE, None)
            except (ClientException, StoreUnavailable) as error:
                advice = f" {_ROLES}" if isinstance(error, Forbidden) else ""
                self.problems[_TROUBLE] = f"Events for Nova wait, so instances cannot boot: {error}{advice}"
                self._compute.invalidate()
                self._due |= dict.fromkeys(batch)
                await backoff.pause(error)

    def _has_work(self) -> bool:
        if self._refused and self._retries.is_due():
            self._compute.invalidate()  # Nova remembers a token's roles for minutes
            self._due |= dict.fromkeys(self._refused)
        for port_id in list(self._migrating):
            if not (port := self.view.get(Port, port_id)) or self._destination(port)[0]:
                self._due[port_id] = None
        return bool(self._due)

    def _note(self, port_id: str | None) -> None:
        port = self.view.get(Port, port_id or "")
        if port_id and ((port and _server_id(port)) or self.view.get(NovaNotice, port_id)):
            self._due[port_id] = None
            if port and port.status != ACTIVE:
                self._were_down.add(port_id)
        elif port_id:
            self._due.pop(port_id, None)

    async def _tell(self, port_ids: Sequence[str]) -> None:
        events: list[_Event] = []
        news: dict[RecordKey, NovaNotice | None] = {}
        came_up, live = set(), set()
        for port_id in port_ids:
            del self._due[port_id]
            port, told = self.view.get(Port, port_id), self.view.get(NovaNotice, port_id)
            destination, ready = self._destination(port) if port else ("", False)
            if not port or destination:
                self._migrating.pop(port_id, None)
            now = self._notice(port, destination) if port else None
            if told and not port:
                events.append(_event("network-vif-deleted", told))
            elif now:
                same_guest = told if told and told.server_id == now.server_id else None
                events += _events(same_guest, now, port_id in self._were_down, ready)
            if now is None or now.status == ACTIVE:
                came_up |= {port_id} & self._were_down
                live |= {port_id} if now else set()
            if now != told:
                news[NovaNotice, port_id] = now
        self._were_down -= came_up
        try:
            refusals = await asyncio.to_thread(self._send, events) if events else {}
        except Exception:
            self._were_down |= came_up
            raise
        # A port that is plugged has an instance, so the fault is not the event's, and it is still owed.
        owed = {port_id: refusals[port_id] for port_id in live & refusals.keys()}
        self._were_down |= came_up & owed.keys()
        self._note_refusals(port_ids, owed)
        if news := {key: notice for key, notice in news.items() if key[1] not in owed}:
            await asyncio.to_thread(self.store.record, news)
            await self.window.catch_up()

    def _note_refusals(self, port_ids: Sequence[str], refusals: dict[str, str]) -> None:
        for port_id in port_ids:
            if port_id in refusals and port_id not in self._refused:
                log.warning("Nova refused %s. %s", refusals[port_id], _ROLES)
            self._refused.pop(port_id, None)
        self._refused |= refusals
        self.problems.pop(_REFUSALS, None)
        if self._refused:
            self.problems[_REFUSALS] = (
                f"Nova refuses the events of {len(self._refused)} plugged port(s), "
                f"such as {next(iter(self._refused.values()))}. {_ROLES}"
            )

    def _notice(self, port: Port, destination: str) -> NovaNotice | None:
        if not (server_id := _server_id(port)):
            return None
        copied = (port.mac_address, port.fixed_ips, port.profile, self.view.find(_FLOATING_IPS, port.id))
        return NovaNotice(
            id=port.id,
            server_id=server_id,
            status=port.status,
            host=port.host_id.lower(),
            destination=destination,
            digest=hashlib.sha256(orjson.dumps(copied, option=orjson.OPT_SORT_KEYS)).hexdigest()[:32],
        )

    def _destination(self, port: Port) -> tuple[str, bool]:
        """The node that it is migrating to, once it is known whether that can take it, and whether it can.

        Nova sets `migrating_to` when it is listening. An inactive binding comes earlier than that.
        """
        name, told = str(port.profile.get("migrating_to")).lower(), self.view.get(NovaNotice, port.id)
        if name not in port.destinations:
            self._migrating.pop(port.id, None)
            return "", False
        if told and told.destination == name:
            return name, True
        node_id = next(iter(self.view.find(NODE_BY_NAME, name)), None)
        if node_id is None or cannot_receive(self.view, port, node_id):
            return name, False
        if not is_prepared(self.view, port, node_id):
            self._migrating[port.id] = None
            return "", False
        prepared_in = self._migrating[port.id] = self._migrating.get(port.id) or self.window.pass_number
        return (name, True) if self.window.has_confirmed(node_id, prepared_in) else ("", False)

    def _send(self, events: Sequence[_Event]) -> dict[str, str]:
        """By port, an event that Nova has judged and refused."""
        from keystoneauth1.exceptions import BadRequest, ClientException, NotFound

        try:
            reply = self._compute.post("/os-server-external-events", json={"events": events})
            codes = [(event, event["code"]) for event in reply.json()["events"]]
        except (BadRequest, NotFound) as error:
            codes = [(event, error.http_status) for event in events]
        except (ValueError, LookupError, TypeError) as error:
            raise ClientException(f"the compute endpoint's answer is not Nova's ({error!r})") from None
        return {
            each["tag"]: f"{each['name']} for port {each['tag']} of instance {each['server_uuid']} ({code})"
            for each, code in codes
            if code != HTTPStatus.OK
        }


def _compute_api() -> "Adapter":
    from controller.credentials import catalog_api  # openstacksdk is slow to load

    return catalog_api("compute", "notify_nova")


def _server_id(port: Port) -> str | None:
    with suppress(ValueError):
        if port.device_owner.startswith(COMPUTE_OWNER_PREFIX):
            return canonical_uuid(port.device_id)
    return None


def _events(
    told: NovaNotice | None, now: NovaNotice, was_down: bool, destination_ready: bool
) -> Iterator[_Event]:
    moved = told is None or told.host != now.host
    before = told.status if told else DOWN
    if moved or (told and told.digest != now.digest):
        yield _event("network-changed", now)
    # A live migration waits for the event before the guest, or even its tap, is on the destination.
    if now.destination and not (told and told.destination == now.destination):
        yield _event("network-vif-plugged", now, "completed" if destination_ready else "failed")
    elif now.status == ACTIVE and (before != ACTIVE or moved or was_down):
        yield _event("network-vif-plugged", now)
    elif now.status == ERROR and before != ERROR:
        yield _event("network-vif-plugged", now, "failed")
    elif now.status == DOWN and before == ACTIVE:
        yield _event("network-vif-unplugged", now)


def _event(name: str, notice: NovaNotice, status: str = "completed") -> _Event:
    return {"name": name, "server_uuid": notice.server_id, "tag": notice.id, "status": status}
