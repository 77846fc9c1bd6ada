"""Neutron's `logging` extension. Unlike there, members may log their own resources."""

from typing import Any

import sqlalchemy as sa

from controller.apps.flowlog.model import Log, LoggableResource
from controller.model.declaration import KINDS
from controller.model.errors import BadRequest, Conflict, NotFound
from controller.model.port import Port
from controller.model.resource import Resource
from controller.model.router_port import role_of
from controller.pipeline.taps import FILTERS, Filter
from controller.services.policy import EVERYONE
from controller.services.service import Context, Event, Service, on
from controller.services.validation import Values


def _loggable(context: Context) -> dict[str, Filter]:
    served = (each for _, each in sorted(FILTERS.items()) if each.group in context.registry.services)
    return {KINDS[each.group].singular: each for each in served}


class LogService(Service[Log]):
    model = Log
    paths = ("/v2.0/log/logs",)
    extensions = (("logging", "Logging API Extension"),)

    def build(self, values: Values) -> Log:
        log, loggable = Log(**values), _loggable(self.context)
        if (by := loggable.get(log.resource_type)) is None:
            message = f"Invalid log resource_type: {log.resource_type}. Use {' or '.join(loggable)}."
            raise BadRequest("InvalidLogResourceType", message)
        group = log.resource_id and self._seen(by.group, log.resource_id, "ResourceNotFound", "Resource")
        if log.target_id:
            self._check_target(log, by, group)
        elif group:
            why = "The group is another project's. Name a port of your own as the target."
            self.caller.authorize(self.permission("create"), group.project_id, why=why)
        return log

    def _check_target(self, log: Log, by: Filter, group: Any) -> None:
        port = self._seen(Port, log.target_id or "", "TargetResourceNotFound", "Target resource")
        self.caller.authorize(self.permission("create"), port.project_id)
        if role_of(port.device_owner) and not by.judges_routers:
            message = f"Logging type {log.resource_type} is not supported on port {port.id}, a router's."
            raise Conflict("LoggingTypeNotSupported", message)
        if group and not by.joins(group, port):
            message = f"Port {port.id} does not have the {KINDS[by.group].spoken} {group.id}."
            raise BadRequest("InvalidResourceConstraint", message)

    def _seen(self, model: type[Resource], id_: str, error: str, noun: str) -> Any:
        try:
            return self.context.service(model).get(id_)
        except NotFound:
            raise NotFound(error, f"{noun} {id_} could not be found.") from None

    @on(Event.DELETING, Resource)
    def forget(self, resource: Resource) -> None:
        """A log goes with its port or its group."""
        if isinstance(resource, Port):
            # No writer on another network can name this port: one that makes a log runs alone.
            with self.tx.unchecked():
                logs = self.tx.find(Log, target_id=resource.id)
            for log in logs:
                self.remove(log)
        elif any(isinstance(resource, each.group) for each in FILTERS.values()):
            self.remove_where(resource_id=resource.id)


class LoggableResourceService(Service[LoggableResource]):
    model = LoggableResource
    paths = ("/v2.0/log/loggable-resources",)
    operations = frozenset({"list"})
    readers = EVERYONE
    unlisted = frozenset({"id"})

    def source(self) -> sa.FromClause:
        names = map(sa.literal, _loggable(self.context))
        return sa.union_all(*(sa.select(name.label("id"), name.label("type")) for name in names)).subquery()
