"""A real `baryon serve` on loopback, and the commands that an operator types at it."""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
from typer.testing import CliRunner

from controller.cli.main import app
from controller.lab.openvswitch import OpenVSwitch
from controller.lab.waiting import wait_until


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


class Server:
    def __init__(self, folder, program, flags):
        self.flags = {name: free_address() for name in ("rest", "grpc", "openflow")}
        self.flags |= {"database": f"sqlite:///{folder}/baryon.db", **flags}
        self.url = f"http://{self.flags['rest']}"
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=60)
        self._log = folder / "log"
        environment = {name: value for name, value in os.environ.items() if not name.startswith("BARYON_")}
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    *program,
                    "serve",
                    *(f"--{name}={value}" for name, value in self.flags.items()),
                ],
                stderr=log,
                env=environment,
            )

    @property
    def log(self):
        return self._log.read_text()

    def answers(self, path):
        def answered():
            assert self.process.poll() is None, self.log
            try:
                return self.http.get(path).is_success
            except httpx.TransportError:
                return False

        wait_until(answered, f"the server to answer {path}")
        return self

    def exit_code(self):
        return self.process.wait(60)

    def close(self):
        self.process.kill()
        self.process.wait()
        self.http.close()


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    with ExitStack() as servers:

        def serve(program=("-m", "controller.cli.main"), **flags):
            server = Server(tmp_path_factory.mktemp("server"), program, flags)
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
def ovs():
    with tempfile.TemporaryDirectory() as folder, OpenVSwitch(Path(folder)) as switch:
        switch.add_bridge("br-ex")
        yield switch
