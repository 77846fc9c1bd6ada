"""What Baryon makes on a node, keeps there, and takes away."""

import pytest

from controller.lab.waiting import wait_until

PUBLIC = {"public": "br-ex"}
SETTINGS = {
    "Open_vSwitch": "bridges,datapaths,external_ids",
    "Bridge": "name,ports,controller,datapath_type,fail_mode,protocols,other_config,external_ids",
    "Port": "name,external_ids",
    "Interface": "name,type,options,external_ids",
    "Controller": "target,type,connection_mode,max_backoff,inactivity_probe,external_ids",
}


def configuration(ovs):
    return {
        table: sorted(ovs.vsctl("--format=csv", f"--columns={columns}", "list", table).splitlines())
        for table, columns in SETTINGS.items()
    }


def writes(ovs):
    return ovs.vsctl("get", "Open_vSwitch", ".", "next_cfg")


def test_a_bare_switch_gets_its_bridges_and_tunnels(ovs, manage):
    hv1 = manage(settings={"vxlan_port": 8472})
    switch = hv1.ready()

    assert ovs.vsctl("list-br").split() == ["br-int", "br-tun"]
    for bridge in ("br-int", "br-tun"):
        assert ovs.vsctl("get-fail-mode", bridge) == "secure"
        assert ovs.vsctl("get-controller", bridge) == "tcp:127.0.0.1:1"
        assert f"baryon:{hv1.node.id}:{bridge}" in ovs.ofctl("dump-desc", bridge)
    assert {port.network_type for port in switch.tunnel_ports} == {"vxlan", "gre", "geneve"}
    for port in switch.tunnel_ports:
        assert ovs.vsctl("get", "Interface", port.name, "ofport") == str(port.ofport)
    assert ovs.vsctl("get", "Interface", "baryon-vxlan", "options") == (
        '{dst_port="8472", key=flow, local_ip="192.0.2.1", remote_ip=flow}'
    )
    assert "ct_state" in switch.capabilities
    assert hv1.problems == ()


def test_a_restarted_controller_writes_nothing(ovs, manage):
    ovs.add_bridge("br-ex")
    first = manage(mappings=PUBLIC)
    switch = first.ready()
    first.call("close")
    before = writes(ovs), configuration(ovs)

    second = manage(id=first.node.id, mappings=PUBLIC)

    assert second.ready() == switch
    assert (writes(ovs), configuration(ovs)) == before


def test_a_controller_at_a_new_address_keeps_the_flows(ovs, manage):
    first = manage()
    first.ready()
    first.call("close")
    ovs.ofctl("add-flow", "br-int", "priority=7,actions=drop")

    manage(id=first.node.id, settings={"openflow": "127.0.0.1:2"}).ready()

    assert ovs.vsctl("get-controller", "br-int") == "tcp:127.0.0.1:2"
    assert "priority=7" in ovs.ofctl("dump-flows", "br-int")


@pytest.mark.parametrize(
    "damage",
    [
        "del-br br-int",
        "del-br br-tun",
        "del-port baryon-gre",
        "del-port br-ex-to-br-int",
        "del-controller br-ex",
        "set Interface baryon-vxlan options:key=5",
        "set-fail-mode br-int standalone",
    ],
)
def test_what_someone_breaks_is_made_again(ovs, manage, damage):
    ovs.add_bridge("br-ex")
    hv1 = manage(mappings=PUBLIC)
    hv1.ready()

    def shown():
        # Open vSwitch may go on saying that a patch port has no peer, after the peer is back.
        return sorted(line for line in ovs.vsctl("show").splitlines() if "No usable peer" not in line)

    whole = shown()
    ovs.vsctl(*damage.split())

    wait_until(lambda: shown() == whole, "the repair")
    wait_until(
        lambda: (switch := hv1.switch) and switch.provider_patches and hv1.problems == (),
        "the repaired switch to be reported",
    )


def test_a_missing_provider_bridge_is_named_and_joined_when_it_appears(ovs, manage):
    hv1 = manage(mappings=PUBLIC, datapath_type="dummy")
    assert hv1.ready().provider_patches == ()
    assert hv1.problems == (
        "hv1: bridge br-ex is mapped to 'public' but does not exist. "
        "Create it with: ovs-vsctl add-br br-ex -- set bridge br-ex datapath_type=dummy",
    )

    ovs.add_bridge("br-ex", "datapath_type=dummy")

    ((physical_network, patch),) = wait_until(lambda: hv1.switch.provider_patches, "the patch")
    assert (physical_network, ovs.vsctl("port-to-br", patch.far_name)) == ("public", "br-ex")
    assert hv1.problems == ()


def test_a_provider_bridge_on_another_datapath_is_named(ovs, manage):
    ovs.add_bridge("br-int")
    ovs.add_bridge("br-ex", "datapath_type=dummy")
    hv1 = manage(mappings=PUBLIC)

    assert hv1.ready().provider_patches == ()
    hv1.complains("br-ex is mapped to 'public' but is on the dummy datapath")


