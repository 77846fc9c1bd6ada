"""The controller's process: the REST API, gRPC and, unless it is API-only, the engine, on one event loop."""

import asyncio
import logging
import math
import os
import resource
import signal
import socket
import sys
from collections.abc import Callable, Coroutine, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import grpc
import uvicorn
import uvloop
from fastapi import FastAPI

from baryon.v1.shim_pb2_grpc import add_ShimServicer_to_server
from controller import heap
from controller.api.grpc.northbound import serve_northbound
from controller.api.leader import LeaderLookup, PlanningCosts
from controller.api.rest.api_only import serve_without_engine
from controller.api.rest.app import KEEP_ALIVE_SECONDS, create_app
from controller.api.rest.call import MAX_BODY_BYTES
from controller.api.rest.debugging import serve_debugging
from controller.api.rest.importing import serve_import
from controller.api.rest.operator import serve_operators
from controller.api.rest.relay import Relay, one_of, relay_to_leader
from controller.api.rest.topology import serve_topology
from controller.api.rest.what_if import serve_what_if
from controller.debug.supplies import own_certificates
from controller.engine.engine import Engine
from controller.logs import configure_logging
from controller.plugin import Plugins, load_plugins
from controller.retry import Backoff
from controller.settings import Endpoint, Settings
from controller.store.plugins_off import PluginCheckingStore
from controller.store.store import Store, StoreUnavailable
from controller.tls import CA, CERTIFICATE, KEY

log = logging.getLogger(__name__)

# The default of 5 ms would be paid each time the loop and a request's thread take turns.
_SWITCH_SECONDS = 0.0005
_GRACE_SECONDS = 3


class ServerError(Exception):
    """The server cannot start, or cannot go on. The message says why."""


@dataclass(frozen=True)
class _Role:
    """What differs between a controller and a process that only serves the API."""

    app: FastAPI
    rpc: grpc.aio.Server
    # They run once the database has its schema.
    tasks: list[Callable[[], Coroutine[None, None, None]]]
    # For the log.
    serves: str
    leave: Callable[[], None] = lambda: None


