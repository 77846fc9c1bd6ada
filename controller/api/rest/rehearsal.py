"""Runs requests through the real routes and services, in one transaction that is then undone."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, Literal
from urllib.parse import quote, unquote

import orjson
from fastapi import Request
from pydantic import BaseModel, BeforeValidator, ConfigDict
from starlette.routing import Match

from controller.api.rest.call import Call
from controller.api.rest.collections import Collection
from controller.api.rest.middleware import plain_path
from controller.model.errors import BadRequest, NotFound
from controller.model.record import Record, RecordKey
from controller.model.values import Id
from controller.settings import Settings
from controller.store.store import Store, giving_way
from controller.store.transaction import Transaction

# It holds the writers' turn, as one large request would.
_MOST_CPU_SECONDS = 1.0


class ApiRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    method: Annotated[
        Literal["GET", "POST", "PUT", "DELETE"], BeforeValidator(lambda it: str(it).strip().upper())
    ]
    path: str
    body: Any = None
    # Any UUID. In later requests it stands for the id of what this one creates.
    makes: Id | None = None


@dataclass(frozen=True, slots=True)
class ApiReply:
    status: int
    body: Any


@dataclass(slots=True)
class Rehearsed:
    replies: list[ApiReply] = field(default_factory=list)
    changes: dict[RecordKey, Record | None] = field(default_factory=dict)


class _Undone(Exception):
    pass


def rehearse(outer: Request, settings: Settings, requests: Sequence[ApiRequest]) -> Rehearsed:
    """It raises the first refusal."""
    return giving_way(partial(_rehearse, outer, settings, requests))


def _rehearse(
    outer: Request, settings: Settings, requests: Sequence[ApiRequest], gives_way: bool
) -> Rehearsed:
    store: Store = outer.app.state.store
    rehearsed, made = Rehearsed(), dict[str, str]()
    with suppress(_Undone), store.writing_for(outer.state.caller.project_id, gives_way) as tx:
        deadline = time.thread_time() + _MOST_CPU_SECONDS
        for number, each in enumerate(requests):
            if time.thread_time() > deadline:
                raise BadRequest(
                    "TooMuchAtOnce", f"The first {number} requests are all that can be tried at once."
                )
            rehearsed.replies.append(reply := _send(outer, settings, tx, each, made))
            if each.makes and isinstance(reply.body, dict):
                created = (it["id"] for it in reply.body.values() if isinstance(it, dict) and "id" in it)
                made[each.makes] = next(created, each.makes)
        rehearsed.changes = dict(tx.changes)
        raise _Undone
    return rehearsed


def _send(
    outer: Request, settings: Settings, tx: Transaction, asked: ApiRequest, made: dict[str, str]
) -> ApiReply:
    target, body = asked.path.strip(), b"" if asked.body is None else orjson.dumps(asked.body)
    for stand_in, id_ in made.items():
        target, body = target.replace(stand_in, id_), body.replace(stand_in.encode(), id_.encode())
    path, _, query = target.partition("?")
    scope = {
        **outer.scope,
        "method": asked.method,
        "path": plain_path(unquote(path)),
        "query_string": quote(query, safe="=&%+").encode(),
        "path_params": {},
    }
    collection: Collection
    for route, collection in outer.app.state.collections:
        match, found = route.matches(scope)
        if match is Match.FULL:
            reply = collection.run(Call(settings, Request(scope | found), body, *collection.keys), tx)
            return ApiReply(reply.status_code, orjson.loads(reply.body) if reply.body else None)
    raise NotFound(
        "NoCollection", f"What-if cannot try {asked.method} {path[:200]}: no collection of resources has it."
    )
