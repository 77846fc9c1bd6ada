"""What Neutron's driver calls, below /baryon/v1/neutron."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated, Any, TypeVar

import sqlalchemy as sa
from fastapi import FastAPI, Query, Request, Response
from pydantic import TypeAdapter, ValidationError

from controller.api.rest.call import Call, read_body
from controller.api.rest.replies import json_reply
from controller.api.rest.routes import Routes, Workers
from controller.apps.neutron.model import DATABASE, FOLLOWED_KINDS, NeutronRecord
from controller.apps.neutron.news import NeutronNews, News
from controller.apps.neutron.origin import check_origin
from controller.apps.neutron.pushes import Applier, Checker, Prepared, Push
from controller.model.errors import Malformed
from controller.model.network import Network
from controller.model.port import Port
from controller.model.values import Id, Text
from controller.services.service import Context
from controller.services.validation import parse
from controller.settings import Settings
from controller.store.tables import table_of

T = TypeVar("T")

_ROOT = "/baryon/v1/neutron"
_MAX_BODY_BYTES = 64 * 2**20
_Word = Annotated[str, Query(min_length=1, max_length=255)]


@dataclass(frozen=True, slots=True)
class Pushed:
    # By id, why a resource is not as Neutron has it. Every resync tries those again.
    troubles: dict[str, str]


@dataclass(frozen=True, slots=True)
class Revisions:
    # By kind and id. One that must be pushed again has -1.
    revisions: dict[str, dict[str, int]]


@dataclass(frozen=True, slots=True)
class Vif:
    vif_type: str
    vif_details: dict[str, Any]


class _Undone(Exception):
    pass


def _add(app: FastAPI, settings: Settings) -> None:
    if not settings.follow_neutron:
        return
    state, adapter = app.state, TypeAdapter(Push)

    def write(request: Request, work: Callable[[Context], T]) -> T:
        caller, store = request.state.caller, state.store
        result: T = store.write_for(
            caller.project_id, lambda tx: work(Context(caller, tx, settings, state.registry))
        )
        return result

    async def read(request: Request, work: Callable[[Context], T]) -> T:
        def run() -> T:
            with state.store.reading() as tx:
                return work(Context(request.state.caller, tx, settings, state.registry))

        result: T = await state.admission.run(request.state.caller, run, writes=False)
        return result

    async def with_push(request: Request, work: Callable[[Context, Prepared], T]) -> T:
        call = Call(settings, request, await read_body(request, _MAX_BODY_BYTES))

        def run() -> T:
            try:  # a value that no database holds is its resource's fault, and not the push's
                prepared = Prepared(state.plugins, adapter.validate_python(call.json()))
            except ValidationError as error:
                problem = error.errors()[0]
                raise Malformed(
                    f"Invalid input for {problem['loc']!r:.255}. Reason: {problem['msg']}."
                ) from None

            def checked(context: Context) -> T:
                check_origin(context.tx, prepared.database)
                return work(context, prepared)

            return write(request, checked)

        result: T = await state.admission.run(request.state.caller, run, writes=True)
        return result

    @app.get(f"{_ROOT}/ping", status_code=204)
    async def ping() -> None:
        """Shows that this is a Baryon that follows Neutron, and that the caller may push."""

    @app.post(f"{_ROOT}/push")
    async def push(request: Request) -> Pushed:
        """Takes `database`, `read_at`, `resources`, `deleted` and `is_resync`. Ignores what is outdated."""
        return Pushed(await with_push(request, lambda context, prepared: Applier(context, prepared).run()))

    @app.post(f"{_ROOT}/check", status_code=204)
    async def check(request: Request) -> None:
        """Refuses a push that could never be honoured, and writes nothing."""

        def rehearse(context: Context, prepared: Prepared) -> None:
            Checker(context).run(prepared)
            raise _Undone

        with suppress(_Undone):
            await with_push(request, rehearse)

    @app.get(f"{_ROOT}/revisions", response_model=Revisions)
    async def revisions(request: Request) -> Response:
        def find(context: Context) -> Response:
            column, found = table_of(NeutronRecord).c, {kind: dict[str, int]() for kind in FOLLOWED_KINDS}
            revision = sa.case((column.trouble == "", column.revision), else_=-1).label("revision")
            live = ~column.deleted & (column.kind != DATABASE)
            for row in context.tx.execute(sa.select(column.kind, column.id, revision).where(live)):
                found[row.kind][row.id] = row.revision
            return json_reply({"revisions": found})

        return await read(request, find)

    @app.delete(f"{_ROOT}/revisions", status_code=204)
    async def forget_revisions(request: Request) -> None:
        """For when Neutron's database is restored or replaced: older and deleted resources may then come."""

        def forget(context: Context) -> None:
            # One that lingers is still here, so the next resync must either delete it or take it again.
            context.tx.replace(
                {
                    (NeutronRecord, each.id): None
                    if (each.deleted and not each.lingers) or each.id == DATABASE
                    else replace(each, revision=0, deleted=False, lingers=False)
                    for each in context.tx.find(NeutronRecord)
                }
            )

        await state.admission.run(request.state.caller, lambda: write(request, forget), writes=True)

    @app.get(f"{_ROOT}/vif")
    async def vif(request: Request, network_id: _Word, host: _Word) -> Vif:
        """How a port of the network would be plugged on the host."""

        def find(context: Context) -> Vif:
            network = context.service(Network).get(parse(Id, network_id, "network_id"))
            bound = {"host_id": parse(Text, host, "host"), "bound_at": time.time()}
            [shown] = context.service(Port).derive(
                [Port(id="", network_id=network.id, mac_address="", **bound)]
            )
            return Vif(shown["vif_type"], shown["vif_details"])

        return await read(request, find)


def _add_to_leader(app: FastAPI, workers: Workers) -> None:
    if not workers.settings.follow_neutron:
        return

    @app.get(f"{_ROOT}/news")
    async def news(
        listener: _Word,
        complaint: Annotated[str, Query(max_length=1000)] = "",
        seconds: Annotated[float, Query(ge=0, le=10, allow_inf_nan=False)] = 0,
    ) -> News:
        """It waits for some, for `seconds` at most. `complaint` is for `baryon status`."""
        await workers.catch_up()
        return await workers.worker(NeutronNews).listen(listener, complaint, seconds)


ROUTES = Routes(add=_add, add_to_leader=_add_to_leader)
