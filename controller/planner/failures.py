"""What becomes of a unit that raises, or never settles."""

import logging

from controller.model.derived import AppError
from controller.planner.reads import Unit

log = logging.getLogger(__name__)


def failure_id(unit: Unit) -> str:
    function, record_id = unit
    return f"{function.function.__module__}.{function.function.__name__}/{record_id}"


def failure_from(unit: Unit, resource_id: str, error: Exception) -> AppError:
    """One resource's bug costs that resource, and no other."""
    name = unit[0].name
    log.error("%s failed for %s", name, unit[1], exc_info=error, extra={"resources": [resource_id]})
    message = f"{name} failed with {error!r}. The controller's log has the traceback."
    return AppError(id=failure_id(unit), resource_id=resource_id, message=message)


def failure_to_settle(unit: Unit, resource_id: str) -> AppError:
    message = f"{unit[0].name} never settles: what it reads depends on what it gives."
    log.error("%s (%s)", message, unit[1], extra={"resources": [resource_id]})
    return AppError(id=failure_id(unit), resource_id=resource_id, message=message)
