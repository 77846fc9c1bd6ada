"""The routes of `baryon import`: what to read from a cloud, and where to bring it."""

import asyncio
import json
import logging
import threading
from collections.abc import AsyncIterator, Callable
from dataclasses import asdict
from functools import partial

from fastapi import FastAPI, Request, Response
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool

from controller.api.rest.call import Call, read_body
from controller.api.rest.discovery import offered_extensions
from controller.api.rest.replies import json_reply
from controller.importing.catalogue import collections
from controller.importing.inventory import accept_inventory
from controller.importing.report import Report
from controller.importing.run import Progress, run_import
from controller.model.errors import DatabaseUnavailable, Refusal
from controller.plugin import Plugins
from controller.settings import Settings
from controller.store.store import Store, StoreUnavailable

log = logging.getLogger(__name__)

_PATH = "/baryon/v1/import"
_MAX_BODY_BYTES = 512 * 2**20


class _Abandoned(Exception):
    """The client has gone."""


def serve_import(app: FastAPI, settings: Settings, store: Store, plugins: Plugins) -> None:
    registry = plugins.registry

    @app.get(_PATH)
    async def wanted() -> Response:
        offer = {"collections": collections(plugins), "extensions": [*offered_extensions(registry)]}
        return json_reply({"cloud_id": store.cloud_id, **offer})

    @app.post(_PATH)
    async def bring(request: Request) -> Response:
        call = Call(settings, request, await read_body(request, _MAX_BODY_BYTES))
        inventory = await run_in_threadpool(lambda: accept_inventory(call.json()))
        run = partial(
            run_import, settings, store, plugins, request.state.caller, inventory, call.flag("dry_run")
        )
        lines = _lines(partial(run, recreate=call.flag("recreate")))
        return StreamingResponse(lines, media_type="application/x-ndjson")


async def _lines(run: Callable[[Progress], Report]) -> AsyncIterator[str]:
    """Lines of `progress`, and then a `report` or an `error`. The import never waits for their reader."""
    loop, abandoned = asyncio.get_running_loop(), threading.Event()
    news: asyncio.Queue[dict[str, object]] = asyncio.Queue()

    def progress(kind: str, done: int, total: int) -> None:
        if abandoned.is_set():
            raise _Abandoned
        line: dict[str, object] = {"progress": {"kind": kind, "done": done, "total": total}}
        loop.call_soon_threadsafe(news.put_nowait, line)

    def work() -> dict[str, object]:
        try:
            return {"report": asdict(run(progress))}
        except _Abandoned:
            log.warning("An import is undone, because its client has gone")
            return {}
        except Refusal as refusal:
            return {"error": refusal.message}
        except StoreUnavailable as error:
            log.warning("An import has failed: %s", error)
            return {"error": DatabaseUnavailable().message}
        except Exception:
            log.exception("An import has failed")
            return {"error": "The import has failed. The controller's log has the cause."}

    working = asyncio.ensure_future(asyncio.to_thread(work))
    working.add_done_callback(lambda done: news.put_nowait(done.result()))
    try:
        while "progress" in (line := await news.get()):
            yield json.dumps(line) + "\n"
        yield json.dumps(line) + "\n"
    finally:
        abandoned.set()
