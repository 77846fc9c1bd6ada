"""Nova's external events."""

from controller.lab.waiting import wait_until


def test_nova_hears_of_its_ports_whatever_fails_meanwhile(site):
    nova, api = site.nova, site.api
    subnet, public = api.subnet("10.0.0.0/24"), api.public()
    api.router(subnet, gateway=public)
    other, port = api.port(subnet, **{"binding:host_id": "hv1"}), site.instance_port(subnet)

    assert nova.hears("network-changed", port) == ["network-changed"]
    site.plug(other)
    tap = site.plug(port)
    assert nova.hears("network-vif-plugged", port) == ["network-vif-plugged"]
    assert api.show("port", port)["status"] == "ACTIVE"

    floating = api.create("floatingip", floating_network_id=public["network_id"], port_id=port["id"])
    nova.hears("network-changed", port)
    api.remove("floatingip", floating)
    nova.hears("network-changed", port)
    api.update("port", port, admin_state_up=False)
    nova.hears("network-vif-unplugged", port)
    api.update("port", port, admin_state_up=True)
    nova.hears("network-vif-plugged", port)

    nova.failing = True
    site.switches["hv1"].delete_port(tap)
    wait_until(lambda: nova.failures >= 2, "the event to be sent again")
    assert "Events for Nova wait" in site.problems()[0]
    nova.failing = False
    assert nova.hears("network-vif-unplugged", port) == ["network-vif-unplugged"]
    wait_until(lambda: not site.problems(), "the problem to end")

    nova.failing = True
    api.remove("port", port)
    site.server.close()
    nova.failing = False
    site.start(**site.server.flags)
    assert nova.hears("network-vif-deleted", port) == ["network-vif-deleted"]


def test_a_refused_event_for_a_plugged_port_is_a_problem_until_nova_takes_it(site):
    site.nova.knows_instances = False
    subnet = site.api.subnet("10.0.0.0/24")
    _, port = site.instance_port(subnet), site.instance_port(subnet)
    site.plug(port)
    (problem,) = wait_until(site.problems, "the refusal to show")
    assert "1 plugged port" in problem and port["id"] in problem and "admin" in problem

    site.nova.knows_instances = True
    site.nova.hears("network-vif-plugged", port)
    wait_until(lambda: not site.problems(), "the problem to end")


def test_a_migration_goes_ahead_only_once_its_destination_has_its_flows(site):
    nova, api, hv2 = site.nova, site.api, site.switches["hv2"]
    port = site.instance_port(api.subnet("10.0.0.0/24"))
    site.plug(port)
    nova.hears("network-vif-plugged", port)

    hv2.switch.freeze()
    try:
        api.update("port", port, **{"binding:profile": {"migrating_to": "hv2"}})
        assert nova.hears("network-changed", port) == ["network-changed"]
    finally:
        hv2.switch.thaw()
    nova.hears("network-vif-plugged", port)
    assert port["mac_address"].replace(":", "")[-7:] in hv2.ofctl("dump-flows", "br-int")

    api.update("port", port, **{"binding:profile": {"migrating_to": "hv9"}})
    nova.hears("network-vif-plugged", port, "failed")
