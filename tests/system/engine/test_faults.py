"""Switches that refuse, people who meddle, and numbers that run out."""

import asyncio
import socket
import struct

import pytest
from os_ken.ofproto import ofproto_v1_5 as ofp

from controller.lab.waiting import wait_until
from controller.pipeline import tables as t
from controller.pipeline.audience import Pool
from controller.planner import leases
from controller.plugin import Plugin
from controller.workers import Worker
from tests.support.recompute import check_everything
from tests.support.rig import BRIDGES


def limit_flows(switch, table, limit):
    switch.vsctl(
        *("--", "--id=@table", "create", "Flow_Table", f"flow_limit={limit}", "overflow_policy=refuse"),
        *("--", "set", "Bridge", "br-int", f"flow_tables:{table.number}=@table"),
    )


def flows_in(switch, table):
    return switch.ofctl("--names", "--no-stats", "dump-flows", "br-int", f"table={table.number}").splitlines()


def is_let_in(switch, interface):
    return any(
        f"in_port={interface}," in flow and "resubmit" in flow for flow in flows_in(switch, t.CLASSIFY)
    )


def test_a_rejected_flow_closes_its_port_alone_until_there_is_room(start_rig):
    rig = start_rig(audit_interval=0.5)
    network, hv1 = rig.network("10.0.0.0/24"), rig.switches["hv1"]
    first, unlucky = rig.guest(network, "hv1"), rig.port(network, "hv1")
    rig.converge()
    limit_flows(hv1, t.DELIVER, len(flows_in(hv1, t.DELIVER)))

    interface = rig.plug(unlucky, "hv1")
    wait_until(lambda: rig.status(unlucky) == "ERROR", "the port to be in ERROR")
    later = rig.guest(network, "hv2")
    wait_until(lambda: rig.status(later) == "ACTIVE", "a later port to be ACTIVE")

    assert later["mac_address"].replace(":", "")[-7:] in str(flows_in(hv1, t.FDB))
    assert rig.status(first) == "ACTIVE" and is_let_in(hv1, "tap1")
    assert rig.status(unlucky) == "ERROR" and not is_let_in(hv1, interface)
    (error,) = wait_until(lambda: rig.between_passes(rig.engine.status).errors, "the reason")
    assert error.startswith(f"port {unlucky['id']}: hv1: the switch rejected") and "TABLE_FULL" in error

    hv1.vsctl("clear", "Bridge", "br-int", "flow_tables")
    wait_until(lambda: rig.status(unlucky) == "ACTIVE", "the port to recover")
    assert is_let_in(hv1, interface)
    check_everything(rig)


def test_a_table_that_is_too_small_after_a_restart_costs_a_port_and_not_the_node(start_rig):
    rig = start_rig(nodes=1)
    hv1 = rig.switches["hv1"]
    networks = [rig.network("10.0.0.0/24") for _ in range(2)]
    ports = [rig.guest(network) for network in networks for _ in range(2)]
    rig.converge()
    limit_flows(hv1, t.CLASSIFY, len(flows_in(hv1, t.CLASSIFY)) - 1)
    # Makes a network's flows the newest, and so the last to be sent unless something sorts them.
    rig.api.update("network", networks[0], admin_state_up=False)
    rig.converge()
    hv1.switch.kill()
    rig.api.update("network", networks[0], admin_state_up=True)

    hv1.start()
    wait_until(lambda: "ERROR" in map(rig.status, ports), "a port to be in ERROR")
    rig.converge()

    assert sorted(map(rig.status, ports)) == ["ACTIVE", "ACTIVE", "ACTIVE", "ERROR"]
    assert [rig.status(network, "network") for network in networks] == ["ACTIVE", "ACTIVE"]
    assert sum(is_let_in(hv1, interface) for interface in rig.plugged) == 3


def test_the_audit_mends_what_was_changed_by_hand_and_leaves_the_operators_flows(start_rig, caplog):
    rig = start_rig(nodes=1, audit_interval=0.3)
    hv1 = rig.switches["hv1"]
    rig.guest(rig.network("10.0.0.0/24", type="flat", physnet="public"))
    hv1.ofctl("add-flow", "br-ex", "priority=50000,tcp,tp_dst=23,actions=drop")
    rig.converge()
    before = [rig.held("hv1", bridge) for bridge in BRIDGES]

    hv1.ofctl("del-flows", "br-int", f"table={t.DELIVER.number}")
    hv1.ofctl("mod-flows", "br-tun", "table=0,actions=flood")
    hv1.ofctl("add-group", "br-int", "group_id=9,type=all,bucket=actions=clone(dec_ttl,normal)")
    hv1.ofctl("add-flow", "br-int", "priority=65000,tcp,tcp_flags=+syn,pkt_mark=3,actions=normal")
    hv1.ofctl("add-meter", "br-int", "meter=999,kbps,band=type=drop,rate=5")
    hv1.ofctl("del-flows", "br-ex", "in_port=br-ex-to-br-int")

    wait_until(lambda: [rig.held("hv1", bridge) for bridge in BRIDGES] == before, "the audit")
    assert "tp_dst=23" in hv1.ofctl("dump-flows", "br-ex")
    wait_until(lambda: "group_id" not in hv1.ofctl("dump-groups", "br-int"), "the group to go")
    wait_until(lambda: "changed by hand" in caplog.text, "the audit to end")


