"""The haproxy that asks Nova, before web servers on loopback."""

import socket
import subprocess
import tempfile
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Event, Thread

import pytest

from controller.lab.loopback import spare_port
from controller.lab.waiting import wait_until
from node_shim.daemon import Daemon
from node_shim.daemons import metadata
from node_shim.settings import load_settings


class Echo(BaseHTTPRequestHandler):
    holding, released = Event(), Event()

    def do_GET(self):
        if self.path == "/slow":
            self.holding.set()
            self.released.wait(30)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"{self.server.server_address[0]} {self.path}".encode())


@pytest.fixture
def relay_to(root):
    """Starts a relay, and returns it with a function that asks it."""

    def start(host, path=""):
        url = f"http://{host}:{port}{path}"
        dial = {"node": "hv1", "controllers": "127.0.0.1:1"}
        relay = metadata.NovaRelay(
            load_settings(None, **dial, state=state, nova_metadata_url=url, metadata_secret="x")
        )
        relay.keep()
        return relay, ask

    def ask(target, project="red"):
        options = [
            "--unix-socket",
            state / "jail/nova",
            "--request-target",
            target,
            f"-HX-Tenant-ID: {project}",
        ]
        return subprocess.run(
            ["curl", "-sf", "-m9", *options, "http://a"], capture_output=True, text=True
        ).stdout

    with ExitStack() as stack:
        state, port = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))), spare_port()
        stack.callback(Daemon(state / "relay").stop)
        for address in ("127.0.0.1", "127.0.0.2"):
            server = stack.enter_context(ThreadingHTTPServer((address, port), Echo))
            Thread(target=server.serve_forever, args=(0.01,)).start()
            stack.callback(server.shutdown)
        yield start


@pytest.mark.parametrize(
    ("path", "sent"), [("", ""), ("/metadata/", "/metadata"), ("/a b'$c", "/a%20b%27$c")]
)
def test_requests_go_below_the_urls_path_and_stay_there(relay_to, path, sent):
    _, ask = relay_to("127.0.0.1", path)

    assert ask("/latest/meta_data.json?a=1") == f"127.0.0.1 {sent}/latest/meta_data.json?a=1"
    assert ask("http://a/latest") == f"127.0.0.1 {sent}/latest"
    assert [ask(each) for each in ("/../identity", "/%2E./identity")] == ["", ""]


def test_the_relay_follows_novas_name(relay_to, monkeypatch):
    def resolve(*_, **__):
        if not addresses:
            raise socket.gaierror
        return [(0, 0, 0, "", (address, 0)) for address in addresses]

    addresses = ["127.0.0.1"]
    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(metadata, "_LOOKUP_SECONDS", 0)
    relay, ask = relay_to("nova.invalid")
    assert ask("/") == "127.0.0.1 /"

    for addresses in (["127.0.0.2", "127.0.0.3"], []):  # nothing listens at the second
        relay.keep()
        wait_until(lambda: {ask("/") for _ in range(4)} == {"127.0.0.2 /"}, f"answers, with {addresses}")


def test_a_project_has_only_so_many_requests_in_flight(relay_to, monkeypatch):
    monkeypatch.setattr(metadata, "_PER_PROJECT", 1)
    _, ask = relay_to("127.0.0.1")
    slow = Thread(target=ask, args=("/slow",))
    slow.start()
    assert Echo.holding.wait(30)

    assert (ask("/"), ask("/", "blue")) == ("", "127.0.0.1 /")
    Echo.released.set()
    slow.join()
    wait_until(lambda: ask("/"), "the project's next request to pass")
