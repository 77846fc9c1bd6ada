from tests.api.client import path, refused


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