@pytest.mark.parametrize("pool", [Pool.VLAN, Pool.ZONE])
def test_a_node_that_has_run_out_of_numbers_is_named_and_recovers(start_rig, monkeypatch, pool):
    monkeypatch.setitem(leases.SIZES, pool, 2)
    rig = start_rig()
    networks = [rig.network("10.0.0.0/24") for _ in range(3)]
    lucky = [rig.guest(network, "hv1") for network in networks[:2]]
    rig.converge()

    unlucky, elsewhere = rig.guest(networks[2], "hv1"), rig.guest(networks[2], "hv2")
    check_everything(rig)

    assert [rig.status(port) for port in (*lucky, elsewhere, unlucky)] == ["ACTIVE"] * 3 + ["ERROR"]
    hv1, hv2 = rig.between_passes(rig.engine.status).nodes
    assert hv1.problems[0].startswith(f"hv1: all 2 {pool}s are in use") and not hv2.problems

    rig.api.remove("port", lucky[0])
    check_everything(rig)
    assert rig.status(unlucky) == rig.status(networks[2], "network") == "ACTIVE"


def test_an_engine_that_falls_behind_the_journal_reloads(start_rig, monkeypatch, sent):
    rig = start_rig(journal_length=2)
    network = rig.network("10.0.0.0/24")
    kept, doomed, late = rig.guest(network, "hv1"), rig.guest(network, "hv2"), rig.port(network)
    rig.plug(late, "hv2")
    rig.api.update("port", late, admin_state_up=False)
    rig.converge()
    revision, follower = rig.store.snapshot().revision, rig.engine._journal

    rig.run(follower._reading.acquire())
    rig.api.remove("port", doomed)
    rig.api.update("port", late, admin_state_up=True)
    for number in range(5):
        rig.api.update("port", kept, description=str(number))
    assert rig.store.changes_since(revision) is None
    sent.clear()
    rig.between_passes(follower._reading.release)

    check_everything(rig)
    assert rig.status(late) == "ACTIVE"
    assert not [key for key in sent if bytes.fromhex(kept["mac_address"].replace(":", "")) in key]


@pytest.mark.parametrize("names", [("red", "blue"), ("tap1", "tap10")])
def test_no_flow_is_written_for_port_numbers_that_have_changed_since_the_report(
    start_rig, monkeypatch, names
):
    rig = start_rig(nodes=1)
    hv1, (gone, moved) = rig.switches["hv1"], reversed(names)
    for name in names:
        rig.plug(rig.port(rig.network("10.0.0.0/24"), "hv1"), "hv1", name)
    rig.converge()
    (node,) = rig.engine.nodes.values()
    number, held_back, attempts = hv1.vsctl("get", "Interface", gone, "ofport"), [], []
    reconcile = node.reconciler.reconcile

    with monkeypatch.context() as patch:
        patch.setattr(node, "reported", lambda *report: held_back.append(report))
        hv1.switch.kill()
        rig.unplug(gone)
        hv1.vsctl("--no-wait", "set", "Interface", moved, "ofport=[]", f"ofport_request={number}")
        wait_until(lambda: not node.connected, "the switch to be missed")
        patch.setattr(node.reconciler, "reconcile", lambda *how: attempts.append(how) or reconcile(*how))
        hv1.start()
        wait_until(lambda: len(attempts) > 2 or flows_in(hv1, t.CLASSIFY), "the controller to have tried")
        assert not flows_in(hv1, t.CLASSIFY), "one tenant's guest is on the other's network"

    rig.between_passes(lambda: [node.reported(*report) for report in held_back])
    check_everything(rig)
    assert is_let_in(hv1, moved)


def test_a_frozen_switch_holds_back_no_other(start_rig):
    rig = start_rig()
    network = rig.network("10.0.0.0/24")
    rig.guest(network, "hv2")
    rig.converge()

    rig.switches["hv2"].switch.freeze()
    port = rig.guest(network, "hv1")
    wait_until(lambda: rig.status(port) == "ACTIVE", "the port to be ACTIVE without hv2", timeout=30)
    assert rig.run(rig.engine.converged(0, all_nodes=False)).lagging == ["hv2"]

    rig.switches["hv2"].switch.thaw()
    check_everything(rig)


@pytest.mark.parametrize("reply", [b"", b"short", bytes(2000)])
def test_a_peer_that_is_no_switch_is_hung_up_on(start_rig, reply):
    rig = start_rig(nodes=0)
    with socket.create_connection(("127.0.0.1", rig.settings.openflow.port), timeout=30) as peer:
        heard = peer.makefile("rb")
        heard.read(24)  # a greeting, and the question what it is
        peer.sendall(
            struct.pack("!BBHI", ofp.OFP_VERSION, ofp.OFPT_MULTIPART_REPLY, 8 + len(reply), 2) + reply
        )
        assert len(heard.read()) < 100
    rig.converge()


def test_no_worker_speaks_for_a_cloud_whose_nodes_all_follow_another_database(start_rig):
    running = []

    class Speaker(Worker):
        async def run(self):
            running.append(self)
            try:
                await asyncio.Event().wait()
            finally:
                running.remove(self)

    rig = start_rig(nodes=1, plugins=[Plugin(workers=[Speaker])])
    wait_until(lambda: running, "the worker to start")

    rig.switches["hv1"].vsctl("set", "Open_vSwitch", ".", "external_ids:baryon-database=99:elsewhere")
    wait_until(lambda: not running, "the worker to stop")
    rig.switches["hv1"].vsctl("remove", "Open_vSwitch", ".", "external_ids", "baryon-database")
    wait_until(lambda: running, "the worker to start again")
