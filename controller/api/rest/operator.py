"""The routes that ask the engine rather than the database: convergence, status and cleaning."""

from dataclasses import asdict, dataclass
from typing import Annotated

from fastapi import FastAPI, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from controller.api.rest.health import require_schema, serve_health
from controller.api.rest.replies import error_reply, json_reply
from controller.engine.engine import Engine
from controller.engine.nodes.managed_node import NodeUnreachable
from controller.engine.reports import Convergence, EngineStatus
from controller.model.node import Node
from controller.retry import Backoff
from controller.services.rebalancing import Move, rebalance
from controller.services.requests import Requests
from controller.services.service import Context
from controller.settings import Settings
from controller.store.store import Store

_LONGEST_WAIT_SECONDS = 3600
_MOVING_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Handover:
    leader: str


@dataclass(frozen=True, slots=True)
class Rebalancing:
    moves: list[Move]
    converged: bool


def serve_operators(
    app: FastAPI, settings: Settings, store: Store, engine: Engine, migration: Backoff
) -> None:
    registry = engine.plugins.registry

    serve_health(app, store, migration, is_loading=lambda: not engine.loaded)

    @app.get("/baryon/v1/status")
    async def status() -> EngineStatus:
        return engine.status()

    @app.get("/baryon/v1/converged", response_model=Convergence, responses={504: {"model": Convergence}})
    async def converged(
        timeout: Annotated[float, Query(ge=0, le=_LONGEST_WAIT_SECONDS, allow_inf_nan=False)] = 30,
        all_nodes: Annotated[bool, Query(alias="all")] = False,
    ) -> Response:
        require_schema(migration)
        outcome = await engine.converged(timeout, all_nodes)
        if outcome.converged:
            return json_reply(outcome)
        nodes = {"Lagging": outcome.lagging, "Not connected": outcome.disconnected}
        named = "".join(f" {label}: {', '.join(names)}." for label, names in nodes.items() if names)
        message = f"Not converged after {timeout:g} s.{named} See why with: baryon node list"
        error = {"type": "NotConverged", "message": message, "detail": ""}
        return json_reply(asdict(outcome) | {"NeutronError": error}, 504)

    @app.post("/baryon/v1/handover")
    async def handover() -> Handover:
        return Handover((await engine.transition.hand_over()).rest)

    @app.post("/baryon/v1/rebalance")
    async def even_out(request: Request) -> Rebalancing:
        def move() -> list[Move]:
            with store.writing() as tx:
                return rebalance(Context(request.state.caller, tx, settings, registry))

        require_schema(migration)
        await engine.catch_up()  # so that moves that were asked for earlier are counted
        moves = await run_in_threadpool(move)
        outcome = await engine.converged(_MOVING_SECONDS, all_nodes=False)
        return Rebalancing(moves, outcome.converged)

    @app.post("/baryon/v1/nodes/{name}/clean", status_code=204)
    async def clean(name: str, request: Request, force: bool = False) -> Response:
        """Take Baryon's work off the node, and then forget the node."""

        def check_unused(node_id: str) -> None:
            with store.reading() as tx:
                service = Context(request.state.caller, tx, settings, registry).service(Node)
                service.check_unused(service.get(node_id))

        nodes = Requests(settings, store, registry, Node, request.state.caller)
        node = await run_in_threadpool(nodes.show, name)
        if not force:
            await run_in_threadpool(check_unused, node["id"])
        try:
            await engine.clean(node["id"])
        except NodeUnreachable as error:
            return error_reply(503, "NodeUnreachable", str(error))
        await run_in_threadpool(nodes.delete, node["id"], force=True)
        return Response(status_code=204)
