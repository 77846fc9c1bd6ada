"""Each fault that a pair must survive. How long each takes is the benchmark's business."""

import json
import os
import signal
import time

import psycopg
import pytest

from controller.lab.api import ApiError
from controller.lab.waiting import wait_until
from controller.store.locks import WRITERS_LOCK
from tests.features.capture.support import Listener
from tests.features.flowlog.support import entry, log
from tests.support.asking import ask, trace


@pytest.fixture
def cloud(pair):
    return pair.cloud


@pytest.fixture
def guests(pair, cloud):
    """Two guests on two nodes, a router apart."""
    front = cloud.network("10.0.0.0/24")
    back = cloud.network("10.0.1.0/24", project_id=front["project_id"])
    cloud.router(front, back)
    web, db = cloud.guest(front, "10.0.0.5", on="hv3"), cloud.guest(back, "10.0.1.5", on="hv2")
    assert web.pings(db.ip)
    web.network = front
    pair.settle()
    return web, db


def changes_reach_switches(cloud, guests):
    web, db = guests
    newcomer = cloud.guest(web.network, on="hv1")
    reached = newcomer.pings(db.ip)
    cloud.update(newcomer.port, admin_state_up=False)
    cloud.converge()
    return reached and not newcomer.pings(db.ip)


def roles_on(node):
    rows = json.loads(node.ovs.vsctl("--format=json", "--columns=target,role", "list", "Controller"))["data"]
    return {(target, role) for target, role in rows if isinstance(role, str)}


def test_both_serve_and_the_standby_answers_for_the_leader(pair, cloud, guests):
    through_standby = pair.use(pair.standby).create("network", name="shared-news")

    assert pair.use(pair.leader).get("network", through_standby["id"])["name"] == "shared-news"
    pair.use(pair.standby)
    assert trace(cloud, guests[0].port.id, guests[1].port.id)["delivered"]
    assert ask(cloud, "diff")["in_step"]
    assert changes_reach_switches(cloud, guests)
    assert sorted(each["role"] for each in pair.status(pair.standby)["controllers"]) == ["leader", "standby"]


def test_a_killed_leader_costs_no_packet_and_no_flow(pair, cloud, guests):
    web, db = guests
    with web.keeps_pinging(db.ip) as ping:
        killed_at = time.monotonic()
        cloud.kill(pair.leader)
        pair.use(pair.standby).converge()

    assert ping.sent and not ping.lost
    assert pair.status(pair.standby)["role"] == "leader"
    assert not pair.flows_written_since(killed_at)
    assert changes_reach_switches(cloud, guests)


def test_the_labs_commands_turn_to_the_controller_that_lives(pair, cloud):
    port = cloud.port(cloud.network("10.0.0.0/24"), name="Web")
    cloud.kill("controller1")
    pair.find_leader()

    cloud.baryon("lab", "plug", "Web", "--node", "hv3", "--name", "web")
    url = cloud.baryon("lab", "exec", "mgmt", "--", "printenv", "BARYON_URL").stdout.strip()

    assert url == pair.use("controller2").url
    assert cloud.status(port) == "ACTIVE"


def test_a_change_that_the_leader_never_saw_is_made_by_its_heir(pair, cloud, guests):
    web, db = guests
    cloud.freeze(pair.leader)
    pair.use(pair.standby).update("port", db.port.id, admin_state_up=False)
    cloud.kill(pair.leader)
    cloud.converge()

    assert not web.pings(db.ip)
    assert web.pings("10.0.1.1")
    assert cloud.status(db.port) == "DOWN"


@pytest.mark.parametrize("fault", ["frozen", "cut off"])
def test_a_deposed_leader_writes_nothing_and_stays_standby(pair, cloud, guests, fault):
    old, new = pair.leader, pair.standby
    cable = pair.lab.controllers[old].netns
    if fault == "frozen":
        cloud.freeze(old)
    else:
        cable.ip("link set dev mgmt down")
        cloud.cleanup.callback(cable.ip, "link set dev mgmt up")
    pair.use(new)
    assert changes_reach_switches(cloud, guests)
    returned_at = time.monotonic()
    configurations = {
        name: node.ovs.vsctl("get", "Open_vSwitch", ".", "next_cfg") for name, node in pair.lab.nodes.items()
    }

    cable.ip("link set dev mgmt up")
    cloud.thaw(old)
    pair.settle()

    assert (pair.leader, pair.standby) == (new, old)
    assert not pair.flows_written_since(returned_at)
    for name, node in pair.lab.nodes.items():
        assert node.ovs.vsctl("get", "Open_vSwitch", ".", "next_cfg") == configurations[name]
    target = {name: f"tcp:{each.endpoints['openflow']}" for name, each in pair.lab.controllers.items()}
    wanted = {(target[new], "master"), (target[old], "slave")}
    wait_until(lambda: roles_on(cloud.node("hv3")) == wanted, "the switch to show the new roles")


def test_the_two_can_be_upgraded_in_turn(pair, cloud, guests):
    web, db = guests
    first, second = pair.leader, pair.standby
    with web.keeps_pinging(db.ip) as ping:
        began_at = time.monotonic()
        assert "leads" in cloud.baryon("handover").stdout
        pair.settle()
        assert pair.leader == second

        os.kill(pair.lab.controllers[second].server.server_pid(), signal.SIGTERM)
        wait_until(lambda: pair.status(first)["role"] == "leader", "the one that stops to hand over")
        pair.use(first).converge()
        cloud.kill(second)

    assert pair.status(first)["role"] == "leader"
    assert ping.sent and not ping.lost
    assert not pair.flows_written_since(began_at)
    wait_until(
        lambda: not all(each["alive"] for each in pair.status(first)["controllers"]), "its death to show"
    )
    with pytest.raises(ApiError, match=r"NoStandby.*No other controller is running"):
        cloud.api.call("POST", "/baryon/v1/handover")


