import pytest

from controller.model.placement import Attachment, Lease, NodeHealth
from tests.support.client import refused
from tests.support.databases import on_both_databases


def mappings(*pairs):
    return [{"physical_network": name, "bridge": bridge} for name, bridge in pairs]


@on_both_databases
def test_a_node_shows_as_an_agent_with_its_health(api, store):
    node = api.node("hv1", bridge_mappings=mappings(("public", "br-ex")))
    api.node("hv2", 2)
    health = NodeHealth(id=node["id"], alive=True, since=0.0, problems=("hv1: br-ex does not exist.",))
    store.record({(NodeHealth, node["id"]): health})

    [agent] = api.list("agent", "alive=true&agent_type=Open vSwitch agent")
    assert (agent["id"], agent["host"]) == (node["id"], "hv1")
    assert agent["configurations"]["bridge_mappings"] == {"public": "br-ex"}
    assert [each["host"] for each in api.list("agent", "sort_key=alive&sort_dir=asc")] == ["hv2", "hv1"]

    assert api.update("agent", agent, admin_state_up=False)["admin_state_up"] is False
    shown = api.show("node", {"id": "HV1"})
    assert (shown["admin_state_up"], shown["alive"], shown["problems"]) == (
        False,
        True,
        list(health.problems),
    )
    with refused("405"):
        api.create("agent", host="hv3")
    api.remove("agent", agent)
    assert api.names("node") == ["hv2"]


def test_a_node_needs_its_own_name_and_usable_addresses(api):
    node = api.node("hv1", ovsdb="TCP:192.0.2.1:6640")
    for fields, error in [
        ({"name": "HV1"}, "409 .*hv1 already has the name"),
        ({"name": "hv 2"}, "400 .*name"),
        ({"ovsdb": "tcp:192.0.2.1:6640"}, "409 .*hv1 already has the ovsdb"),
        ({"ovsdb": "192.0.2.2"}, "400 .*ovsdb.*tcp:IP:PORT"),
        ({"ovsdb": "tcp:192.0.2.2:66400"}, "400 .*ovsdb.*tcp:IP:PORT"),
        ({"tunnel_ip": "192.0.2.1"}, "409 .*hv1 already has the tunnel_ip"),
        ({"tunnel_ip": "2001:db8::2"}, "400 .*tunnel_ip.*IPv6"),
        ({"tunnel_ip": "0.0.0.0"}, "400 .*tunnel_ip"),
        ({"bridge_mappings": mappings(("a", "br-int"))}, "400 .*br-int is Baryon's own"),
        ({"bridge_mappings": mappings(("a", "br-ex"), ("b", "br-ex"))}, "400 .*mapped twice"),
    ]:
        with refused(error):
            api.node(**{"name": "hv2", "number": 2} | fields)
    with refused("400 .*read-only attribute name"):
        api.update("node", node, name="other")
    assert api.update("node", node, tunnel_ip="192.0.2.9")["tunnel_ip"] == "192.0.2.9"
    assert api.names("node") == ["hv1"]


@pytest.fixture
def hv1(api, store):
    """A gateway that answers, on the physical network `public`."""
    node = api.node(
        "hv1", ovsdb="tcp:192.0.2.1:6640", gateway=True, bridge_mappings=mappings(("public", "br-ex"))
    )
    note_health(store, node, alive=True)
    return node


def note_health(store, node, alive):
    health = NodeHealth(id=node["id"], alive=alive, since=0.0, datapath_type="system")
    store.record({(NodeHealth, node["id"]): health})


def attach(store, port, node):
    place = {"node_id": node["id"], "network_id": port["network_id"], "device_owner": port["device_owner"]}
    store.record({(Attachment, port["id"]): Attachment(id=port["id"], **place)})


def public(api):
    provider = {"provider:network_type": "flat", "provider:physical_network": "public"}
    return api.create("network", **provider, **{"router:external": True})


def test_what_would_cut_a_guest_off_needs_force(api, store, hv1):
    port = api.create("port", network_id=public(api)["id"], **{"binding:host_id": "HV1"})
    attach(store, port, hv1)

    for kind in ("node", "agent"):
        with refused(f"409 .*instances .1, such as port {port['id']}.*baryon node remove hv1 --force"):
            api.remove(kind, hv1)
    for change in (
        {"bridge_mappings": []},
        {"bridge_mappings": mappings(("public", "br-other"))},
        {"datapath_type": "netdev"},
        {"ovsdb": "tcp:192.0.2.9:6640"},
    ):
        with refused("409 .*would cut off instances.*--force"):
            api.update("node", hv1, **change)

    more = mappings(("public", "br-ex"), ("lan", "br-lan"))
    api.update("node", hv1, bridge_mappings=more, datapath_type="system", ovsdb="ssl:192.0.2.1:6641")
    api.update("node", hv1, bridge_mappings=more[:1], gateway=False)
    assert api.update("node", hv1, bridge_mappings=[], force=True)["bridge_mappings"] == []
    api.call("DELETE", "/baryon/v1/nodes/hv1?force=true")
    assert api.names("node") == []


def test_a_gateway_goes_only_if_its_routers_can_move(api, store, hv1):
    subnet = api.subnet("203.0.113.0/24", public(api))
    router = api.create("router", external_gateway_info={"network_id": subnet["network_id"]})
    attach(store, api.list("port", f"device_id={router['id']}")[0], hv1)
    [agent] = api.list("agent", "agent_type=L3 agent")

    with refused("409 .*router gateways that cannot move"):
        api.remove("agent", agent)
    hv2 = api.node("hv2", 2, gateway=True, bridge_mappings=hv1["bridge_mappings"])
    note_health(store, hv2, alive=True)
    note_health(store, hv1, alive=False)
    with refused("409 .*router gateways that cannot move"):
        api.update("node", hv1, gateway=False)

    note_health(store, hv1, alive=True)
    api.remove("agent", agent)
    assert api.show("node", hv1)["gateway"] is False


def test_another_bridge_or_tunnel_address_needs_force_although_a_standby_is_there(api, store, hv1):
    subnet = api.subnet("203.0.113.0/24", public(api))
    note_health(store, api.node("hv2", 2, gateway=True, bridge_mappings=hv1["bridge_mappings"]), alive=True)
    note_health(store, hv1, alive=True)
    rewired, readdressed = {"bridge_mappings": mappings(("public", "br-phy"))}, {"tunnel_ip": "192.0.2.9"}

    for kind, fields, lost in (
        ("floatingip", {"floating_network_id": subnet["network_id"]}, "floating IPs"),
        ("router", {"external_gateway_info": {"network_id": subnet["network_id"]}}, "router gateways"),
    ):
        attach(store, api.list("port", f"device_id={api.create(kind, **fields)['id']}")[0], hv1)
        with refused(f"409 .*would cut off.*{lost}.*--force"):
            api.update("node", hv1, **rewired)
    attach(store, api.create("port", network_id=api.create("network")["id"]), hv1)
    with refused("409 .*would cut off instances .1,"):
        api.update("node", hv1, **readdressed)

    assert api.update("node", hv1, **rewired, **readdressed, force=True)["tunnel_ip"] == "192.0.2.9"


def test_a_node_that_is_away_with_flows_is_removed_only_by_force(api, store, hv1):
    store.record({(Lease, "a"): Lease(id="a", node_id=hv1["id"], pool="vlan", owner="gone", number=1)})
    note_health(store, hv1, alive=False)

    with refused("409 .*hv1 does not answer"):
        api.remove("node", hv1)

    note_health(store, hv1, alive=True)
    api.remove("node", hv1)
