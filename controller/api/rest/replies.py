"""JSON replies, and errors as Neutron writes them."""

from collections.abc import Mapping
from decimal import Decimal
from http import HTTPStatus

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from controller.api.rest.routes import Routes, routes_at
from controller.model import errors
from controller.store.errors import StoreUnavailable

_STATUSES = {
    errors.BadRequest: 400,
    errors.Unauthenticated: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.StaleRevision: 412,
    errors.TooManyRequests: 429,
    errors.Exhausted: 503,
    errors.Unavailable: 503,
}
_LONGEST_PATH = 200
_HEADERS = {
    errors.Unauthenticated: {"WWW-Authenticate": 'Bearer realm="Baryon"'},
    errors.Unavailable: {"Retry-After": "1"},
}


def _long_number(number: Decimal) -> orjson.Fragment:
    """A count of IPv6 addresses can pass the 64 bits of orjson's integers."""
    return orjson.Fragment(f"{number:f}")


def json_reply(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(
        orjson.dumps(content, default=_long_number), status, headers, media_type="application/json"
    )


def error_reply(
    status: int, name: str, message: str, headers: Mapping[str, str] | None = None, api: Routes | None = None
) -> Response:
    message = message.encode(errors="backslashreplace").decode()
    body: dict[str, object] = {"NeutronError": {"type": name, "message": message, "detail": ""}}
    return json_reply({**body, **api.error_fields(status, message)} if api else body, status, headers)


def refusal_reply(request: Request, error: errors.Refusal | StoreUnavailable) -> Response:
    if isinstance(error, StoreUnavailable):
        # The cause names the database, which is the operator's business and not a tenant's.
        request.state.failure = str(error)
        error = errors.DatabaseUnavailable()
    status = next(status for category, status in _STATUSES.items() if isinstance(error, category))
    headers = next((each for category, each in _HEADERS.items() if isinstance(error, category)), None)
    if isinstance(error, errors.TooManyRequests):
        headers = {"Retry-After": str(error.retry_after)}
    return error_reply(status, error.name, error.message, headers, routes_at(request))


def _explained(request: Request, error: HTTPException) -> str:
    """The router says no more than the status does."""
    path = request.scope["path"][:_LONGEST_PATH]
    match error.detail:
        case HTTPStatus.NOT_FOUND.phrase:
            return (
                f"Baryon does not offer {path}, or the plugin that serves it is off. "
                "/v2.0/extensions lists what it has of Neutron's API, and /openapi.json every route."
            )
        case HTTPStatus.METHOD_NOT_ALLOWED.phrase:
            return f"Baryon does not offer {request.method} on {path}. /openapi.json lists every route."
    return error.detail


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(errors.Refusal)
    @app.exception_handler(StoreUnavailable)
    async def refused(request: Request, error: errors.Refusal | StoreUnavailable) -> Response:
        return refusal_reply(request, error)

    @app.exception_handler(HTTPException)
    async def http_error(request: Request, error: HTTPException) -> Response:
        name = "HTTP" + HTTPStatus(error.status_code).phrase.replace(" ", "")
        return error_reply(
            error.status_code, name, _explained(request, error), error.headers, routes_at(request)
        )

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        problem = error.errors()[0]
        message = f"Invalid input for {problem['loc'][-1]}. Reason: {problem['msg']}."
        return error_reply(400, "HTTPBadRequest", message)
