"""Trunks' rules, statuses and cost."""

import pytest

from baryon_plugins.trunk.model import Trunk
from controller.model.derived import LivePort, NodeError, Verdict
from controller.model.port import Port
from controller.pipeline.indexes import NODE_BY_NAME
from tests.features.trunk.support import act, vlans
from tests.support.client import path, provider, refused
from tests.support.databases import on_both_databases
from tests.support.planned import PlannedRig


def ports_on(api, network, count, **fields):
    return api.create_all("port", [{"network_id": network["id"], **fields}] * count)


@on_both_databases
def test_subports_come_and_go_and_show_their_parents_host(api, store):
    api.node("hv1"), api.node("hv2", 2)
    parent, one, two = ports_on(api, api.create("network"), 3)
    trunk = api.create("trunk", port_id=parent["id"], sub_ports=vlans({7: one}))
    assert act(api, trunk, "add", vlans({3: two}))["sub_ports"] == vlans({3: two, 7: one})

    def shown(port):
        port = api.show("port", port)
        return port["device_owner"], port["device_id"], port["binding:host_id"]

    parent = api.update("port", parent, device_owner="compute:nova", **{"binding:host_id": "hv1"})
    assert parent["trunk_details"]["sub_ports"][0] == vlans({3: two})[0] | {"mac_address": two["mac_address"]}
    assert shown(one) == ("trunk:subport", trunk["id"], "hv1")
    api.call("POST", f"{path('port', parent)}/bindings", {"binding": {"host": "hv2"}})
    api.call("PUT", f"{path('port', parent)}/bindings/hv2/activate")
    assert shown(one)[2] == "hv2"
    with refused("is a subport of trunk"):
        api.update("port", one, **{"binding:host_id": "hv1"})

    act(api, trunk, "remove", [{"port_id": one["id"]}])
    assert (shown(one), shown(two)[2]) == (("", "", ""), "hv2")
    store.set_statuses([Verdict(id=one["id"], model=Port, status="ACTIVE")])
    with refused("is plugged into an instance"):
        act(api, trunk, "add", vlans({7: one}))
    api.remove("trunk", trunk)
    assert shown(two) == ("", "", "") and "trunk_details" not in api.show("port", parent)


def test_what_cannot_be_in_a_trunk_and_what_a_trunk_holds(login):
    admin, red, blue = login("ops", "admin"), login("red"), login("blue")
    subnet = red.subnet("10.0.0.0/24")
    parent, held, free = (red.port(subnet) for _ in range(3))
    trunk = red.create("trunk", port_id=parent["id"], sub_ports=vlans({7: held}))
    wired = admin.create("network", project_id="red", mtu=1400, **provider("vlan", "physnet1", 50))
    [on_wire], [large] = (
        ports_on(red, wired, 1),
        ports_on(red, admin.create("network", shared=True, **provider("local")), 1),
    )

    for subports, refusal in (
        (vlans({8: blue.port(blue.subnet("10.0.0.0/24"))}), "404 PortNotFound"),
        (vlans({8: parent}), "409 ParentPortInUse"),
        (vlans({8: held}), "409 TrunkPortInUse"),
        (vlans({7: free}), "409 DuplicateSubPort"),
        (vlans({8: free, 9: free}), "400 .*twice"),
        ([{"port_id": free["id"]}], "400 .*needs a segmentation_type"),
        (vlans({4095: free}), "400 .*from 1 to 4094"),
        (vlans({8: free, 9: large}), "409 SubPortMtuGreater"),
        (vlans({8: red.port(subnet, device_id="vm")}), "409 PortInUse"),
        (
            vlans({8: ports_on(red, red.create("network", vlan_transparent=True), 1)[0]}),
            "409 .*VLAN-transparent",
        ),
        ([{"port_id": free["id"], "segmentation_type": "inherit"}], "400 .*no vlan network"),
    ):
        with refused(refusal):
            act(red, trunk, "add", subports)
    added = act(red, trunk, "add", [{"port_id": on_wire["id"], "segmentation_type": "Inherit"}])
    assert added["sub_ports"] == vlans({7: held, 50: on_wire})

    for port, refusal in ((parent, "409 PortInUseAsTrunkParent"), (held, "409 PortInUseAsSubPort")):
        with refused(refusal):
            red.remove("port", port)
    with refused("409 PortInUseAsTrunkParent"):
        red.attach(red.create("router"), port_id=parent["id"])
    admin.node("hv1"), admin.node("hv2", 2)
    admin.update("port", parent, device_owner="compute:nova", **{"binding:host_id": "hv1"})
    with refused("409 PortBindingError.*physnet1"):
        admin.call("POST", f"{path('port', parent)}/bindings", {"binding": {"host": "hv2"}})
    red.update("trunk", trunk, admin_state_up=False)
    with refused("409 TrunkDisabled"):
        act(red, trunk, "remove", vlans({7: held}))


@pytest.fixture
def rig(tmp_path):
    with PlannedRig(tmp_path, default_quota=-1) as rig:
        yield rig


def test_statuses_say_why_and_a_subport_costs_the_same_among_many(rig):
    api, network = rig.api, rig.network("10.0.0.0/16")
    parent = rig.port(network, "hv1")
    trunk = api.create("trunk", port_id=parent["id"], sub_ports=vlans({1: (first := rig.port(network))}))

    def status():
        verdict = rig.planner.view.need(Verdict, trunk["id"])
        assert verdict.model is Trunk
        return verdict.status, verdict.reason

    def units_to_add(tags):
        subports = vlans(dict(zip(tags, ports_on(api, network, len(tags)), strict=True)))
        before = rig.planner.calls.total()
        act(api, trunk, "add", subports)
        return rig.planner.calls.total() - before

    assert status() == (trunk["status"], trunk["status_reason"]) == ("DOWN", "its parent port is DOWN")
    assert f"goes with port {parent['id'][:8]}" in rig.trace(first["id"], "10.0.0.1").verdict
    rig.plug(parent, "hv1")
    assert status() == ("ACTIVE", "")
    among_few = units_to_add([2])
    assert units_to_add(range(100, 150)) <= 50 * among_few
    assert units_to_add([3]) == among_few
    assert len(rig.planner.view.records[LivePort]) == 54

    [hv1] = rig.planner.view.find(NODE_BY_NAME, "hv1")
    rig.tell({(NodeError, "e"): NodeError(id="e", node_id=hv1, resource_id=first["id"], message="full")})
    assert status() == ("DEGRADED", f"its node cannot carry 1 of its subports, such as {first['id']}")
