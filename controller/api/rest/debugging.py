"""The routes behind `baryon flows`, `trace`, `diff` and `status`, and /metrics."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from fastapi import FastAPI, Query, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from controller.api.admission import Admission
from controller.api.rest.auth import TRACE_PATH
from controller.debug.drift import Comparison, find_drift
from controller.debug.flows import Flows, Selection, list_flows
from controller.debug.gauges import Gauges
from controller.debug.names import Names
from controller.debug.overview import Overview, overview
from controller.debug.trace.sources import flows_to_trace
from controller.debug.trace.tracer import Trace, trace
from controller.debug.trace.tunnels import TunnelCheck
from controller.engine.nodes.underlay_prober import UnderlayProber
from controller.engine.supervisor import WorkerSupervisor
from controller.engine.window import Window
from controller.model.node import Node
from controller.services.policy import OPERATE, TRACE

_LONGEST_NAME = 255
Name = Annotated[str | None, Query(min_length=1, max_length=_LONGEST_NAME)]


@dataclass(frozen=True, slots=True)
class Recomputation:
    differences: list[str]


def serve_debugging(app: FastAPI, window: Window, supervisors: Sequence[WorkerSupervisor]) -> None:
    gauges, names = Gauges(window), Names(window.view, window.plugins.registry)
    admission: Admission = app.state.admission

    def chosen(node: str | None) -> list[Node]:
        return [names.find(node, Node)] if node else window.nodes

    @app.get("/metrics")
    async def metrics(request: Request) -> Response:
        workers = (each for each in supervisors if each.kind.shares_metrics or not request.state.is_scraper)
        text = await gauges.exposition() + b"".join(map(generate_latest, workers))
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.get("/baryon/v1/overview")
    async def status() -> Overview:
        await window.worker(UnderlayProber).sweep_now()
        return await overview(window)

    @app.get("/baryon/v1/flows")
    async def flows(
        node: Annotated[str, Query(max_length=_LONGEST_NAME)],
        bridge: Name = None,
        table: Name = None,
        resource: Name = None,
        used: bool = False,
    ) -> Flows:
        await window.converge()
        selection = Selection(bridge, table, resource, used)
        return Flows(await list_flows(window, names.find(node, Node), selection))

    @app.get("/baryon/v1/diff")
    async def diff(node: Name = None) -> Comparison:
        await window.converge()
        return await find_drift(window, chosen(node), repair=False)

    @app.post("/baryon/v1/repair")
    async def repair(node: Name = None) -> Comparison:
        await window.converge()
        return await find_drift(window, chosen(node), repair=True)

    @app.post("/baryon/v1/recompute")
    async def recompute() -> Recomputation:
        return Recomputation(await window.recompute())

    @app.get(TRACE_PATH)
    async def follow(
        request: Request,
        source: Annotated[str, Query(alias="from", max_length=_LONGEST_NAME)],
        target: Annotated[str, Query(alias="to", max_length=_LONGEST_NAME)],
        traffic: Annotated[str, Query(max_length=_LONGEST_NAME)] = "icmp",
        size: Annotated[int, Query(ge=48, le=65535)] = 68,
        verbose: bool = False,
        planned: bool = False,
        from_address: Name = None,
    ) -> Trace:
        """The one route here that a tenant may use."""
        caller = request.state.caller
        caller.authorize(TRACE, caller.project_id)
        if verbose:
            caller.authorize(OPERATE, why="Only an admin may see flows. Leave out `verbose`.")
        async with admission.turn(caller), flows_to_trace(window, planned) as flows:
            seen, began = Names(flows.view, flows.plugins.registry, caller), time.thread_time()
            tunnels = TunnelCheck(seen, window.worker(UnderlayProber), only_sizes=planned)
            try:
                return await trace(
                    flows, seen, source, target, traffic, size, verbose, from_address or "", tunnels
                )
            finally:
                admission.charge(caller, time.thread_time() - began)
