"""POST /baryon/v1/what-if."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated
from weakref import WeakValueDictionary

from fastapi import FastAPI, Request
from pydantic import BaseModel, ConfigDict, Field

from controller.api.admission import Admission
from controller.api.rest.auth import WHAT_IF_PATH
from controller.api.rest.call import Call, read_body
from controller.api.rest.rehearsal import ApiReply, ApiRequest, rehearse
from controller.debug.what_if.answer import AffectedTraffic
from controller.debug.what_if.judging import judge
from controller.debug.what_if.listening import listen
from controller.engine.window import Window
from controller.services.policy import TRACE
from controller.services.validation import parse

MOST_REQUESTS = 50


class WhatIf(BaseModel):
    model_config = ConfigDict(extra="forbid")

    requests: Annotated[list[ApiRequest], Field(min_length=1, max_length=MOST_REQUESTS)]
    # For how many seconds the switches count the traffic that would be lost.
    listen: Annotated[float, Field(ge=0, le=30)] = 1
    # Without it only the replies are given, and `lost` and `gained` are null.
    judge: bool = True


@dataclass(frozen=True, slots=True)
class WhatIfAnswer:
    replies: Sequence[ApiReply]
    lost: list[AffectedTraffic] | None = None
    gained: list[AffectedTraffic] | None = None
    unjudged: list[str] = field(default_factory=list)


def serve_what_if(app: FastAPI, window: Window) -> None:
    admission: Admission = app.state.admission
    # A packet is counted only once, so two who listen to one project take turns.
    turns = WeakValueDictionary[str, asyncio.Lock]()

    # FastAPI would read a body of any size.
    schema = WhatIf.model_json_schema()
    schema["properties"]["requests"]["items"] = schema.pop("$defs")[ApiRequest.__name__]
    body = {"required": True, "content": {"application/json": {"schema": schema}}}

    @app.post(WHAT_IF_PATH, openapi_extra={"requestBody": body})
    async def what_if(request: Request) -> WhatIfAnswer:
        caller, settings = request.state.caller, window.settings
        caller.authorize(TRACE, caller.project_id)
        asked: WhatIf = parse(WhatIf, Call(settings, request, await read_body(request)).json(), "the body")
        run = partial(
            admission.run, caller, partial(rehearse, request, settings, asked.requests), writes=True
        )
        if not asked.judge:
            return WhatIfAnswer((await run()).replies)
        # The forks come first, so that nothing in them has a key or an address that the rehearsal gives out.
        async with admission.turn(caller, lane="what-if"), window.two_forks() as (before, after):
            rehearsed, began = await run(), time.thread_time()
            try:
                judgement = await judge(before, after, rehearsed.changes, window.plugins, settings, caller)
            finally:
                admission.charge(caller, time.thread_time() - began)
            async with turns.setdefault(max(judgement.projects, default=""), asyncio.Lock()):
                flowing = await listen(window, judgement.findings, asked.listen)
            lost, gained = judgement.wording.group(judgement.findings, flowing)
        return WhatIfAnswer(rehearsed.replies, lost, gained, judgement.unjudged)
