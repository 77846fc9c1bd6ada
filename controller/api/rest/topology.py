"""The engine's routes that the web page reads. A tenant is shown only what is its own."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Annotated

from cachetools import TTLCache
from fastapi import FastAPI, Query, Request, Response

from controller.api.admission import Admission
from controller.api.rest.auth import DROPS_PATH, SEARCH_PATH, TOPOLOGY_PATH
from controller.api.rest.replies import json_reply
from controller.debug.cloud import CloudState, cloud_state
from controller.debug.directory import Hits, Projects, list_projects, search
from controller.debug.drops import Drops, count_drops
from controller.debug.live import LiveAnswer
from controller.debug.names import Names
from controller.debug.topology import Topology, topology
from controller.engine.window import Window
from controller.model.port import Port
from controller.pipeline.program import View
from controller.services.caller import Caller
from controller.services.policy import FOR_PROJECT, OPERATE

_TOPOLOGY_SECONDS, _CLOUD_SECONDS = 0.5, 2.0
_KEPT_ANSWERS, _KEPT_SECONDS = 2000, 120

_Name = Annotated[str | None, Query(min_length=1, max_length=255)]
_Since = Annotated[str, Query(max_length=64, description="A `version`. The answer waits for another.")]
_Wait = Annotated[float, Query(ge=0, le=60, allow_inf_nan=False)]
_UNCHANGED: dict[int | str, dict[str, str]] = {204: {"description": "Nothing has changed in `wait` seconds."}}


def serve_topology(app: FastAPI, window: Window) -> None:
    admission: Admission = app.state.admission
    registry = window.plugins.registry
    cloud = LiveAnswer(window, lambda _: cloud_state(window), _CLOUD_SECONDS, only_view=False)
    topologies: TTLCache[tuple[str | None, Caller], LiveAnswer] = TTLCache(_KEPT_ANSWERS, _KEPT_SECONDS)

    @asynccontextmanager
    async def turn(caller: Caller) -> AsyncIterator[Names]:
        window.require_loaded()
        async with admission.turn(caller):
            began = time.thread_time()
            try:
                yield Names(window.view, registry, caller)
            finally:
                admission.charge(caller, time.thread_time() - began)

    async def follow(caller: Caller, answer: LiveAnswer, since: str, wait: float) -> Response:
        if not since:
            await window.converge()
        if not (since and wait and answer.version == since):
            async with turn(caller):
                await answer.look()
        if answer.version == since:
            in_background = partial(admission.background_turn, caller)
            await answer.wait(since, wait, in_background, partial(admission.charge, caller))
        if answer.version == since:
            return Response(status_code=204)
        return Response(answer.body, media_type="application/json")

    def drawing(project_id: str | None, reader: Caller) -> Callable[[View], Awaitable[Topology]]:
        return lambda view: topology(Names(view, registry, reader), project_id)

    @app.get(TOPOLOGY_PATH, response_model=Topology, responses=_UNCHANGED)
    async def draw(request: Request, project: _Name = None, since: _Since = "", wait: _Wait = 20) -> Response:
        caller = request.state.caller
        key = _scope(caller, project), replace(caller, token="")
        answer = topologies.get(key) or LiveAnswer(window, drawing(*key), _TOPOLOGY_SECONDS, only_view=True)
        topologies[key] = answer
        return await follow(caller, answer, since, wait)

    @app.get("/baryon/v1/cloud", response_model=CloudState, responses=_UNCHANGED)
    async def nodes(request: Request, since: _Since = "", wait: _Wait = 20) -> Response:
        return await follow(request.state.caller, cloud, since, wait)

    @app.get("/baryon/v1/projects", response_model=Projects)
    async def projects(request: Request) -> Response:
        async with turn(request.state.caller):
            return json_reply(await list_projects(window.view))

    @app.get(SEARCH_PATH)
    async def find(request: Request, text: Annotated[str, Query(max_length=255)]) -> Hits:
        caller = request.state.caller
        async with turn(caller) as names:
            return await search(names, _scope(caller, None), text)

    @app.get(DROPS_PATH)
    async def drops(request: Request, port: _Name = None) -> Drops:
        caller = request.state.caller
        if port is None:
            caller.authorize(OPERATE, why="Only an admin may count the whole cloud's drops. Name a port.")
        await window.converge()
        async with turn(caller) as names:
            return await count_drops(window, names, names.find(port, Port) if port else None)


def _scope(caller: Caller, project_id: str | None) -> str | None:
    """The project that was asked for. By default a tenant's own, and for an admin None, which is all."""
    if caller.may(OPERATE):
        return project_id
    caller.authorize(FOR_PROJECT, project_id or caller.project_id)
    return caller.project_id
