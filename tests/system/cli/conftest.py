"""A real `baryon serve` on loopback, and the commands that an operator types at it."""

import socket
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from typer.testing import CliRunner

from controller.cli.main import app
from controller.lab.openvswitch import OpenVSwitch
from tests.support.server import Server


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    with ExitStack() as servers:

        def serve(program=None, **flags):
            server = Server(tmp_path_factory.mktemp("server"), program, **flags)
            servers.callback(server.close)
            return server

        yield serve


@pytest.fixture(scope="module")
def server(serve):
    return serve().answers("/readyz")


@pytest.fixture
def unused_address():
    """Bound and not listening, so that nothing else can answer there."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def command():
    def command(words, url):
        return CliRunner().invoke(
            app, words, env={"BARYON_URL": url, "no_proxy": "*"}, catch_exceptions=False
        )

    return command


@pytest.fixture
def baryon(server, command):
    yield lambda words: command(words, server.url)
    for node in server.http.get("/baryon/v1/nodes").json()["nodes"]:
        server.http.delete(f"/baryon/v1/nodes/{node['id']}").raise_for_status()


@pytest.fixture
def ovs(open_vswitch):
    with tempfile.TemporaryDirectory() as folder, OpenVSwitch(Path(folder)) as switch:
        switch.add_bridge("br-ex")
        yield switch
