"""Starting and stopping the controller."""

import logging
import signal
import socket
import subprocess
import sys

import pytest

from controller.logs import LineFormatter
from tests.support.server import BARYON


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_the_server_cleanly(serve, stop):
    server = serve(program=BARYON).answers("/readyz")

    server.process.send_signal(stop)

    assert server.exit_code() == 0
    assert "Traceback" not in server.log and "Warning" not in server.log


@pytest.mark.parametrize("setting", ["rest", "grpc", "openflow"])
def test_a_taken_port_is_named(serve, setting):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        address = f"127.0.0.1:{holder.getsockname()[1]}"
        server = serve(**{setting: address})

        assert server.exit_code() == 1
    assert server.log.startswith(f"baryon: {setting}: cannot listen on {address}: address already in use.")


def test_a_bad_setting_is_a_wrong_call(serve):
    server = serve(rest="9696")

    assert server.exit_code() == 2
    assert server.log.startswith("baryon: rest: '9696' is not HOST:PORT")


def test_a_file_that_is_no_database_is_named_and_left_alone(serve, tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("Buy more switches.\n" * 20)
    server = serve(database=f"sqlite:///{notes}")

    assert server.exit_code() == 1
    assert f"{notes} is unavailable: file is not a database" in server.log
    assert notes.read_text() == "Buy more switches.\n" * 20


def test_a_database_that_is_down_is_waited_for(serve, unused_address):
    server = serve(database=f"postgresql://postgres:my@secret@{unused_address}/baryon").answers("/healthz")

    reply = server.http.get("/readyz")

    assert reply.status_code == 503
    assert "the database is unavailable" in reply.json()["reason"]
    assert "postgres" not in reply.text and unused_address not in reply.text
    assert f"postgres:***@{unused_address}/baryon is unavailable" in server.log
    assert server.http.get("/baryon/v1/converged").status_code == 503
    assert "secret" not in reply.text + server.log
    server.process.terminate()
    assert server.exit_code() == 0


def test_the_server_does_not_outlive_its_engine(serve):
    with_a_broken_engine = """
from controller.cli.main import main
from controller.engine.engine import Engine
async def run(self): raise RuntimeError("out of luck")
Engine.run = run
main()
"""
    server = serve(program=("-c", with_a_broken_engine))

    assert server.exit_code() == 1
    assert "baryon: the engine has stopped: RuntimeError('out of luck')" in server.log


def test_help_loads_no_heavy_library():
    run = [sys.executable, "-X", "importtime", "-m", "controller.cli.main", "--help"]
    result = subprocess.run(run, capture_output=True, text=True, check=True)

    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"sqlalchemy", "fastapi", "pydantic", "httpx", "os_ken", "ovs", "netaddr"}


def test_a_users_text_cannot_forge_a_log_line():
    forged = "web\n2030-01-01 INFO controller: all is well\r\x1b[2J\u2028"
    error = ValueError(forged)
    record = logging.LogRecord("controller", logging.ERROR, "", 0, "%s", (forged,), (ValueError, error, None))

    first, *rest = LineFormatter().format(record).splitlines()

    assert first.endswith(r"web\n2030-01-01 INFO controller: all is well\r\x1b[2J\u2028")
    assert rest
    assert all(line.startswith("    ") and line.isprintable() for line in rest)