class _Api(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals to the server: uvicorn would raise them again before the engine has closed."""
        yield


def serve(settings: Settings) -> None:
    """Run until SIGTERM or SIGINT."""
    configure_logging(settings.log_level, settings.log_format)
    plugins = load_plugins(settings.plugins)
    for plugin in plugins.all:
        if plugin.settings:
            settings.of(plugin.settings)  # refused now, rather than when they are first read
    if not settings.api_only:
        sys.setswitchinterval(_SWITCH_SECONDS)
    own_certificates(settings.tls)  # those that it serves, whatever becomes of the files
    heap.tune()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # a node takes four or more
    try:
        with _listen("rest", settings.rest) as rest, closing(_open_store(settings)) as store:
            store.lock_file()
            uvloop.run(_run(settings, store, plugins, rest))
    except StoreUnavailable as error:
        raise ServerError(f"{error}. Fix it, or name another with --database URL") from None


def _open_store(settings: Settings) -> Store:
    if settings.allow_disabled_plugins_in_use:
        return Store(settings.database)
    return PluginCheckingStore(settings.database, settings.plugins)


async def _run(settings: Settings, store: Store, plugins: Plugins, rest: socket.socket) -> None:
    migration = Backoff("Waiting for the database")
    role = await (_api_only if settings.api_only else _with_engine)(settings, store, plugins, migration)
    app, rpc = role.app, role.rpc
    auth, admission, trail = app.state.authenticator, app.state.admission, app.state.audit_trail
    serve_northbound(rpc, settings, store, plugins.registry, auth, admission, trail)
    role.tasks.append(trail.run)
    api = _http_server(settings, app)

    def leave(signal_number: int) -> None:
        """The standby leads at once, while requests in progress finish here."""
        role.leave()
        app.state.relay.close()
        api.handle_exit(signal_number, None)

    for stop in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(stop, leave, stop)

    try:
        await asyncio.to_thread(store.migrate)  # before the first request, if the database is there
    except StoreUnavailable as error:
        if settings.database.startswith("sqlite"):
            raise  # a file will not get better by waiting
        migration.failed(error)
    working = asyncio.create_task(_work(store, role, migration))
    working.add_done_callback(lambda _: setattr(api, "should_exit", True))
    scheme = "https" if settings.tls else "http"
    log.info(
        "Serving the API at %s://%s, gRPC at %s and %s", scheme, settings.rest, settings.grpc, role.serves
    )
    await rpc.start()
    await api.serve([rest])
    await rpc.stop(grace=None)
    working.cancel()
    await asyncio.wait([working])
    with suppress(StoreUnavailable):
        await asyncio.to_thread(trail.flush)
    if not working.cancelled():
        log.critical("The engine has stopped", exc_info=working.exception())
        raise ServerError(f"the engine has stopped: {working.exception()!r}. The switches keep their flows.")
    log.info("Stopped. The switches keep their flows")


async def _with_engine(settings: Settings, store: Store, plugins: Plugins, migration: Backoff) -> _Role:
    engine = Engine(settings, store, plugins)
    try:
        await engine.listen()
    except OSError as error:
        raise _cannot_listen("openflow", settings.openflow, error) from None
    rpc = _listen_for_grpc(settings)
    add_ShimServicer_to_server(engine.shims, rpc)
    app = _full_app(settings, store, engine, migration)
    costs = PlanningCosts(store, engine.leadership, app.state.admission.shares)
    engine.plan_loop.charge = costs.charge
    leave = partial(engine.leadership.abstain, math.inf)
    return _Role(app, rpc, [engine.run, costs.run], f"OpenFlow at {settings.openflow}", leave)


async def _api_only(settings: Settings, store: Store, plugins: Plugins, migration: Backoff) -> _Role:
    app = create_app(settings, store, plugins)
    serve_import(app, settings, store, plugins)
    lookup = LeaderLookup(store, settings, app.state.admission.shares)
    serve_without_engine(app, settings, store, lookup, migration)
    return _Role(app, _listen_for_grpc(settings), [lookup.run], "nothing else")


def _full_app(settings: Settings, store: Store, engine: Engine, migration: Backoff) -> FastAPI:
    """Any controller serves what is stored. The routes that ask the engine are the leader's."""
    app = create_app(settings, store, engine.plugins)
    serve_import(app, settings, store, engine.plugins)
    stored_routes = len(app.routes)
    serve_operators(app, settings, store, engine, migration)
    serve_topology(app, engine.window)
    serve_debugging(app, engine.window, engine.workers)
    serve_what_if(app, engine.window)
    for routes in app.state.routes:
        routes.add_to_leader(app, engine.window)
    relay_to_leader(
        app,
        Relay(settings, engine.leadership, engine.plan_loop.progress.until),
        one_of(app.routes[stored_routes:]),
    )
    return app


def _http_server(settings: Settings, app: FastAPI) -> _Api:
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ssl_certfile=settings.tls / CERTIFICATE if settings.tls else None,
        ssl_keyfile=settings.tls / KEY if settings.tls else None,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    return _Api(config)


async def _work(store: Store, role: _Role, migration: Backoff) -> None:
    if migration.cause:
        await migration.retry(partial(asyncio.to_thread, store.migrate), StoreUnavailable)
    await asyncio.gather(*(task() for task in role.tasks))


def _listen(setting: str, endpoint: Endpoint) -> socket.socket:
    family = socket.AF_INET6 if ":" in endpoint.host else socket.AF_INET
    try:
        return socket.create_server((endpoint.host, endpoint.port), family=family, backlog=2048)
    except OSError as error:
        raise _cannot_listen(setting, endpoint, error) from None


def _listen_for_grpc(settings: Settings) -> grpc.aio.Server:
    """Services are added to it before it starts."""
    _listen("grpc", settings.grpc).close()  # gRPC would not say why it cannot
    options = {"grpc.so_reuseport": False, "grpc.max_receive_message_length": MAX_BODY_BYTES}
    options["grpc.http2.min_ping_interval_without_data_ms"] = 500  # shims ping once a second
    server = grpc.aio.server(options=list(options.items()))
    if not settings.tls:
        server.add_insecure_port(str(settings.grpc))
        return server
    key, certificate, nodes = ((settings.tls / name).read_bytes() for name in (KEY, CERTIFICATE, CA))
    server.add_secure_port(str(settings.grpc), grpc.ssl_server_credentials([(key, certificate)]))
    if not settings.api_only:
        _listen("shims", settings.shims).close()
        server.add_secure_port(
            str(settings.shims), grpc.ssl_server_credentials([(key, certificate)], nodes, True)
        )
    return server


def _cannot_listen(setting: str, endpoint: Endpoint, error: OSError) -> ServerError:
    cause = os.strerror(error.errno).lower() if error.errno else error
    return ServerError(
        f"{setting}: cannot listen on {endpoint}: {cause}. Choose another address with --{setting} HOST:PORT"
    )
