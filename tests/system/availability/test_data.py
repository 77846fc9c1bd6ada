"""Backups, the move to PostgreSQL, and controllers that are given the wrong database."""

import json
import sqlite3
import time
from contextlib import ExitStack, closing

import pytest

from controller.lab.openvswitch import OpenVSwitch
from controller.lab.pair import flows_written_since
from controller.lab.waiting import wait_until
from controller.store.store import Store
from tests.support.forking import run_baryon
from tests.support.server import Server, free_address


def db(*words):
    return run_baryon("db", *words)


def contents(url):
    with closing(Store(url)) as store:
        store.migrate()
        return store.cloud_id, store.snapshot().records


def create(server, kind, **fields):
    root = "/baryon/v1" if kind == "node" else "/v2.0"
    return server.http.post(f"{root}/{kind}s", json={kind: fields}).raise_for_status().json()[kind]


def converge(server):
    server.http.get("/baryon/v1/converged", params={"all": True, "timeout": 50}).raise_for_status()


@pytest.fixture
def serve(tmp_path):
    """Starts controllers, all at one OpenFlow address."""
    openflow = free_address()
    with ExitStack() as running:

        def start(name, **flags):
            (tmp_path / name).mkdir(exist_ok=True)
            return running.enter_context(Server(tmp_path / name, **{"openflow": openflow} | flags))

        yield start


@pytest.fixture
def ovs(open_vswitch, tmp_path):
    with OpenVSwitch(tmp_path / "ovs") as switch:
        yield switch


@pytest.fixture
def first(serve, ovs):
    """A controller on SQLite, with a guest behind a router."""
    server = serve("first").answers("/readyz")
    create(server, "node", name="hv1", ovsdb=ovs.ovsdb, tunnel_ip="198.19.0.1")
    network = create(server, "network", name="réseau", tags=["a"])
    subnet = create(server, "subnet", network_id=network["id"], cidr="10.0.0.0/24", ip_version=4)
    path = f"/v2.0/routers/{create(server, 'router')['id']}/add_router_interface"
    server.http.put(path, json={"subnet_id": subnet["id"]}).raise_for_status()
    port = create(server, "port", network_id=network["id"])
    converge(server)
    ovs.vsctl(
        "add-port", "br-int", "tap", "--", "set", "Interface", "tap", f"external_ids:iface-id={port['id']}"
    )
    converge(server)
    assert server.http.get(f"/v2.0/ports/{port['id']}").json()["port"]["status"] == "ACTIVE"
    server.network_id = network["id"]
    return server


def test_a_cloud_moves_to_postgresql_and_back_and_no_flow_changes(first, serve, ovs, postgresql, tmp_path):
    backup, url = tmp_path / "backup.db", postgresql.new_database()
    assert json.loads(db("backup", backup, "--database", first.flags["database"], "--json").stdout)["rows"]
    first.close()
    stopped_at, flows = time.monotonic(), ovs.ofctl("--no-stats", "dump-flows", "br-int")

    assert db("restore", backup, "--database", url).returncode == 0
    assert contents(url) == contents(first.flags["database"])
    assert db("take-over", "--database", url).returncode == 0
    second = serve("second", database=url).answers("/readyz")
    converge(second)

    assert ovs.ofctl("--no-stats", "dump-flows", "br-int") == flows
    assert not flows_written_since(ovs, ("br-int", "br-tun"), stopped_at)
    assert create(second, "port", network_id=first.network_id)["fixed_ips"][0]["ip_address"] == "10.0.0.3"
    refusal = db("restore", backup, "--database", url, "--replace").stderr
    assert "A controller or API-only process" in refusal and "Stop it first" in refusal
    second.close()
    assert db("backup", tmp_path / "again.db", "--database", url).returncode == 0
    assert contents(f"sqlite:///{tmp_path}/again.db") == contents(url)


def test_a_restore_overwrites_nothing_unasked(first, tmp_path):
    backup, url = tmp_path / "backup.db", first.flags["database"]
    db("backup", backup, "--database", url)
    saved = contents(f"sqlite:///{backup}")
    create(first, "network")
    (tmp_path / "notes.txt").write_text("not a database, though long enough to look like one\n" * 40)

    assert "exists" in db("backup", backup, "--database", url).stderr
    assert (
        "a controller is using it. Stop that first"
        in db("restore", backup, "--database", url, "--replace").stderr
    )
    first.close()
    later = contents(url)
    for words, cause in (
        ((backup,), "add --replace"),
        ((tmp_path / "missing.db", "--replace"), "There is no file"),
        ((tmp_path / "notes.txt", "--replace"), "not a database"),
    ):
        refusal = db("restore", *words, "--database", url)
        assert (refusal.returncode, cause in refusal.stderr) == (1, True), refusal.stderr
    assert contents(url) == later != saved

    assert db("restore", backup, "--database", url, "--replace").returncode == 0
    assert contents(url) == saved


def test_a_controller_on_the_wrong_database_leaves_the_node_alone(first, serve, ovs):
    first.close()
    stopped_at, flows = time.monotonic(), ovs.ofctl("--no-stats", "dump-flows", "br-int")
    wrong = serve("wrong").answers("/readyz")
    create(wrong, "node", name="hv1", ovsdb=ovs.ovsdb, tunnel_ip="198.19.0.1")

    def problems():
        nodes = wrong.http.get("/baryon/v1/status").json()["nodes"]
        return [problem for node in nodes for problem in node["problems"]]

    (problem,) = wait_until(problems, "a problem")

    assert "hv1: it belongs to cloud" in problem
    assert ovs.ofctl("--no-stats", "dump-flows", "br-int") == flows
    assert not flows_written_since(ovs, ("br-int", "br-tun"), stopped_at)
    ovs.vsctl(*problem.rpartition("ovs-vsctl ")[2].split())
    converge(wrong)
    assert ovs.ofctl("--no-stats", "dump-flows", "br-int") != flows


def test_a_second_controller_on_a_sqlite_file_is_refused(serve):
    url = serve("first").answers("/readyz").flags["database"]
    second = serve("second", database=url, openflow=free_address())

    assert second.exit_code() == 1
    assert "a controller is using it. Stop that first; an HA pair needs PostgreSQL" in second.log


def test_a_newer_schema_is_refused(serve, tmp_path):
    url = f"sqlite:///{tmp_path}/newer.db"
    assert "is now at" in db("upgrade", "--database", url).stdout
    assert "was already at" in db("upgrade", "--database", url).stdout
    with closing(sqlite3.connect(tmp_path / "newer.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")

    server = serve("first", database=url)

    assert server.exit_code() == 1
    assert "a newer Baryon" in server.log
    assert "a newer Baryon" in db("upgrade", "--database", url).stderr
