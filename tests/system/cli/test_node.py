"""baryon node and baryon wait, against a real controller and switch."""

import json

import pytest


def add(ovs):
    return f"node add hv1 --ovsdb {ovs.ovsdb} --tunnel-ip 192.0.2.1 --bridge-mapping public:br-ex"


def listed(baryon):
    return {node["name"]: node for node in json.loads(baryon("node list --json").stdout)}


def test_adding_a_node_is_all_that_a_switch_needs(baryon, ovs):
    added = baryon(f"{add(ovs)} --gateway")

    assert (added.exit_code, added.output) == (0, "Added hv1. It is connected.\n")
    assert baryon("wait --all").exit_code == 0
    assert "cookie=" in ovs.ofctl("dump-flows", "br-int")
    row = baryon("node list").stdout.splitlines()[1].split()
    assert row[:5] == ["hv1", "connected", ovs.ovsdb, "192.0.2.1", "yes"]


def test_a_switch_that_is_in_use_is_added_only_to_take_it_over(baryon, ovs):
    ovs.add_bridge("br-int")
    ovs.vsctl("set-controller", "br-int", "tcp:127.0.0.1:1")
    ovs.ofctl("add-flow", "br-int", "priority=7,cookie=7,actions=drop")

    refused = baryon(add(ovs))

    assert refused.exit_code == 2
    assert "something else is using br-int" in refused.stderr
    assert listed(baryon) == {}
    assert "cookie=0x7," in ovs.ofctl("dump-flows", "br-int")
    assert baryon(f"{add(ovs)} --take-over").stdout == "Added hv1. It is connected.\n"
    assert baryon("wait --all").exit_code == 0
    assert "cookie=0x7," not in ovs.ofctl("dump-flows", "br-int")
    moved = baryon("node set hv1 --ovsdb unix:/nowhere --json")
    assert json.loads(moved.stdout)["take_over"] is False


def test_a_missing_bridge_is_named_until_its_mapping_is_dropped(baryon, ovs):
    added = baryon(f"{add(ovs)} --bridge-mapping physnet1:br-vlan")
    assert "hv1: bridge br-vlan is mapped to 'physnet1' but does not exist" in added.stderr

    changed = json.loads(baryon("node set HV1 --no-bridge-mapping physnet1 --gateway --json").stdout)

    assert changed["bridge_mappings"] == [{"physical_network": "public", "bridge": "br-ex"}]
    assert (changed["gateway"], changed["problems"]) == (True, [])


def test_an_unreachable_node_is_named_and_holds_up_only_who_asks_for_it(baryon, unused_address):
    added = baryon(f"node add hv9 --ovsdb tcp:{unused_address} --tunnel-ip 192.0.2.9")
    assert f"hv9: cannot reach its Open vSwitch database at tcp:{unused_address}" in added.stderr

    waited, waited_for_all = baryon("wait --json"), baryon("wait --all --timeout 0.2")

    assert (waited.exit_code, json.loads(waited.stdout)["disconnected"]) == (0, ["hv9"])
    assert waited_for_all.exit_code == 1
    assert "hv9" in waited_for_all.stderr


def test_a_node_that_cannot_be_cleaned_stays(baryon, unused_address):
    baryon(f"node add hv9 --ovsdb tcp:{unused_address} --tunnel-ip 192.0.2.9")

    refused = baryon("node remove hv9 --clean")

    assert refused.exit_code == 1
    assert "hv9" in refused.stderr
    assert baryon(f"node remove {listed(baryon)['hv9']['id']}").exit_code == 0
    assert listed(baryon) == {}


def test_a_removed_node_keeps_its_bridges_unless_it_is_cleaned(baryon, ovs):
    ovs.ofctl("add-flow", "br-ex", "priority=7,in_port=LOCAL,actions=drop")
    operators_flows = ovs.ofctl("--no-stats", "dump-flows", "br-ex")
    baryon(add(ovs))

    assert baryon("node remove hv1").exit_code == 0
    assert ovs.vsctl("list-br").split() == ["br-ex", "br-int", "br-tun"]
    assert "cookie=" not in ovs.ofctl("dump-flows", "br-int") + ovs.ofctl("dump-flows", "br-tun")

    assert baryon(add(ovs)).stdout == "Added hv1. It is connected.\n"
    assert baryon("wait --all").exit_code == 0
    assert baryon("node remove hv1 --clean").exit_code == 0
    assert (ovs.vsctl("list-br"), ovs.vsctl("list-ports", "br-ex")) == ("br-ex", "")
    assert ovs.ofctl("--no-stats", "dump-flows", "br-ex") == operators_flows
    assert listed(baryon) == {}


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("node add hv1 --ovsdb hv1:6640 --tunnel-ip 192.0.2.1", "ovsdb"),
        ("node add hv1 --ovsdb unix:/nowhere --tunnel-ip 2001:db8::1", "IPv6"),
        ("node add hv1 --ovsdb unix:/nowhere --tunnel-ip 192.0.2.1 --bridge-mapping br-ex", "PHYSNET:BRIDGE"),
        ("node set hv7 --gateway", "hv7"),
        ("node set hv7", "nothing to change"),
        ("node remove hv7 --clean", "hv7"),
        ("node remove ..", "not a node's name"),
        ("wait --timeout nan", "--timeout"),
    ],
)
def test_a_wrong_call_exits_2_and_stores_nothing(baryon, words, named):
    result = baryon(words)

    assert result.exit_code == 2
    assert named in result.stderr
    assert listed(baryon) == {}


@pytest.mark.parametrize("words", ["node list", "wait"])
def test_a_controller_that_cannot_be_reached_exits_3(command, unused_address, words):
    result = command(words, unused_address)

    assert result.exit_code == 3
    assert f"cannot reach the controller at http://{unused_address}" in result.stderr


@pytest.mark.parametrize("query", ["timeout=-1", "timeout=nan", "timeout=soon", "all=perhaps"])
def test_converged_refuses_a_bad_parameter_by_name(server, query):
    reply = server.http.get(f"/baryon/v1/converged?{query}")

    assert reply.status_code == 400
    assert query.partition("=")[0] in reply.json()["NeutronError"]["message"]
