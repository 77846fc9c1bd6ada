"""What surrounds every call: its id, its line in the log, its audit record, and an answer to any fault."""

import logging
import re
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import unquote

import grpc
from grpc import StatusCode

from controller import logs, metrics
from controller.api.audit_trail import AuditTrail
from controller.model import errors
from controller.store.errors import StoreUnavailable

log = logging.getLogger(__name__)

Context = grpc.aio.ServicerContext[Any, Any]

# Clients drop a reply whose trailers pass 8 KiB, and a character can take twelve bytes there.
_LONGEST_MESSAGE = 600
_CODES = {
    errors.BadRequest: StatusCode.INVALID_ARGUMENT,
    errors.Unauthenticated: StatusCode.UNAUTHENTICATED,
    errors.Forbidden: StatusCode.PERMISSION_DENIED,
    errors.NotFound: StatusCode.NOT_FOUND,
    errors.Conflict: StatusCode.FAILED_PRECONDITION,
    errors.StaleRevision: StatusCode.ABORTED,
    errors.Exhausted: StatusCode.RESOURCE_EXHAUSTED,
    errors.TooManyRequests: StatusCode.RESOURCE_EXHAUSTED,
    errors.Forgotten: StatusCode.OUT_OF_RANGE,
    errors.Unavailable: StatusCode.UNAVAILABLE,
}
# Neutron's 409 covers three of gRPC's codes, which its error types tell apart.
_CONFLICTS = {
    r"Exists$|Duplicate|AlreadyAllocated|(MacAddress|Id|FlatNetwork)InUse": StatusCode.ALREADY_EXISTS,
    r"Quota|GenerationFailure|Exhausted": StatusCode.RESOURCE_EXHAUSTED,
}


def headers_of(context: Context) -> dict[str, str]:
    return {name: value for name, value in context.invocation_metadata() or () if isinstance(value, str)}


@asynccontextmanager
async def request_log(trail: AuditTrail, method: str, context: Context, writes: bool) -> AsyncIterator[None]:
    request_id, started = f"req-{uuid.uuid4()}", time.perf_counter()
    code, message, trailers = StatusCode.CANCELLED, "", {"x-openstack-request-id": request_id}
    logs.request_id.set(request_id)
    with trail.request(request_id, method, _address_of(context), headers_of(context), writes) as origin:
        try:
            yield
            code = StatusCode.OK
        except (errors.Refusal, StoreUnavailable) as error:
            if isinstance(error, StoreUnavailable):
                log.warning("%s: %s", method, error)
                error = errors.DatabaseUnavailable()
            code, message = _code(error), error.message
            trailers["neutron-error-type"] = error.name
            if isinstance(error, errors.TooManyRequests):
                trailers["grpc-retry-pushback-ms"] = str(error.retry_after * 1000)
        except Exception:
            log.exception("%s failed", method)
            code = StatusCode.INTERNAL
            message = f"The call failed. The controller's log has the cause, under {request_id}."
        finally:
            seconds = time.perf_counter() - started
            log.info("%s %s %.1f ms", method, code.name, seconds * 1000)
            metrics.API_LATENCY.labels("gRPC", method, code.name).observe(seconds)
        if code is not StatusCode.OK:
            origin.error = code.name, trailers.get("neutron-error-type", ""), message
    if code is not StatusCode.OK:
        await context.abort(code, message[:_LONGEST_MESSAGE], tuple(trailers.items()))
    context.set_trailing_metadata(tuple(trailers.items()))


def _address_of(context: Context) -> str:
    """A peer is `ipv4:HOST:PORT` or `ipv6:[HOST]:PORT`, quoted as in a URL."""
    return unquote(context.peer()).partition(":")[2].rpartition(":")[0].strip("[]")


def _code(error: errors.Refusal) -> StatusCode:
    if isinstance(error, errors.Conflict):
        for pattern, code in _CONFLICTS.items():
            if re.search(pattern, error.name):
                return code
    return next(code for category, code in _CODES.items() if isinstance(error, category))
