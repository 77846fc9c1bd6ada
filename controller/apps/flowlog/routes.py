"""GET /baryon/v1/flow-log. It reads the database, so any process answers it."""

from dataclasses import dataclass
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import FastAPI, Query, Request, Response

from controller.api.rest.replies import json_reply
from controller.api.rest.routes import Routes
from controller.apps.flowlog import storage
from controller.apps.flowlog.entries import FlowLogEntry
from controller.model.errors import Conflict, NotFound
from controller.model.port import Port
from controller.model.values import Text
from controller.services.policy import OWNERS, Permission
from controller.services.validation import parse
from controller.settings import Settings
from controller.store.tables import table_of
from controller.store.transaction import Transaction

PATH = "/baryon/v1/flow-log"
READ = Permission("baryon:flow_log", OWNERS)
_Name = Annotated[str | None, Query(min_length=1, max_length=255)]
_Id = Annotated[int | None, Query(ge=0, lt=2**63)]
_SHORT_ID = 8


@dataclass(frozen=True, slots=True)
class FlowLog:
    entries: list[FlowLogEntry]


def _find_port(tx: Transaction, text: str, project_id: str | None) -> tuple[str, str]:
    """Its id and its project. One that is gone is found by its id."""
    column, lower = table_of(Port).c, text.lower()
    within = sa.true() if project_id is None else column.project_id == project_id
    short = column.id.startswith(lower, autoescape=True) if len(text) == _SHORT_ID else sa.false()
    for called in (
        (column.id == lower) | (column.name == text),
        (sa.func.lower(column.name) == lower) | short,
    ):
        found = tx.execute(sa.select(column.id, column.project_id).where(within, called).limit(2)).all()
        if len(found) > 1:
            raise Conflict("Ambiguous", f"{text!r} matches several ports. Give the id of one.")
        if found:
            return found[0].id, found[0].project_id
    if lower and (owner := storage.project_of_port(tx, lower)) is not None and project_id in (None, owner):
        return lower, owner
    raise NotFound("NotFound", f"No port has the name or id {text!r}.")


def _add(app: FastAPI, settings: Settings) -> None:
    @app.get(PATH, response_model=FlowLog)
    async def flow_log(
        request: Request,
        port: _Name = None,
        project: _Name = None,
        event: Annotated[str | None, Query(pattern="(?i)^(accept|drop)$")] = None,
        after: _Id = None,
        before: _Id = None,
        limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    ) -> Response:
        """Newest first. To follow it, give the newest id that you have as `after`."""
        caller = request.state.caller
        asked = project and parse(Text, project.strip(), "project")
        caller.authorize(READ, asked or caller.project_id)

        def read() -> list[Any]:
            port_id, project_id = None, asked or (None if caller.may(READ) else caller.project_id)
            with app.state.store.reading() as tx:
                if port:
                    port_id, project_id = _find_port(tx, parse(Text, port.strip(), "port"), project_id)
                return storage.search(
                    tx,
                    project_id=project_id,
                    port_id=port_id,
                    event=event and event.upper(),
                    after=after,
                    before=before,
                    limit=limit,
                )

        return json_reply({"entries": await app.state.admission.run(caller, read, writes=False)})


ROUTES = Routes(add=_add, tenant_paths=(PATH,))
