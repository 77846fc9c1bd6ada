"""The operator's routes in a process that has no engine."""

from dataclasses import asdict

import orjson
from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.concurrency import run_in_threadpool
from starlette.routing import Match
from starlette.types import Scope

from controller.api.leader import LeaderLookup
from controller.api.rest.health import require_schema, serve_health
from controller.api.rest.relay import Relay, relay_to_leader
from controller.api.rest.replies import json_reply
from controller.debug.gauges import process_exposition
from controller.engine.reports import API_ROLE, EngineStatus, controller_statuses
from controller.retry import Backoff
from controller.settings import Settings
from controller.store.store import Store


def serve_without_engine(
    app: FastAPI, settings: Settings, store: Store, lookup: LeaderLookup, migration: Backoff
) -> None:
    relay = Relay(settings, lookup, lookup.until)
    serve_health(app, store, migration, is_loading=lambda: False)

    @app.get("/metrics")
    async def metrics() -> Response:
        return Response(process_exposition(settings), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.get("/baryon/v1/status")
    async def status(request: Request) -> Response:
        """The leader's, in this process's role. With no leader, what the database tells."""
        require_schema(migration)
        reply = await relay.ask(leader, request, b"") if (leader := lookup.other_leader) else None
        if reply and reply.status_code == 200:
            return json_reply(orjson.loads(reply.body) | {"role": API_ROLE})
        errors = [f"No controller leads: {lookup.trouble or 'none answers'}."]
        revision = await run_in_threadpool(store.head)
        return json_reply(
            asdict(EngineStatus(API_ROLE, revision, [], errors, controller_statuses(lookup.tally), []))
        )

    own = [route for route in app.routes if getattr(route, "path", "").startswith("/baryon/")]

    def needs_leader(scope: Scope) -> bool:
        """Only the leader knows which routes its engine has, so the document of them is its too."""
        if not scope["path"].startswith("/baryon/"):
            return bool(scope["path"] == "/openapi.json")
        return all(route.matches(scope)[0] is Match.NONE for route in own)

    relay_to_leader(app, relay, needs_leader)
