"""The routes of `baryon import`: what to read from a cloud, and where to bring it."""

import asyncio
import json
import logging
import threading
from collections.abc import AsyncIterator, Callable
from dataclasses import asdict, dataclass
from functools import partial

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import TypeAdapter
from starlette.concurrency import run_in_threadpool

from controller.api.rest.call import Call, read_body
from controller.api.rest.discovery import offered_extensions
from controller.importing.catalogue import Collection, collections
from controller.importing.inventory import Inventory, accept_inventory
from controller.importing.report import Progress, Report
from controller.importing.run import OnProgress, run_import
from controller.model.errors import DatabaseUnavailable, Refusal
from controller.plugin import Plugins
from controller.services.audit import current_origin
from controller.settings import Settings
from controller.store.store import Store, StoreUnavailable

log = logging.getLogger(__name__)

_PATH = "/baryon/v1/import"
_MAX_BODY_BYTES = 512 * 2**20


class _Abandoned(Exception):
    """The client has gone."""


@dataclass(frozen=True, slots=True)
class ImportPlan:
    cloud_id: str
    collections: list[Collection]
    extensions: list[str]


@dataclass(frozen=True, slots=True)
class ImportLine:
    """Each has one key: `progress`, or in the last line `report` or `error`."""

    progress: Progress | None = None
    report: Report | None = None
    error: str | None = None

    def __str__(self) -> str:
        return json.dumps({key: value for key, value in asdict(self).items() if value}) + "\n"


class _JsonLines(StreamingResponse, JSONResponse):  # FastAPI shows the schema only of a JSONResponse
    media_type = "application/x-ndjson"


def serve_import(app: FastAPI, settings: Settings, store: Store, plugins: Plugins) -> None:
    @app.get(_PATH)
    async def wanted() -> ImportPlan:
        return ImportPlan(store.cloud_id, collections(plugins), [*offered_extensions(plugins.registry)])

    # FastAPI would read a body of any size, and check it on the event loop.
    body = {
        "required": True,
        "content": {"application/json": {"schema": TypeAdapter(Inventory).json_schema()}},
    }

    @app.post(
        _PATH, response_model=ImportLine, response_class=_JsonLines, openapi_extra={"requestBody": body}
    )
    async def bring(request: Request, dry_run: bool = False, recreate: bool = False) -> Response:
        call = Call(settings, request, await read_body(request, _MAX_BODY_BYTES))
        inventory = await run_in_threadpool(lambda: accept_inventory(call.json()))
        caller = request.state.caller
        run = partial(run_import, settings, store, plugins, caller, inventory, dry_run, recreate=recreate)
        return _JsonLines(_lines(run))


async def _lines(run: Callable[[OnProgress], Report]) -> AsyncIterator[str]:
    """The import never waits for their reader."""
    loop, abandoned = asyncio.get_running_loop(), threading.Event()
    news: asyncio.Queue[ImportLine] = asyncio.Queue()

    def progress(kind: str, done: int, total: int) -> None:
        if abandoned.is_set():
            raise _Abandoned
        loop.call_soon_threadsafe(news.put_nowait, ImportLine(progress=Progress(kind, done, total)))

    def work() -> ImportLine:
        try:
            return ImportLine(report=run(progress))
        except _Abandoned:
            log.warning("An import is undone, because its client has gone")
            return ImportLine()
        except Refusal as refusal:
            return ImportLine(error=refusal.message)
        except StoreUnavailable as error:
            log.warning("An import has failed: %s", error)
            return ImportLine(error=DatabaseUnavailable().message)
        except Exception:
            log.exception("An import has failed")
            return ImportLine(error="The import has failed. The controller's log has the cause.")

    working = asyncio.ensure_future(asyncio.to_thread(work))
    working.add_done_callback(lambda done: news.put_nowait(done.result()))
    try:
        while (line := await news.get()).progress:
            yield str(line)
        if line.error and (origin := current_origin()):  # the reply's status was sent before the work
            origin.error = 200, "ImportFailed", line.error
        yield str(line)
    finally:
        abandoned.set()
