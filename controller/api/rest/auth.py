"""Lets no request reach a route until its caller is known. Routes find it in `request.state.caller`."""

from contextlib import ExitStack

from fastapi import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from controller.api.admission import Admission
from controller.api.authentication import Authenticator
from controller.api.rest.call import expected_size
from controller.api.rest.replies import refusal_reply
from controller.api.rest.routes import routes_at
from controller.model.errors import Refusal
from controller.services.policy import OPERATE
from controller.store.errors import StoreUnavailable

OPEN_PATHS = ("/", "/healthz", "/readyz", "/openapi.json")
METRICS_PATH = "/metrics"
_ADMIN_PATHS = ("/baryon/", METRICS_PATH)
# These show each caller only what is its own. A process that only relays them must know that too.
TRACE_PATH, AUDIT_PATH, WHAT_IF_PATH = "/baryon/v1/trace", "/baryon/v1/audit", "/baryon/v1/what-if"
TOPOLOGY_PATH, SEARCH_PATH, DROPS_PATH = "/baryon/v1/topology", "/baryon/v1/search", "/baryon/v1/drops"
TENANT_PATHS = TRACE_PATH, AUDIT_PATH, WHAT_IF_PATH, TOPOLOGY_PATH, SEARCH_PATH, DROPS_PATH


class AuthMiddleware:
    def __init__(self, app: ASGIApp, authenticator: Authenticator, admission: Admission) -> None:
        self._app, self._authenticator, self._admission = app, authenticator, admission

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer, held = self._app, ExitStack()
        if scope["type"] == "http" and scope["path"] not in scope["app"].state.open_paths:
            request = Request(scope)
            api, path = routes_at(request), scope["path"]
            asked = request.method, path, api.service_type, api.root
            try:
                request.state.is_scraper = path == METRICS_PATH and self._authenticator.is_scraper(
                    request.headers
                )
                if not request.state.is_scraper:
                    caller = await self._authenticator.identify(request.headers, asked)
                    request.state.caller = caller
                    if path.startswith(_ADMIN_PATHS) and not path.startswith(request.app.state.tenant_paths):
                        caller.authorize(OPERATE)
                    held.enter_context(self._admission.place(caller, expected_size(request)))
            except (Refusal, StoreUnavailable) as error:
                answer = refusal_reply(request, error)
        with held:
            await answer(scope, receive, send)
