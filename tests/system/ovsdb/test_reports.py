"""What the engine is told about a node, also while the node is in trouble."""

import socket

import pytest

from controller.lab.waiting import wait_until
from controller.southbound.ovsdb.layout import Layout


def test_only_interfaces_with_an_id_on_the_integration_bridge_are_reported(ovs, manage, plug):
    ovs.add_bridge("br-other")
    hv1 = manage()
    hv1.ready()

    plug("tap1", port_id="ABC-Def")
    plug("tap2", bridge="br-other")
    ovs.vsctl("add-port", "br-int", "tap3", "--", "set", "Interface", "tap3", "type=dummy")
    assert hv1.plugged() == {"tap1": "abc-def"}
    assert str(hv1.interfaces[f"{hv1.node.id}/tap1"].ofport) == ovs.vsctl(
        "get", "Interface", "tap1", "ofport"
    )

    ovs.vsctl("set", "Interface", "tap3", "external_ids:iface-id=late", "--", "del-port", "tap1")
    assert hv1.plugged() == {"tap3": "late"}


def test_an_interface_plugged_again_in_one_transaction_has_its_new_id(ovs, manage, plug):
    hv1 = manage()
    hv1.ready()
    plug("tap1")

    # What libvirt and os-vif run.
    replug = (
        "del-port tap1 -- add-port br-int tap1 -- set Interface tap1 type=dummy external_ids:iface-id=new"
    )
    ovs.vsctl(*replug.split())

    assert hv1.plugged() == {"tap1": "new"}


def test_a_port_moved_to_another_bridge_is_gone(ovs, manage, plug):
    ovs.add_bridge("br-other")
    hv1 = manage()
    hv1.ready()
    plug("tap1", "tap2")

    move = "--id=@p get Port tap1 -- remove Bridge br-int ports @p -- add Bridge br-other ports @p"
    ovs.vsctl("--", *move.split())

    assert hv1.plugged() == {"tap2": "port-tap2"}


def test_all_interfaces_are_known_by_the_first_report_of_a_switch(ovs, manage, plug):
    ovs.add_bridge("br-int")
    plug(*(f"tap{number}" for number in range(100)))
    hv1 = manage(take_over=True)
    hv1.ready()

    first = next(index for index, (switch, _) in enumerate(hv1.reports) if switch)

    assert sum(len(interfaces) for _, interfaces in hv1.reports[: first + 1]) == 100


def test_one_more_interface_is_the_only_one_looked_at(manage, plug, monkeypatch):
    hv1 = manage()
    hv1.ready()
    plug(*(f"tap{number}" for number in range(100)))
    assert len(hv1.plugged()) == 100
    looked_at, plugged = set(), Layout.plugged
    monkeypatch.setattr(Layout, "plugged", lambda self, name: looked_at.add(name) or plugged(self, name))
    monkeypatch.setattr(Layout, "switch", lambda self: looked_at.add("the bridges"))

    plug("one-more")

    assert len(hv1.plugged()) == 101
    assert looked_at == {"one-more"}


def test_what_changed_while_the_database_was_away_is_reported_when_it_returns(ovs, manage, plug):
    hv1 = manage()
    hv1.ready()
    plug("tap1", "tap2")

    ovs.database.kill()
    assert hv1.complains("cannot reach").startswith("hv1: ")
    assert (hv1.switch, len(hv1.plugged())) == (None, 2)
    with pytest.raises(ConnectionError, match="is not connected"):
        hv1.call("clean")
    seen = len(hv1.reports)
    ovs.delete_port("tap1")
    ovs.start()

    hv1.ready()
    assert [changes for _, changes in hv1.reports[seen:] if changes] == [{f"{hv1.node.id}/tap1": None}]
    wait_until(lambda: hv1.problems == (), "the problem to clear")


def test_a_frozen_database_is_noticed_and_holds_nobody_up(ovs, manage, plug):
    hv1 = manage(settings={"node_timeout": 4})
    hv1.ready()
    plug("tap1")

    ovs.database.freeze()
    assert hv1.plugged() == {"tap1": "port-tap1"}
    hv1.complains("stopped answering")
    assert hv1.switch is None

    ovs.database.thaw()
    hv1.ready()


def test_a_dead_switch_behind_a_live_database_is_named(ovs, manage):
    ovs.switch.kill()
    hv1 = manage(settings={"node_timeout": 2})

    hv1.complains("ovs-vswitchd does not act")
    assert hv1.switch is None

    ovs.start()
    assert "ct_state" in hv1.ready().capabilities


def test_a_datapath_that_cannot_be_opened_is_named(ovs, manage):
    ovs.switch.kill()
    hv1 = manage()
    wait_until(lambda: "br-int" in ovs.vsctl("list-br"), "the bridges to be stored")

    # All that a switch with no kernel module does about them.
    ovs.vsctl("--no-wait", "set", "Open_vSwitch", ".", "cur_cfg=1000")
    assert "baryon node set hv1 --datapath-type" in hv1.complains("cannot open its 'system' datapath")

    ovs.start()
    hv1.ready()
    wait_until(lambda: not hv1.problems, "the problem to go")


def test_an_address_where_something_else_answers_is_named(manage):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        hv1 = manage(ovsdb=f"tcp:127.0.0.1:{server.getsockname()[1]}")
        with server.accept()[0] as peer:
            peer.sendall(b"SSH-2.0-OpenSSH\r\n")

            assert hv1.node.ovsdb in hv1.complains("does not speak OVSDB")