def test_a_stopped_database_stops_only_changes(pair, cloud, guests):
    web, db = guests
    before, stopped_at = cloud.tables(), time.monotonic()
    with web.keeps_pinging(db.ip) as ping:
        cloud.kill("database")
        for name in pair.lab.controllers:
            with pytest.raises(ApiError) as refusal:
                pair.use(name).create("network")
            assert refusal.value.status == 503
        wait_until(
            lambda: "leader" not in map(pair.lab.role_of, pair.lab.controllers), "the lease to be lost"
        )
        assert web.tcp(db)

        # Until init reaps a killed server, its lock file names a pid that exists.
        lock = pair.lab.host("database").server.path / "postmaster.pid"
        taken = pair.lab.controllers["controller1"].server.server_pid()
        lock.write_text(f"{taken}\n" + lock.read_text().partition("\n")[2])
        pair.lab.start("database")
        pair.settle()

    assert ping.sent and not ping.lost
    assert cloud.tables() == before
    assert not pair.flows_written_since(stopped_at)
    assert changes_reach_switches(cloud, guests)


def test_a_switch_that_restarts_or_is_cut_off_catches_up_exactly(pair, cloud, guests):
    web, db = guests
    before = cloud.tables("hv1")
    cloud.cut("hv1")
    cloud.kill(pair.leader)
    pair.use(pair.standby)
    cloud.update(db.port, admin_state_up=False)
    wait_until(lambda: cloud.status(db.port) == "DOWN", "the port to close without hv1")
    for node in ("hv2", "hv3"):  # a datapath follows its tables a moment late
        cloud.node(node).ovs.appctl("dpctl/del-flows")
    assert not web.pings(db.ip)
    cloud.update(db.port, admin_state_up=True)

    cloud.mend("hv1")
    cloud.kill("hv2-ovs")
    cloud.start("hv2-ovs")
    cloud.start(pair.leader)
    pair.settle()

    assert cloud.tables("hv1") == before
    assert web.pings(db.ip)


def test_with_both_dead_the_cloud_goes_on(pair, cloud):
    public, inside = cloud.public(), cloud.network()
    cloud.subnet(inside, "10.0.0.0/24", enable_dhcp=True)
    cloud.router(inside, gateway=public)
    only_web = cloud.security_group(
        {"direction": "ingress", "protocol": "tcp", "port_range_min": 80, "port_range_max": 80}
    )
    web, client = cloud.guest(inside, on="hv3", security_groups=[only_web.id]), cloud.guest(inside, on="hv2")
    floating, outside = cloud.floating_ip(public, web), cloud.outside
    assert client.pings(outside.ip)

    for name in pair.lab.controllers:
        cloud.kill(name)

    assert client.tcp(web, 80)
    assert not client.tcp(web, 81)
    assert client.tcp(outside)
    assert outside.tcp(web, 80, address=floating.ip)
    client.run("ip", "address", "flush", "dev", "eth0")
    client.host.ask_dhcp([{"ip_version": 4, "enable_dhcp": True}])
    assert client.tcp(web, 80) == client.ip


@pytest.mark.parametrize("statements", [1, 0], ids=["within", "after"])
def test_a_writer_that_falls_silent_at_a_batch_loses_its_turn(pair, statements):
    with pair.lab.mgmt.entered():
        silent = psycopg.connect(pair.lab.database.url)
    pair.cloud.cleanup.callback(silent.close)
    silent.execute("SET idle_in_transaction_session_timeout = 3500")
    silent.execute("SELECT pg_advisory_xact_lock(%s)", [WRITERS_LOCK])
    silent.pgconn.enter_pipeline_mode()
    for _ in range(statements):
        silent.pgconn.send_query_params(b"SELECT 1", None)
    silent.pgconn.send_flush_request()
    silent.pgconn.flush()

    assert pair.cloud.create("network", name="next")["name"] == "next"


def test_a_url_may_name_several_hosts(pair, tmp_path):
    database = pair.lab.database
    nobody, somebody = f"{database.address.ip}:1", f"{database.address.ip}:5432"
    url = database.url.replace(somebody, f"{nobody},{somebody}")

    assert "Wrote" in pair.cloud.baryon("db", "backup", str(tmp_path / "copy.db"), "--database", url).stdout


def test_a_capture_ends_with_its_leader_and_the_flow_log_goes_on(pair, cloud, guests):
    web, db = guests
    standby = pair.use(pair.standby)
    log(standby, project_id=db.port["project_id"])
    cloud.converge()
    before = cloud.tables("hv2")

    with Listener(standby.http, db.port.id) as capture:
        cloud.converge()
        assert web.tcp(db, 81)
        capture.wait_for(destination_port=81)
        entry(standby, db.port, destination_port=81)
        standby.call("POST", "/baryon/v1/handover")
        assert capture.until(lambda: capture.end)["cause"] == "leader"
    pair.settle()

    assert cloud.tables("hv2") == before
    assert web.tcp(db, 82) and entry(standby, db.port, destination_port=82)