def test_a_changed_mapping_and_tunnel_address_move_the_ports(ovs, manage):
    ovs.add_bridge("br-ex")
    ovs.add_bridge("br-new")
    hv1 = manage(mappings=PUBLIC)
    hv1.ready()

    hv1.update(mappings={"public": "br-new"}, tunnel_ip="192.0.2.9")

    wait_until(lambda: [patch.bridge for _, patch in hv1.switch.provider_patches] == ["br-new"], "the move")
    wait_until(lambda: not ovs.vsctl("get-controller", "br-ex"), "the old bridge to be let go")
    assert ovs.vsctl("list-ports", "br-ex") == ""
    assert ovs.vsctl("get", "Interface", "baryon-gre", "options:local_ip") == '"192.0.2.9"'


def test_cleaning_gives_the_operator_back_what_they_had(ovs, manage, plug):
    ovs.add_bridge("br-ex", "protocols=OpenFlow10,OpenFlow13", "other_config:dp-desc=uplink")
    ovs.add_bridge("br-int", "external_ids:owner=nova")
    ovs.vsctl("set-controller", "br-int", "tcp:127.0.0.1:1")
    ovs.ofctl("-O", "OpenFlow13", "add-flow", "br-ex", "priority=7,actions=drop")
    ovs.vsctl("set-fail-mode", "br-int", "secure")
    ovs.add_bridge("br-tun")
    plug("tap1")
    before = configuration(ovs)
    hv1 = manage(mappings=PUBLIC, take_over=True)
    hv1.ready()
    assert configuration(ovs) != before
    assert hv1.plugged() == {"tap1": "port-tap1"}

    hv1.call("clean")

    assert configuration(ovs) == before
    flows = ovs.ofctl("-O", "OpenFlow13", "dump-flows", "br-ex")
    assert "priority=7" in flows
    assert "NORMAL" in flows


def test_cleaning_leaves_a_closed_bridge_for_guests_that_are_still_plugged(ovs, manage, plug):
    hv1 = manage()
    hv1.ready()
    plug("tap1")

    hv1.call("clean")

    assert ovs.vsctl("list-br") == "br-int"
    assert ovs.vsctl("list-ports", "br-int") == "tap1"
    assert (ovs.vsctl("get-fail-mode", "br-int"), ovs.vsctl("get-controller", "br-int")) == ("secure", "")


@pytest.mark.parametrize(
    ("use", "sign"),
    [
        ("set-controller br-int tcp:127.0.0.1:2", "br-int, which has the controller tcp:127.0.0.1:2"),
        ("add-port br-int vm -- set Interface vm type=dummy external_ids:iface-id=a", "the port vm"),
        (
            "add-br br-tun -- add-port br-tun up -- set Interface up type=dummy",
            "br-tun, which has the port up",
        ),
        ("set Open_vSwitch . external_ids:ovn-remote=unix", "OVN's settings"),
    ],
)
def test_bridges_that_something_else_uses_are_left_alone_until_taken_over(ovs, manage, use, sign):
    ovs.add_bridge("br-int")
    ovs.vsctl(*use.split())
    before = configuration(ovs)
    hv1 = manage()

    assert "--take-over" in hv1.complains(sign)
    assert configuration(ovs) == before

    hv1.update(take_over=True)
    hv1.ready()


def test_a_bridge_that_was_deleted_and_made_again_for_a_guest_is_still_ours(ovs, manage, plug):
    first = manage()
    first.ready()
    first.call("close")
    ovs.vsctl("del-br", "br-int")
    ovs.add_bridge("br-int")
    plug("tap1")

    manage(id=first.node.id).ready()

    assert ovs.vsctl("get-fail-mode", "br-int") == "secure"


def test_a_second_entry_for_one_switch_stands_back_until_the_first_is_gone(ovs, manage):
    first = manage("hv1")
    first.ready()
    before = writes(ovs)
    second, third = manage("hv2", tunnel_ip="192.0.2.2"), manage("hv3", tunnel_ip="192.0.2.3")

    assert second.complains("same Open vSwitch as node hv1").startswith("hv2: ")
    third.complains("same Open vSwitch as node hv1")
    third.call("clean")
    assert (second.switch, writes(ovs)) == (None, before)

    first.call("close")

    second.ready()
    assert second.node.id in ovs.ofctl("dump-desc", "br-int")


def test_a_switch_that_another_controller_takes_is_not_fought_over(ovs, manage):
    hv1 = manage()
    hv1.ready()

    ovs.vsctl("set", "Bridge", "br-int", 'other_config:dp-desc="baryon:elsewhere:br-int"')

    hv1.complains("another controller has taken over")
    assert "baryon:elsewhere" in ovs.ofctl("dump-desc", "br-int")


def test_the_datapath_is_that_of_the_bridges_already_there(ovs, manage):
    ovs.add_bridge("br-mgmt", "datapath_type=dummy")

    manage().ready()

    assert ovs.vsctl("get", "Bridge", "br-int", "datapath_type") == "dummy"


def test_a_datapath_that_the_switch_lacks_is_refused_by_name(ovs, manage):
    hv1 = manage(datapath_type="hardware")

    assert "has no 'hardware' datapath" in hv1.complains("hv1: ")
    assert ovs.vsctl("list-br") == ""


def test_someone_elses_port_with_one_of_our_names_is_left_alone(ovs, manage, plug):
    ovs.add_bridge("br-mgmt")
    plug("baryon-gre", bridge="br-mgmt")
    hv1 = manage()

    assert {port.network_type for port in hv1.ready().tunnel_ports} == {"vxlan", "geneve"}
    hv1.complains("needs the name baryon-gre")
    assert ovs.vsctl("port-to-br", "baryon-gre") == "br-mgmt"
