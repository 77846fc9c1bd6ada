"""Passes to the leader the requests that only the leader's engine can answer."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from fastapi import FastAPI
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Match
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from controller import tls
from controller.api.rest.call import MAX_BODY_BYTES
from controller.api.rest.replies import error_reply
from controller.api.rest.streams import Stream
from controller.retry import Backoff
from controller.services.policy import OPERATE
from controller.settings import Settings
from controller.store.election import LEASE_SECONDS, ControllerInfo

if TYPE_CHECKING:
    import httpx

# Long enough for a dead leader to be replaced.
_PATIENCE_SECONDS = 2 * LEASE_SECONDS
# Each controller answers these for itself.
_OWN_PATHS = {"/healthz", "/readyz", "/metrics", "/baryon/v1/status"}
_RELAYED = "baryon-relayed"
_PASSED_ON: tuple[str, ...] = ("x-auth-token", "x-service-token", "authorization", "content-type", "accept")
_PASSED_ON += ("x-project-id", "user-agent")  # for the leader's audit record
_PASSED_BACK = ("content-type", "content-disposition", "retry-after", "x-openstack-request-id")
_MISDIRECTED = 421
_LAST_WORDS_SECONDS = 1


class Lead(Protocol):
    """What a process knows of who leads. `Leadership` explains each."""

    @property
    def leads(self) -> bool: ...
    @property
    def lease(self) -> int: ...
    @property
    def trouble(self) -> str: ...
    @property
    def other_leader(self) -> ControllerInfo | None: ...


def one_of(routes: Sequence[BaseRoute]) -> Callable[[Scope], bool]:
    """For a standby, which has the engine's routes too."""
    relayed = [route for route in routes if getattr(route, "path", "") not in _OWN_PATHS]
    return lambda scope: any(route.matches(scope)[0] is Match.FULL for route in relayed)


def relay_to_leader(app: FastAPI, relay: "Relay", needs_leader: Callable[[Scope], bool]) -> None:
    """Innermost, so that a request is authenticated and logged here as well."""
    app.state.relay = relay
    app.user_middleware.append(Middleware(_Relaying, relay, needs_leader))


class _Relaying:
    def __init__(self, app: ASGIApp, relay: "Relay", needs_leader: Callable[[Scope], bool]) -> None:
        self._app, self._relay, self._needs_leader = app, relay, needs_leader

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._relay.leadership.leads or scope["type"] != "http" or not self._needs_leader(scope):
            return await self._app(scope, receive, send)
        request, body = Request(scope, receive), b""
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                break

        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await (await self._relay.answer(request, body) or self._app)(scope, replay, send)


class Relay:
    def __init__(
        self, settings: Settings, leadership: Lead, until: Callable[[Callable[[], object]], Awaitable[None]]
    ) -> None:
        """`until` waits for a condition on who leads."""
        self.leadership, self._until, self._tls = leadership, until, settings.tls
        self._closed = asyncio.Event()

    def close(self) -> None:
        """The process is stopping. What ends soon may still do so, but a long poll would hold it up."""
        asyncio.get_running_loop().call_later(_LAST_WORDS_SECONDS, self._closed.set)

    async def _parting(self, leader: ControllerInfo) -> None:
        """Returns when it is deposed, or this process stops."""
        deposed = asyncio.ensure_future(self._until(lambda: self.leadership.other_leader != leader))
        closed = asyncio.ensure_future(self._closed.wait())
        try:
            await asyncio.wait([deposed, closed], return_when=asyncio.FIRST_COMPLETED)
        finally:
            deposed.cancel()
            closed.cancel()

    @cached_property
    def _http(self) -> "httpx.AsyncClient":
        import httpx  # slow to load, and a leader never needs it

        verify = tls.dialling_peer(self._tls) if self._tls else False
        return httpx.AsyncClient(
            limits=httpx.Limits(max_connections=None),  # or lasting replies would hold up all others
            verify=verify,
            timeout=httpx.Timeout(None, connect=LEASE_SECONDS),
            trust_env=False,
        )

    async def answer(self, request: Request, body: bytes) -> Response | None:
        """None once this controller leads itself."""
        loop, backoff = asyncio.get_running_loop(), Backoff(first=0.05)
        deadline = loop.time() + _PATIENCE_SECONDS
        while not self.leadership.leads:
            if self._closed.is_set():
                return error_reply(503, "Stopping", "This controller is stopping. Try again.")
            if not self.leadership.lease:
                if _RELAYED in request.headers:
                    return Response(status_code=_MISDIRECTED)
                if self.leadership.trouble or loop.time() > deadline:
                    cause = self.leadership.trouble or "the leader does not answer"
                    caller = getattr(request.state, "caller", None)  # some paths need no token
                    cause = cause if caller and caller.may(OPERATE) else "the log says why"
                    return error_reply(503, "NoLeader", f"No controller leads: {cause}.")
                leader = self.leadership.other_leader
                if leader and (reply := await self.ask(leader, request, body)):
                    return reply
                if leader != self.leadership.other_leader:
                    deadline = loop.time() + _PATIENCE_SECONDS
            await backoff.pause()
        return None

    async def ask(self, leader: ControllerInfo, request: Request, body: bytes) -> Response | None:
        """Give up when it is deposed: a frozen leader would never answer."""
        import httpx

        headers = {name: request.headers[name] for name in _PASSED_ON if name in request.headers}
        headers["x-forwarded-for"] = request.client.host if request.client else ""
        target = request.scope["raw_path"] + b"?" + request.scope["query_string"]
        url = httpx.URL(leader.rest, raw_path=target)
        asked = self._http.build_request(request.method, url, content=body, headers=headers | {_RELAYED: "1"})
        asking = asyncio.create_task(self._send(asked))
        parting = asyncio.create_task(self._parting(leader))
        try:
            await asyncio.wait([asking, parting], return_when=asyncio.FIRST_COMPLETED)
            if request.method != "GET":  # it may have been carried out, as a handover always has
                await asyncio.wait([asking], timeout=LEASE_SECONDS)
            reply = asking.result() if asking.done() else None
        except httpx.TransportError:
            return None
        finally:
            asking.cancel()
            parting.cancel()
        if reply is None or reply.status_code == _MISDIRECTED:
            return None
        headers = {name: reply.headers[name] for name in _PASSED_BACK if name in reply.headers}
        if not reply.is_closed:
            return Stream(self._chunks(leader, reply), reply.aclose, reply.status_code, headers)
        return Response(reply.content, reply.status_code, headers)

    async def _send(self, request: "httpx.Request") -> "httpx.Response":
        """A reply that comes in chunks is left open."""
        reply = await self._http.send(request, stream=True)
        if "transfer-encoding" not in reply.headers:
            await reply.aread()
        return reply

    async def _chunks(self, leader: ControllerInfo, reply: "httpx.Response") -> AsyncIterator[bytes]:
        """They end early if the leader dies, or is deposed and falls silent."""
        import httpx

        chunks = reply.aiter_raw()

        async def read() -> bytes:
            with suppress(httpx.TransportError):
                return await anext(chunks, b"")
            return b""

        parting = asyncio.create_task(self._parting(leader))
        reading = asyncio.create_task(read())
        try:
            while not self._closed.is_set():
                await asyncio.wait([reading, parting], return_when=asyncio.FIRST_COMPLETED)
                await asyncio.wait([reading], timeout=_LAST_WORDS_SECONDS)
                if not (reading.done() and reading.result()):
                    return
                yield reading.result()
                reading = asyncio.create_task(read())
        finally:
            reading.cancel()
            parting.cancel()
