"""The REST API in the test's own process, on the test's store, with no engine."""

import socket
import threading
from contextlib import ExitStack

import pytest
import sqlalchemy as sa
import uvicorn

from controller.api.rest.app import KEEP_ALIVE_SECONDS, create_app
from controller.api.tokens import issue
from controller.lab.waiting import wait_until
from controller.settings import Settings
from tests.support.client import Client
from tests.support.features import PLUGINS
from tests.support.users import User


class Listener:
    """One real HTTP server for all tests, each of which gives it an application of its own."""

    app = None
    url = None

    async def __call__(self, scope, receive, send):
        await self.app(scope, receive, send)


@pytest.fixture(scope="session")
def listener():
    listener = Listener()
    config = uvicorn.Config(
        listener, lifespan="off", log_config=None, access_log=False, timeout_keep_alive=KEEP_ALIVE_SECONDS
    )
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as endpoint:
        listener.url = f"http://127.0.0.1:{endpoint.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([endpoint],))
        thread.start()
        wait_until(lambda: server.started, "the HTTP server to start")
        yield listener
        server.should_exit = True
        thread.join()


@pytest.fixture
def configure(listener, store):
    """Serves the test's store with other settings, as a restart would."""

    def restart(**settings):
        listener.app = create_app(Settings(**{"default_quota": -1} | settings), store, PLUGINS)

    return restart


@pytest.fixture
def api(listener, configure):
    configure()
    with Client(base_url=listener.url, timeout=60, trust_env=False, verify=False) as client:
        yield client


@pytest.fixture
def login(listener, configure, store):
    """Turns tokens on, and gives a client for a project and role."""
    configure(auth="token")
    with ExitStack() as clients:

        def client(project, role="member"):
            headers = {"X-Auth-Token": issue(store, project, role, "", None)[1]}
            options = {"timeout": 60, "trust_env": False, "verify": False}
            return clients.enter_context(Client(base_url=listener.url, headers=headers, **options))

        yield client


@pytest.fixture
def users(store):
    return User(store, "ops", "admin"), User(store, "red", "member"), User(store, "blue", "member")


@pytest.fixture
def statements():
    """The SQL that is run, as it is run. A slow request's looks for urgent writers go by the clock."""
    seen = []

    def note(connection, cursor, statement, *_):
        if "pg_locks" not in statement:
            seen.append(statement)

    sa.event.listen(sa.Engine, "before_cursor_execute", note)
    yield seen
    sa.event.remove(sa.Engine, "before_cursor_execute", note)
