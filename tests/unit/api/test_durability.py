import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx

from controller.lab.waiting import wait_until
from tests.support.client import Client, addresses
from tests.support.databases import on_both_databases

SERVER = """
import socket, sys, uvicorn
from controller.api.rest.app import create_app
from controller.plugin import load_plugins
from controller.settings import Settings
from controller.store.store import Store
plugins = load_plugins(Settings().plugins)
config = uvicorn.Config(create_app(Settings(default_quota=-1), Store(sys.argv[1]), plugins), log_config=None)
uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[2]))])
"""


@on_both_databases
def test_what_was_acknowledged_survives_kill_9_and_no_bulk_is_half_written(api, database_url):
    subnet, acknowledged = api.subnet("10.0.0.0/16"), []
    with socket.create_server(("127.0.0.1", 0)) as endpoint:
        url, descriptor = f"http://127.0.0.1:{endpoint.getsockname()[1]}", endpoint.fileno()
        server = subprocess.Popen(
            [sys.executable, "-c", SERVER, database_url, str(descriptor)], pass_fds=[descriptor]
        )

    def keep_creating():
        with Client(base_url=url, timeout=60, trust_env=False) as client, suppress(httpx.TransportError):
            for _ in range(1000):
                acknowledged.extend(client.create_all("port", [{"network_id": subnet["network_id"]}] * 5))

    with ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(keep_creating) for _ in range(4)]
        try:
            wait_until(lambda: len(acknowledged) >= 100, "100 ports to be acknowledged", timeout=60)
        finally:
            server.kill()
            server.wait()
    assert [client.exception() for client in clients] == [None] * 4

    stored = api.list("port")
    assert [port for port in acknowledged if port not in stored] == []
    assert len(stored) % 5 == 0
    assert addresses(api.port(subnet)) not in map(addresses, stored)
