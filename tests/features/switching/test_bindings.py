import time
from datetime import datetime

from controller.model.placement import NodeHealth
from tests.support.client import path, refused

HOST, VIF, FAILED = "binding:host_id", "binding:vif_type", "binding_failed"


def test_nova_binds_a_port_to_a_second_host_and_then_moves_it(login):
    admin, red, nova = login("ops", "admin"), login("red"), login("service", "service")
    admin.node("hv1"), admin.node("hv2", 2, datapath_type="netdev")
    port = red.port(red.subnet("10.0.0.0/24"))
    url = f"{path('port', port)}/bindings"

    def bind(host, **fields):
        return nova.call("POST", url, {"binding": {"host": host, **fields}})["binding"]

    def statuses():
        return {each["host"]: each["status"] for each in nova.call("GET", url)["bindings"]}

    with refused("400 .*device_owner"):
        bind("hv1")
    nova.update("port", port, device_owner="compute:nova")
    assert bind("hv1")["status"] == "ACTIVE"
    second = bind("hv2", vnic_type="normal", profile={"a": 1})
    assert (second["vif_type"], second["vif_details"]["datapath_type"]) == ("ovs", "netdev")
    assert statuses() == {"hv1": "ACTIVE", "hv2": "INACTIVE"}
    for error, attempt in {
        "409 PortBindingAlreadyExists": lambda: bind("HV2"),
        "409 PortBindingError.*no node has that name": lambda: bind("hv9"),
        "409 PortBindingAlreadyActive": lambda: nova.call("PUT", f"{url}/hv1/activate"),
        "404 PortBindingNotFound": lambda: nova.call("GET", f"{url}/hv9"),
        "400 .*vnic_type": lambda: bind("hv2", vnic_type="direct"),
        "403 .*admin or a service": lambda: red.call("PUT", f"{url}/hv2/activate"),
    }.items():
        with refused(error):
            attempt()

    nova.call("PUT", f"{url}/hv2", {"binding": {"profile": {"a": 2}}})
    assert nova.call("PUT", f"{url}/hv2/activate")["binding"] == second | {
        "status": "ACTIVE",
        "profile": {"a": 2},
    }
    moved = nova.show("port", port)
    assert (moved["binding:host_id"], moved["binding:profile"]) == ("hv2", {"a": 2})
    assert statuses() == {"hv1": "INACTIVE", "hv2": "ACTIVE"}
    nova.update("port", port, **{"binding:host_id": "hv1"})
    assert statuses() == {"hv1": "ACTIVE"}
    nova.call("DELETE", f"{url}/hv1")
    assert nova.show("port", port)["binding:vif_type"] == "unbound"


def set_alive(store, node, alive):
    store.record({(NodeHealth, node["id"]): NodeHealth(id=node["id"], alive=alive, since=time.time())})


def test_a_binding_fails_where_the_port_could_not_work_and_outlives_a_later_death(api, store):
    wired = {"bridge_mappings": [{"physical_network": "wire", "bridge": "br-wire"}]}
    good, _, dead = api.node("good", 1, **wired), api.node("unwired", 2), api.node("dead", 3, **wired)
    set_alive(store, dead, False)
    network = api.create("network", **{"provider:network_type": "flat", "provider:physical_network": "wire"})

    def bound_to(host):
        return api.create("port", network_id=network["id"], device_owner="compute:nova", **{HOST: host})

    port, early = bound_to("good"), bound_to("dead")
    assert [each[VIF] for each in (port, early, bound_to("unwired"))] == ["ovs", FAILED, FAILED]
    assert api.update("port", bound_to(""), **{HOST: "dead"})[VIF] == FAILED
    for host, cause in ("dead", "does not answer"), ("unwired", "physical network 'wire'"):
        with refused(f"409 PortBindingError.*{cause}"):
            api.call("POST", f"{path('port', port)}/bindings", {"binding": {"host": host}})

    set_alive(store, good, False)
    set_alive(store, dead, True)
    assert api.update("port", port, name="renamed")[VIF] == api.show("port", early)[VIF] == "ovs"


def test_a_member_finds_its_own_ports_by_their_host_without_seeing_it(login):
    admin, red, blue = login("ops", "admin"), login("red"), login("blue")
    here, _, foreign = [user.port(user.subnet("10.0.0.0/24")) for user in (red, red, blue)]
    for port in here, foreign:
        admin.update("port", port, **{HOST: "hv1"})
    (found,) = red.call("GET", f"/v2.0/ports?{HOST}=hv1")["ports"]
    assert found["id"] == here["id"] and HOST not in found
    with refused("403"):
        red.call("GET", f"/v2.0/ports?sort_key={HOST}&sort_dir=asc")


def test_an_agents_times_are_written_as_neutron_writes_them(api):
    api.node("hv1")
    (agent,) = api.call("GET", "/v2.0/agents")["agents"]
    for field in "created_at", "started_at", "heartbeat_timestamp":
        assert datetime.strptime(agent[field], "%Y-%m-%d %H:%M:%S").year >= 2026
