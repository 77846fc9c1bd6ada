"""The routes that a load balancer asks, of any process."""

from collections.abc import Callable

from fastapi import FastAPI, Request, Response
from starlette.concurrency import run_in_threadpool

from controller.api.rest.replies import json_reply
from controller.retry import Backoff
from controller.store.store import Store, StoreUnavailable


def require_schema(migration: Backoff) -> None:
    if migration.cause:
        raise StoreUnavailable(migration.cause)


def serve_health(app: FastAPI, store: Store, migration: Backoff, is_loading: Callable[[], bool]) -> None:
    @app.get("/healthz")
    @app.head("/healthz")
    async def healthz() -> Response:
        return json_reply({"alive": True})

    @app.get("/readyz")
    @app.head("/readyz")
    async def readyz(request: Request) -> Response:
        try:
            require_schema(migration)
            await run_in_threadpool(store.ping)
        except StoreUnavailable as error:
            request.state.failure = str(error)  # it names the database, and anyone may ask here
            return json_reply(
                {"ready": False, "reason": "the database is unavailable; the log says why"}, 503
            )
        if is_loading():
            return json_reply({"ready": False, "reason": "the engine is still loading the database"}, 503)
        return json_reply({"ready": True})
