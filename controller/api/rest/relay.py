"""A standby passes to the leader the requests that only the leader's engine can answer."""

import asyncio
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from fastapi import FastAPI
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Match
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from controller import tls
from controller.api.rest.call import MAX_BODY_BYTES
from controller.api.rest.replies import error_reply
from controller.engine.engine import Engine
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
_PASSED_ON = ("x-auth-token", "x-service-token", "authorization", "content-type", "accept")
_MISDIRECTED = 421


def relay_to_leader(app: FastAPI, settings: Settings, engine: Engine, routes: Sequence[BaseRoute]) -> None:
    """Innermost, so that a request is authenticated and logged here as well."""
    relayed = [route for route in routes if getattr(route, "path", "") not in _OWN_PATHS]
    app.user_middleware.append(Middleware(Relay, settings, engine, relayed))


class Relay:
    def __init__(self, app: ASGIApp, settings: Settings, engine: Engine, routes: Sequence[BaseRoute]) -> None:
        self._app, self._routes = app, routes
        self._leadership, self._progress = engine.leadership, engine.plan_loop.progress
        self._tls = settings.tls

    @cached_property
    def _http(self) -> "httpx.AsyncClient":
        import httpx  # slow to load, and a leader never needs it

        verify = tls.dialling_peer(self._tls) if self._tls else False
        return httpx.AsyncClient(
            verify=verify, timeout=httpx.Timeout(None, connect=LEASE_SECONDS), trust_env=False
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._leadership.leads or not self._needs_leader(scope):
            return await self._app(scope, receive, send)
        request, body = Request(scope, receive), b""
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                break

        async def replay() -> Message:
            return {"type": "http.request", "body": body}

        return await (await self._answer(request, body) or self._app)(scope, replay, send)

    def _needs_leader(self, scope: Scope) -> bool:
        return scope["type"] == "http" and any(
            route.matches(scope)[0] is Match.FULL for route in self._routes
        )

    async def _answer(self, request: Request, body: bytes) -> Response | None:
        """None once this controller leads itself."""
        loop, backoff = asyncio.get_running_loop(), Backoff(first=0.05)
        deadline = loop.time() + _PATIENCE_SECONDS
        while not self._leadership.leads:
            if not self._leadership.lease:
                if _RELAYED in request.headers:
                    return Response(status_code=_MISDIRECTED)
                if self._leadership.trouble or loop.time() > deadline:
                    cause = self._leadership.trouble or "the leader does not answer"
                    cause = cause if request.state.caller.may(OPERATE) else "the log says why"
                    return error_reply(503, "NoLeader", f"No controller leads: {cause}.")
                leader = self._leadership.other_leader
                if leader and (reply := await self._ask(leader, request, body)):
                    return reply
                if leader != self._leadership.other_leader:
                    deadline = loop.time() + _PATIENCE_SECONDS
            await backoff.pause()
        return None

    async def _ask(self, leader: ControllerInfo, request: Request, body: bytes) -> Response | None:
        """Give up when it is deposed: a frozen leader would never answer."""
        import httpx

        headers = {name: request.headers[name] for name in _PASSED_ON if name in request.headers}
        target = request.scope["raw_path"] + b"?" + request.scope["query_string"]
        url = httpx.URL(leader.rest, raw_path=target)
        asking = asyncio.create_task(
            self._http.request(request.method, url, content=body, headers=headers | {_RELAYED: "1"})
        )
        deposed = asyncio.create_task(self._progress.until(lambda: self._leadership.other_leader != leader))
        try:
            await asyncio.wait([asking, deposed], return_when=asyncio.FIRST_COMPLETED)
            if request.method != "GET":  # it may have been carried out, as a handover always has
                await asyncio.wait([asking], timeout=LEASE_SECONDS)
            reply = asking.result() if asking.done() else None
        except httpx.TransportError:
            return None
        finally:
            asking.cancel()
            deposed.cancel()
        if reply is None or reply.status_code == _MISDIRECTED:
            return None
        return Response(reply.content, reply.status_code, media_type=reply.headers.get("content-type"))
