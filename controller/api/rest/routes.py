"""What a feature adds to REST beside its collections."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol, TypeVar

from fastapi import FastAPI, Request

from controller.api.rest.call import Call
from controller.services.listing import Query
from controller.settings import Settings
from controller.workers import Worker

W = TypeVar("W", bound=Worker)


class Workers(Protocol):
    settings: Settings

    def worker(self, kind: type[W]) -> W:
        """Refuses the request if none runs."""

    async def catch_up(self) -> None:
        """Return once workers see all that was committed before the call."""


@dataclass(frozen=True, kw_only=True)
class Routes:
    add: Callable[[FastAPI, Settings], None] = lambda app, settings: None
    # Adds those that the leader answers. Other processes pass them on to it.
    add_to_leader: Callable[[FastAPI, Workers], None] = lambda app, workers: None
    # Those that need no token.
    open_paths: tuple[str, ...] = ()
    # How those under /baryon/ begin that are not only for admins. Each authorizes its callers itself.
    tenant_paths: tuple[str, ...] = ()
    # The rest is for paths that start with one of these, and are another API than Neutron's.
    prefixes: tuple[str, ...] = ()
    # Its type in Keystone's catalog, and the path of its endpoint there.
    service_type: str = "network"
    root: str = ""
    # Sees what a list asks for, and may read more from its filters.
    review_query: Callable[[Query], Query] = lambda query: query
    # Sees the body of a request to create or to act, and may amend or refuse it.
    review_body: Callable[[Call, object], None] = lambda call, body: None
    # From an error's status and message, the fields that its clients look for.
    error_fields: Callable[[int, str], Mapping[str, object]] = lambda status, message: {}


_NEUTRON = Routes()


def routes_at(request: Request) -> Routes:
    path = request.scope["path"]
    return next((each for each in request.app.state.routes if path.startswith(each.prefixes)), _NEUTRON)
