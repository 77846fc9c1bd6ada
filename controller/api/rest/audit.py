"""The route behind `baryon audit`."""

from contextlib import suppress
from typing import Annotated

from fastapi import FastAPI, Query, Request, Response

from controller.api.admission import Admission
from controller.api.audit_trail import AuditTrail
from controller.api.rest.auth import AUDIT_PATH
from controller.api.rest.replies import json_reply
from controller.model.errors import Malformed
from controller.services.audit_search import AuditFilter, AuditPage, search
from controller.services.service import Context, Registry
from controller.settings import Settings
from controller.store.store import Store, StoreUnavailable

_Word = Annotated[str, Query(max_length=255)]


def serve_audit(app: FastAPI, settings: Settings, store: Store, registry: Registry) -> None:
    admission: Admission = app.state.admission
    trail: AuditTrail = app.state.audit_trail

    @app.get(AUDIT_PATH, response_model=AuditPage)
    async def audit(
        request: Request,
        project: _Word = "",
        resource: _Word = "",
        user: _Word = "",
        request_id: Annotated[str, Query(alias="request", max_length=255)] = "",
        since: _Word = "",
        until: _Word = "",
        refused: bool | None = None,
        marker: _Word = "",
        limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    ) -> Response:
        """Writes, newest first. A member sees their project's."""
        known = list(AuditFilter.__dataclass_fields__)
        if unknown := request.query_params.keys() - set(known):
            raise Malformed(f"{min(unknown)[:100]!r} is no filter. These are: {', '.join(known)}.")
        caller = request.state.caller
        wanted = AuditFilter(
            project=project.strip(),
            resource=resource.strip(),
            user=user.strip(),
            request=request_id.strip(),
            since=since.strip(),
            until=until.strip(),
            refused=refused,
            marker=marker.strip(),
            limit=limit,
        )

        def read() -> Response:
            with suppress(StoreUnavailable):  # a full disk can still be read
                trail.flush()
            with store.reading(patiently=True) as tx:
                return json_reply(search(Context(caller, tx, settings, registry), wanted))

        return await admission.run(caller, read, writes=False)
