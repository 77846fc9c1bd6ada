"""History that is lost by a restore or by failover to a replica, and PostgreSQL behind a pooler."""

import shutil
import signal
import sqlite3
import subprocess
import tempfile
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import grpc
import pytest
import sqlalchemy as sa

from controller.lab.openvswitch import OpenVSwitch
from controller.lab.waiting import wait_until
from controller.model.errors import Forgotten
from controller.model.network import Network
from controller.model.placement import Attachment
from controller.services.caller import Caller
from controller.services.requests import Requests
from controller.services.watching import Watcher
from controller.settings import Settings
from controller.southbound.openflow.cookies import for_resource
from controller.store import transfer
from controller.store.store import Store, StoreUnavailable
from tests.support.databases import on_both_databases, running_postgresql
from tests.support.doors import Grpc
from tests.support.features import REGISTRY
from tests.support.guarded import CHANNEL_OPTIONS
from tests.support.server import Server
from tests.system.availability.test_data import converge, create
from tests.unit.northbound.test_watch import Mirror, code_that_ends

ADMIN = Caller.admin("red")


def status(server):
    return server.http.get("/baryon/v1/status").json()


def plug(server, ovs, network, name):
    port = create(server, "port", network_id=network["id"])
    ovs.vsctl(
        "add-port", "br-int", name, "--", "set", "Interface", name, f"external_ids:iface-id={port['id']}"
    )
    wait_until(lambda: has_flows_for(ovs, port), "the port's flows")
    converge(server)
    return port


def has_flows_for(ovs, port):
    return f"cookie={for_resource(port['id']) >> 32:#x}" in ovs.ofctl("dump-flows", "br-int")


@on_both_databases
def test_a_watch_from_before_a_restore_must_start_again(open_store, database_url, tmp_path):
    store = open_store()
    networks = Requests(Settings(), store, REGISTRY, Network, ADMIN)
    networks.create([{"name": "kept"}])
    transfer.back_up(database_url, tmp_path / "backup.db")
    networks.create([{"name": "lost"}])
    watcher = Watcher(Settings(), store, REGISTRY, ADMIN, ["networks"])
    *_, last = watcher.catch_up()

    transfer.restore(tmp_path / "backup.db", database_url, replace=True)
    store.close()
    for _ in range(3):
        networks.create([{}])
        assert store.head() > last.revision
        with pytest.raises(Forgotten):
            list(watcher.catch_up())


def test_a_leader_whose_database_is_wound_back_under_it_decides_anew(open_vswitch, tmp_path):
    with Server(tmp_path) as server, OpenVSwitch(tmp_path / "ovs") as ovs:
        create(server.answers("/readyz"), "node", name="hv1", ovsdb=ovs.ovsdb, tunnel_ip="198.19.0.1")
        network = create(server, "network")
        port = create(server, "port", network_id=network["id"])
        converge(server)
        with closing(sqlite3.connect(tmp_path / "baryon.db")) as live, closing(sqlite3.connect("")) as saved:
            live.backup(saved)
            marked = f"external_ids:iface-id={port['id']}"
            ovs.vsctl("add-port", "br-int", "kept", "--", "set", "Interface", "kept", marked)
            lost = plug(server, ovs, network, "lost")
            saved.backup(live)

        with closing(Store(server.flags["database"])) as store:
            wait_until(lambda: (Attachment, port["id"]) in store.snapshot().records, "the port to be placed")
        converge(server)
        assert has_flows_for(ovs, port) and not has_flows_for(ovs, lost)


