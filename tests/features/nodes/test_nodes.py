"""Nodes that are shared with their operator, removed, stalled or misconfigured."""

import pytest

from controller.lab.api import ApiError
from controller.lab.waiting import wait_until
from tests.support.endpoint import Endpoint

OPERATORS_FLOW = "cookie=0x1234,priority=500,udp,tp_dst=9999"


def add_operators_flow(cloud, node):
    ovs = cloud.node(node).ovs
    ovs.ofctl("add-flow", "br-ex", f"{OPERATORS_FLOW},actions=drop")
    cloud.cleanup.callback(ovs.ofctl, "del-flows", "br-ex", "cookie=0x1234/-1")


def give_address_on_br_ex(cloud, node):
    host = cloud.node(node)
    host.netns.ip("address add 203.0.113.11/24 dev br-ex", "link set br-ex up")
    cloud.cleanup.callback(host.netns.ip, "address flush dev br-ex", "link set br-ex down")
    return Endpoint(host, cloud.cleanup, "203.0.113.11", interface="br-ex")


def problems(cloud, node):
    return " ".join(cloud.api.get("node", node)["problems"])


def test_a_provider_bridge_keeps_the_hosts_traffic_and_the_operators_flows(cloud):
    host, outside = give_address_on_br_ex(cloud, "hv1"), cloud.outside
    add_operators_flow(cloud, "hv1")

    with outside.keeps_pinging(host.ip) as ping:
        guest = cloud.guest(cloud.network("203.0.113.0/24", type="flat", physnet="public"), "203.0.113.50")
        assert guest.pings(host.ip)
        assert outside.pings(guest.ip)
        cloud.kill("controller1")
        assert outside.tcp(host)
        cloud.start("controller1")
        cloud.delete(guest.port)
        ping.carry_on()

    assert ping.lost == 0
    assert outside.udp(host, port=9998)
    assert not outside.udp(host, port=9999)


def test_the_host_is_reachable_after_its_switch_restarts_with_the_controller_dead(cloud):
    host = give_address_on_br_ex(cloud, "hv1")
    secret = cloud.guest(cloud.network("203.0.113.0/24"), "203.0.113.50", on="hv1")
    cloud.kill("controller1")

    cloud.kill("hv1-ovs")
    cloud.start("hv1-ovs")

    assert cloud.outside.pings(host.ip)
    assert not cloud.outside.pings(secret.ip)


def test_removing_a_node_cleanly_takes_away_what_baryon_made_and_nothing_else(cloud):
    host, ovs = give_address_on_br_ex(cloud, "hv3"), cloud.node("hv3").ovs
    add_operators_flow(cloud, "hv3")
    public = cloud.network("203.0.113.0/24", type="flat", physnet="public")
    cloud.unplug(cloud.guest(public, "203.0.113.50", on="hv3"))

    cloud.baryon("node", "remove", "hv3", "--clean")

    ports = {bridge: ovs.vsctl("list-ports", bridge) for bridge in ovs.vsctl("list-br").split()}
    assert ports == {"br-ex": "public", "br-phy": "underlay", "br-vlan": "physnet1"}
    assert ovs.vsctl("list", "Controller") == ""
    assert "baryon" not in ovs.vsctl("list", "Bridge")
    assert [flow.split()[-1] for flow in cloud.flows("hv3", "br-ex")] == ["actions=drop", "actions=NORMAL"]
    assert cloud.outside.pings(host.ip)
    assert [node["name"] for node in cloud.api.list("node", sort_key="name", sort_dir="asc")] == [
        "hv1",
        "hv2",
    ]
    cloud.converge()
    assert not any(cloud.node("hv3").tunnel_ip in flow for flow in cloud.flows("hv1", "br-tun"))


@pytest.mark.parametrize("away", [False, True])
def test_a_removed_nodes_guest_does_not_join_the_next_tenant_of_its_vlan(cloud, away):
    vlan = {"type": "vlan", "physnet": "physnet1", "segment": 150}
    red = cloud.network("10.0.0.0/24", **vlan)
    left, friend = cloud.guest(red, "10.0.0.5", on="hv3"), cloud.guest(red, "10.0.0.6", on="hv1")
    for request in (("DELETE", "/baryon/v1/nodes/hv3"), ("POST", "/baryon/v1/nodes/hv3/clean")):
        with pytest.raises(ApiError, match="NodeInUse"):
            cloud.api.call(*request)
    assert left.pings(friend.ip)

    if away:
        cloud.cut("hv3")
        cloud.kill("controller1")  # so that nothing which it sends arrives late
        cloud.start("controller1")
    cloud.baryon("node", "remove", "hv3", "--force")
    if away:
        cloud.mend("hv3")
        wait_until(lambda: not cloud.flows("hv3"), "hv3 to lose its flows")
    cloud.unplug(friend)
    cloud.delete(left.port, friend.port, red)
    blue = cloud.network("10.0.0.0/24", **vlan)
    web, db = cloud.guest(blue, "10.0.0.7", on="hv1"), cloud.guest(blue, "10.0.0.8", on="hv2")

    assert db.pings(web.ip)
    assert not left.pings(web.ip)


