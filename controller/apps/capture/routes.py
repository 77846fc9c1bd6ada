"""POST /baryon/v1/capture"""

from collections.abc import AsyncIterator
from dataclasses import asdict
from functools import partial
from typing import Annotated, Literal

import orjson
from fastapi import FastAPI, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from controller.api.rest.routes import Routes, Workers
from controller.api.rest.streams import Stream
from controller.apps.capture.files import FORMATS
from controller.apps.capture.session import CaptureLine, Session
from controller.apps.capture.worker import CAPTURE, Capturer
from controller.model.port import Port
from controller.services.audit import note_asked, record_access

PATH = "/baryon/v1/capture"
LONGEST_SECONDS = 600


async def _as_json(session: Session) -> AsyncIterator[bytes]:
    async for lines in session.lines():
        keyed = ({key: value for key, value in asdict(line).items() if value is not None} for line in lines)
        yield b"".join(orjson.dumps(each) + b"\n" for each in keyed)


async def _as_file(session: Session, name: str) -> AsyncIterator[bytes]:
    """The header comes once the switch is ready."""
    header, record = FORMATS[name]
    async for lines in session.lines():
        yield header + b"".join(record(asdict(line.packet)) for line in lines if line.packet)
        header = b""


def _add(app: FastAPI, workers: Workers) -> None:
    @app.post(PATH, response_model=CaptureLine, response_class=Stream)
    async def capture(
        request: Request,
        port: Annotated[str, Query(min_length=1, max_length=255)],
        count: Annotated[int | None, Query(ge=1)] = None,
        seconds: Annotated[float, Query(gt=0, le=LONGEST_SECONDS, allow_inf_nan=False)] = 60,
        form: Annotated[Literal["json", "pcap", "pcapng"], Query(alias="format")] = "json",
    ) -> Response:
        """A line of JSON for each packet, or a file. Closing the connection ends it."""
        caller = request.state.caller
        note_asked("capture", Port, port)
        caller.authorize(CAPTURE, caller.project_id)
        async with app.state.admission.turn(caller):
            await workers.catch_up()
            capturer = workers.worker(Capturer)
            session = capturer.open(caller, port, count, seconds)
            try:
                audit = partial(record_access, app.state.store, "capture", session.port)
                await run_in_threadpool(audit, seconds=seconds, count=count)
            except BaseException:
                capturer.close(session)
                raise

        async def close() -> None:
            capturer.close(session)

        if form == "json":
            return Stream(_as_json(session), close)
        headers = {
            "content-type": "application/vnd.tcpdump.pcap",
            "content-disposition": f'attachment; filename="{session.port.id}.{form}"',
        }
        return Stream(_as_file(session, form), close, headers=headers)


ROUTES = Routes(add_to_leader=_add, tenant_paths=(PATH,))