def test_after_failover_to_a_replica_that_lags_all_read_the_cloud_anew(open_vswitch, tmp_path):
    with ExitStack() as running:
        ovs = running.enter_context(OpenVSwitch(tmp_path / "ovs"))
        primary = running.enter_context(running_postgresql())
        replica = running.enter_context(running_postgresql(replica_of=primary))
        url = f"postgresql://baryon@/postgres?host={primary.folder}:5432&host={replica.folder}:5432"
        folders = [Path(tempfile.mkdtemp(dir=tmp_path)) for _ in range(2)]
        pair = [running.enter_context(Server(folder, database=url)) for folder in folders]
        leader, standby = sorted(pair, key=lambda each: status(each.answers("/readyz"))["role"])
        create(leader, "node", name="hv1", ovsdb=ovs.ovsdb, tunnel_ip="198.19.0.1")
        network = create(leader, "network")
        converge(leader)
        kept = plug(leader, ovs, network, "kept")
        rpc = Grpc(running.enter_context(grpc.insecure_channel(standby.flags["grpc"], CHANNEL_OPTIONS))).rpc
        mirror = Mirror(rpc, "ports")
        surviving = mirror.revision

        position = primary.run("SELECT pg_current_wal_lsn()::text")
        wait_until(lambda: replica.run(f"SELECT pg_last_wal_replay_lsn() >= '{position}'"), "the replica")
        with pytest.raises(StoreUnavailable, match="read-only"):
            Store(f"postgresql://baryon@/postgres?host={replica.folder}").ping()
        replica.run("ALTER SYSTEM SET primary_conninfo = ''")
        replica.run("SELECT pg_reload_conf()")
        wait_until(lambda: not replica.run("SELECT count(*) FROM pg_stat_wal_receiver"), "the replica to lag")
        lost = plug(leader, ovs, network, "lost")
        mirror.until(lambda: lost["id"] in mirror.held)
        mirror.stream.cancel()
        wait_until(lambda: status(standby)["revision"] == status(leader)["revision"], "the standby")

        # The new history is longer than the lost one before either controller sees it.
        for each in pair:
            each.process.send_signal(signal.SIGSTOP)
        primary.crash()
        replica.run("SELECT pg_promote()")
        with closing(Store(url)) as store:
            for _ in range(10):
                Requests(Settings(default_quota=-1), store, REGISTRY, Network, ADMIN).create([{}])
        for each in pair:
            each.process.send_signal(signal.SIGCONT)

        def leads():
            return next((each for each in pair if status(each)["role"] == "leader"), None)

        wait_until(lambda: not has_flows_for(ovs, lost), "the lost port's flows to go")
        for _ in pair:
            converge(now := wait_until(leads, "a leader"))
            assert has_flows_for(ovs, kept) and not has_flows_for(ovs, lost)
            wait_until(lambda now=now: now.http.post("/baryon/v1/handover").is_success, "a handover")
        for revision in (mirror.revision, surviving):
            assert code_that_ends(rpc("WatchService.Watch", revision=revision)) == "OUT_OF_RANGE"
        fresh = Mirror(rpc, "ports")
        assert list(fresh.held) == [kept["id"]]
        assert not Mirror(rpc, "ports", revision=fresh.revision).told
        assert not [each.log for each in pair if "Traceback" in each.log]


@contextmanager
def pgbouncer(postgresql, url, mode):
    name = sa.make_url(url).database
    folder = Path(postgresql.folder)
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\n{name} = host={folder} user=baryon\n[pgbouncer]\nunix_socket_dir = {folder}\n"
        f"auth_type = any\npool_mode = {mode}\n"
    )
    program = shutil.which("pgbouncer") or "/usr/sbin/pgbouncer"
    with subprocess.Popen([program, "-q", "pgbouncer.ini"], **postgresql.options) as process:
        try:
            wait_until((folder / ".s.PGSQL.6432").exists, "pgbouncer to listen")
            yield f"{url}&port=6432"
        finally:
            process.terminate()


def test_transaction_pooling_is_refused_by_name_and_session_pooling_works(postgresql, tmp_path):
    url = postgresql.new_database()
    with ExitStack() as running:
        with pgbouncer(postgresql, url, "transaction") as pooled:
            server = running.enter_context(Server(tmp_path, database=pooled)).answers("/healthz")
            assert "behind pgbouncer" in server.log and "pool_mode = session" in server.log
            assert server.http.get("/readyz").status_code == 503
            assert server.http.post("/v2.0/networks", json={"network": {}}).status_code == 503
        with pgbouncer(postgresql, url, "session"):
            server.answers("/readyz")
            for _ in range(10):
                create(server, "network")
            converge(server)
    assert "Traceback" not in server.log