def test_cleaning_an_adopted_bridge_does_not_join_its_guests(cloud):
    hv3 = cloud.node("hv3")
    cloud.api.call("POST", "/baryon/v1/nodes/hv3/clean")
    hv3.ovs.add_bridge("br-int")
    cloud.cleanup.callback(hv3.ovs.vsctl, "del-br", "br-int")
    cloud.api.create("node", **hv3.registration())
    red, blue = cloud.network("10.0.0.0/24"), cloud.network("10.0.0.0/24")
    web, db = cloud.guest(red, "10.0.0.5", on="hv3"), cloud.guest(red, "10.0.0.6", on="hv3")
    other = cloud.guest(blue, "10.0.0.7", on="hv3")

    cloud.baryon("node", "remove", "hv3", "--clean", "--force")

    assert not web.pings(other.ip)
    cloud.api.create("node", **hv3.registration())
    wait_until(lambda: web.pings(db.ip), "the node to be back")
    cloud.api.call("POST", "/baryon/v1/nodes/hv3/clean", force=True)


@pytest.mark.parametrize("away", [False, True])
def test_a_dropped_mapping_leaves_no_flow_on_its_bridge(cloud, away):
    guest = cloud.guest(
        cloud.network("203.0.113.0/24", type="flat", physnet="public"), "203.0.113.50", on="hv3"
    )
    ovs = cloud.node("hv3").ovs
    words = "node", "set", "hv3", "--no-bridge-mapping", "public", "--timeout=0"
    assert "--force" in cloud.baryon(*words, check=False).stderr
    assert cloud.outside.pings(guest.ip)

    if away:
        cloud.cut("hv3")
        cloud.kill("controller1")
        cloud.start("controller1")
    cloud.baryon(*words, "--force")
    if away:
        cloud.mend("hv3")

    wait_until(lambda: not ovs.vsctl("get-controller", "br-ex"), "the bridge to be let go")
    assert [flow.split()[-1] for flow in cloud.flows("hv3", "br-ex")] == ["actions=NORMAL"]
    assert not cloud.outside.pings(guest.ip)


def test_a_frozen_node_delays_nobody_and_catches_up(cloud):
    cloud.reconfigure(node_timeout=120)  # or on a slow machine what is frozen would be given up too soon
    network = cloud.network("10.0.0.0/24")
    sleeper = cloud.guest(network, on="hv3")
    ports = cloud.port(network, on="hv1"), cloud.port(network, on="hv2")

    cloud.freeze("hv3")
    web, db = cloud.attach(ports[0], on="hv1"), cloud.attach(ports[1], on="hv2")

    wait_until(lambda: web.pings(db.ip), "the other nodes to carry the new ports")
    answer = cloud.api.http.get("/baryon/v1/converged", params={"timeout": 0.2})
    assert answer.status_code == 504, "hv3 was given up on before the others got their flows"
    assert "hv3" in answer.text
    wait_until(lambda: all(cloud.status(port) == "ACTIVE" for port in ports), "the ports to be ACTIVE")

    cloud.thaw("hv3")
    assert sleeper.pings(web.ip)


def test_an_unreachable_node_is_reported_by_name_while_the_cloud_goes_on(cloud):
    nobody = cloud.node("hv1").management_address.ip
    cloud.baryon("node", "add", "hv9", f"--ovsdb=tcp:{nobody}:1", "--tunnel-ip=198.19.0.9", check=False)

    network = cloud.network("10.0.0.0/24")
    web, db = cloud.guest(network, on="hv1"), cloud.guest(network, on="hv2")

    assert web.pings(db.ip)
    report = wait_until(lambda: problems(cloud, "hv9"), "hv9 to have a problem")
    assert "hv9" in report
    assert f"{nobody}:1" in report
    assert not cloud.api.get("node", "hv9")["alive"]
    assert "hv9" in cloud.api.call("GET", "/baryon/v1/converged", timeout=10)["disconnected"]


def test_a_missing_provider_bridge_is_reported_until_it_is_made(cloud):
    hv3 = cloud.node("hv3")
    mappings = hv3.registration()["bridge_mappings"]
    cloud.api.update(
        "node", "hv3", bridge_mappings=[*mappings, {"physical_network": "dmz", "bridge": "br-dmz"}]
    )

    report = wait_until(lambda: problems(cloud, "hv3"), "hv3 to have a problem")
    assert all(name in report for name in ("hv3", "'dmz'", "ovs-vsctl add-br br-dmz"))
    network = cloud.network("10.0.0.0/24")
    web, db = cloud.guest(network, on="hv3"), cloud.guest(network, on="hv1")
    assert web.pings(db.ip)

    hv3.ovs.add_bridge("br-dmz")
    cloud.cleanup.callback(hv3.ovs.vsctl, "del-br", "br-dmz")
    wait_until(lambda: not problems(cloud, "hv3"), "the problem to go")
