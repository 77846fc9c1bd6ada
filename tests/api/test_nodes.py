from controller.model.placement import NodeHealth
from tests.api.client import refused
from tests.store.databases import on_both_databases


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
