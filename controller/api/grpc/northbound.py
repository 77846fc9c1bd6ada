"""Serves the northbound protos, with reflection and the health service."""

import asyncio
import importlib
import pkgutil
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Any

import grpc
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from starlette.concurrency import run_in_threadpool

import baryon.v1
from controller.api.admission import Admission
from controller.api.audit_trail import AuditTrail
from controller.api.authentication import Authenticator
from controller.api.grpc.collections import Handler, handlers
from controller.api.grpc.messages import fill
from controller.api.grpc.middleware import Context, headers_of, request_log
from controller.api.grpc.names import type_name
from controller.api.grpc.plugin_protos import describe
from controller.api.grpc.watch import Watches
from controller.api.surface import AnyService, parents
from controller.installed import owner_of
from controller.services.requests import Requests
from controller.services.service import Registry
from controller.settings import Settings
from controller.store.store import Store, StoreUnavailable

_HEALTH = "grpc.health.v1.Health"
_HEALTH_SECONDS = 1.0


def described_services(registry: Registry) -> Iterator[Any]:
    """The descriptor of each northbound service that was built, and of the plugins'."""
    for module in pkgutil.iter_modules(baryon.v1.__path__, "baryon.v1."):
        if module.name.endswith("_service_pb2"):
            yield from importlib.import_module(module.name).DESCRIPTOR.services_by_name.values()
    for plugin in sorted(set(map(owner_of, registry.services)) - {""}):
        yield from describe(plugin, registry)


def serve_northbound(
    server: grpc.aio.Server,
    settings: Settings,
    store: Store,
    registry: Registry,
    auth: Authenticator,
    admission: Admission,
    trail: AuditTrail,
) -> None:
    services = {f"{model.__name__}Service": service for model, service in registry.services.items()}
    watches = Watches(settings, store, registry, auth, admission)

    async def watch(method: Any, request: Any, context: Context) -> None:
        async with request_log(trail, method.full_name, context, writes=False):
            await watches.serve(request, context, GetMessageClass(method.output_type))

    async def call(service: AnyService, handler: Handler, method: Any, request: Any, context: Context) -> Any:
        writes = _writes(service, method.name)
        async with request_log(trail, method.full_name, context, writes):
            caller = await auth.identify(headers_of(context))
            within = {name: getattr(request, name) for name in parents(service)}
            requests = Requests(settings, store, registry, service.model, caller, within, _if_match(request))
            reply = GetMessageClass(method.output_type)()
            with admission.place(caller, request.ByteSize()):
                return await admission.run(
                    caller, lambda: fill(reply, handler(requests, request) or {}), writes
                )

    def method_handler(method: Any) -> "grpc.RpcMethodHandler[Any, Any]":
        codecs = (
            GetMessageClass(method.input_type).FromString,
            GetMessageClass(method.output_type).SerializeToString,
        )
        if method.server_streaming:
            return grpc.unary_stream_rpc_method_handler(partial(watch, method), *codecs)
        service = services[method.containing_service.name]
        handler = handlers(service)[method.name]
        return grpc.unary_unary_rpc_method_handler(partial(call, service, handler, method), *codecs)

    names = [_HEALTH, reflection.SERVICE_NAME]
    for described in described_services(registry):
        methods = {method.name: method_handler(method) for method in described.methods}
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(described.full_name, methods)])
        names.append(described.full_name)
    health_pb2_grpc.add_HealthServicer_to_server(_Health(store, names), server)
    reflection.enable_server_reflection(names, server)


def _writes(service: AnyService, method: str) -> bool:
    reading = [type_name(action.name) for action in service.actions() if action.verb == "GET"]
    return method not in ("List", "Get", *reading)


def _if_match(request: Any) -> frozenset[int] | None:
    if "revision_number" in request.DESCRIPTOR.fields_by_name and request.HasField("revision_number"):
        return frozenset({request.revision_number})
    return None


class _Health:
    """Every service is serving while the database answers."""

    def __init__(self, store: Store, names: list[str]) -> None:
        self._store, self._names = store, {"", *names}

    async def Check(self, request: Any, context: Context) -> health_pb2.HealthCheckResponse:  # noqa: N802
        if request.service not in self._names:
            await context.abort(grpc.StatusCode.NOT_FOUND, "There is no such service.")
        return await self._status(request.service)

    async def List(self, _: Any, __: Context) -> health_pb2.HealthListResponse:  # noqa: N802
        return health_pb2.HealthListResponse(statuses=dict.fromkeys(self._names, await self._status("")))

    async def Watch(self, request: Any, _: Context) -> AsyncIterator[Any]:  # noqa: N802
        last = None
        while True:
            if (status := await self._status(request.service)) != last:
                yield (last := status)
            await asyncio.sleep(_HEALTH_SECONDS)

    async def _status(self, name: str) -> health_pb2.HealthCheckResponse:
        if name not in self._names:
            return health_pb2.HealthCheckResponse(status="SERVICE_UNKNOWN")
        try:
            await run_in_threadpool(self._store.ping)
        except StoreUnavailable:
            return health_pb2.HealthCheckResponse(status="NOT_SERVING")
        return health_pb2.HealthCheckResponse(status="SERVING")
