"""What surrounds every request: its id, its line in the log, its audit record, and an answer to any fault."""

import logging
import time
import uuid
from http import HTTPStatus
from urllib.parse import quote

import orjson
from starlette.datastructures import Headers
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from controller import logs, metrics
from controller.api.audit_trail import AuditTrail
from controller.api.rest.auth import WHAT_IF_PATH
from controller.api.rest.replies import error_reply

log = logging.getLogger(__name__)

_OTHER = ("other", "other")
_LONGEST_LOGGED = 512
_REQUEST_ID = b"x-openstack-request-id"
_READS = ("GET", "HEAD", "OPTIONS")


class RequestLog:
    def __init__(self, app: ASGIApp, trail: AuditTrail) -> None:
        self._app, self._trail = app, trail
        self._routes: dict[object, Route] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        request_id, started, status = f"req-{uuid.uuid4()}", time.perf_counter(), 0
        scope["path"] = plain_path(scope["path"])
        state = scope.setdefault("state", {})
        logs.request_id.set(request_id)
        request = f"{scope['method']} {quote(scope['path'][:_LONGEST_LOGGED])}"

        address = (scope.get("client") or [""])[0]
        writes = scope["method"] not in _READS and scope["path"] != WHAT_IF_PATH

        # The leader then keeps its audit record.
        is_relayed = False

        async def send_with_id(message: Message) -> None:
            nonlocal status, is_relayed
            if message["type"] == "http.response.start":
                status = message["status"]
                if leaders_id := dict(message["headers"]).get(_REQUEST_ID):
                    log.info("%s was answered by the leader, as %s", request, leaders_id.decode())
                    origin.has_records = is_relayed = True
                else:
                    message["headers"] = [*message["headers"], (_REQUEST_ID, request_id.encode())]
            elif writes and status >= HTTPStatus.BAD_REQUEST and not (origin.error or is_relayed):
                origin.error = status, *_error_in(message.get("body", b""))
            await send(message)

        with self._trail.request(request_id, request, address, Headers(scope=scope), writes) as origin:
            try:
                await self._app(scope, receive, send_with_id)
            except Exception:
                log.exception("%s failed", request)
                if not status:
                    message = f"The request failed. The controller's log has the cause, under {request_id}."
                    await error_reply(500, "HTTPInternalServerError", message)(scope, receive, send_with_id)
        if failure := state.get("failure"):
            log.warning("%s: %s", request, failure)
        seconds = time.perf_counter() - started
        log.info("%s %d %.1f ms", request, status, seconds * 1000)
        metrics.API_LATENCY.labels(*self._labels(scope), status).observe(seconds)

    def _labels(self, scope: Scope) -> tuple[str, str]:
        """Only what the routes declare: a client's own words would have no bound."""
        if not self._routes:
            self._routes = {each.endpoint: each for each in scope["app"].routes if isinstance(each, Route)}
        route = self._routes.get(scope.get("endpoint"))
        return (scope["method"], route.path) if route and scope["method"] in (route.methods or ()) else _OTHER


def _error_in(body: bytes) -> tuple[str, str]:
    try:
        error = orjson.loads(body)["NeutronError"]
        return error["type"], error["message"]
    except (ValueError, LookupError, TypeError):  # a plugin's route may answer in any form
        return "", ""


def plain_path(path: str) -> str:
    """Neutron's paths may end in a slash or in `.json`. A tag that ends so is left whole."""
    path = path.rstrip("/") or "/"
    return path if "/tags/" in path or path == "/openapi.json" else path.removesuffix(".json")
