"""JSON replies, and errors as Neutron writes them."""

from collections.abc import Mapping
from http import HTTPStatus

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from controller.model import errors
from controller.store.errors import StoreUnavailable

_STATUSES = {
    errors.BadRequest: 400,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.StaleRevision: 412,
    errors.Exhausted: 503,
}


def json_reply(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(orjson.dumps(content), status, headers, media_type="application/json")


def error_reply(status: int, name: str, message: str, headers: Mapping[str, str] | None = None) -> Response:
    message = message.encode(errors="backslashreplace").decode()
    return json_reply({"NeutronError": {"type": name, "message": message, "detail": ""}}, status, headers)


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(errors.Refusal)
    async def refused(_: Request, error: errors.Refusal) -> Response:
        status = next(status for category, status in _STATUSES.items() if isinstance(error, category))
        return error_reply(status, error.name, error.message)

    @app.exception_handler(StoreUnavailable)
    async def unavailable(request: Request, error: StoreUnavailable) -> Response:
        # The cause names the database, which is the operator's business and not a tenant's.
        request.state.failure = str(error)
        message = "The database is unavailable; the controller's log has the cause. Try again."
        return error_reply(503, "ServiceUnavailable", message, {"Retry-After": "1"})

    @app.exception_handler(HTTPException)
    async def http_error(_: Request, error: HTTPException) -> Response:
        name = "HTTP" + HTTPStatus(error.status_code).phrase.replace(" ", "")
        return error_reply(error.status_code, name, error.detail, error.headers)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        problem = error.errors()[0]
        message = f"Invalid input for {problem['loc'][-1]}. Reason: {problem['msg']}."
        return error_reply(400, "HTTPBadRequest", message)
