"""What Baryon cannot do, and Neutron accepted while it was away, lets no more through than is wanted."""


def test_a_router_and_its_addresses(rig, neutron):
    api, outside, inside, router = rig.api, neutron.network(), neutron.network(), neutron.add("router")
    neutron.items["network"][outside["network_id"]]["router:external"] = True
    inside["cidr"] = "10.0.1.0/24"

    def on_inside(number, **fields):
        fixed_ips = [{"subnet_id": inside["id"], "ip_address": f"10.0.1.{number}"}]
        return neutron.port(inside, number, fixed_ips=fixed_ips, **fields)["id"]

    def floating_ip(number, **fields):
        fields |= {"floating_network_id": outside["network_id"], "floating_ip_address": f"10.0.0.{number}"}
        added = neutron.add("floatingip", router_id=router["id"], **fields)
        neutron.port(outside, number, device_owner="network:floatingip", device_id=added["id"])
        return added

    def route(destination):
        return {"destination": destination, "nexthop": "10.0.1.9"}

    on_inside(1, device_owner="network:router_interface", device_id=router["id"])
    gateway = neutron.port(outside, 5, device_owner="network:router_gateway", device_id=router["id"])
    way_out = {"network_id": outside["network_id"], "enable_snat": False}
    kept, taken = route("10.8.0.0/24"), route("10.9.0.0/24")
    router.update(gw_port_id=gateway["id"], external_gateway_info=way_out, routes=[kept, taken])
    own, shared = floating_ip(7, port_id=on_inside(2), fixed_ip_address="10.0.1.2"), floating_ip(8)
    ends = {"internal_port_id": on_inside(3), "internal_ip_address": "10.0.1.3", "internal_port": 22}
    forwarding = neutron.add(
        "port_forwarding", floatingip_id=shared["id"], protocol="tcp", external_port=2222, **ends
    )

    def state():
        neutron.sync.resync(everything=False)
        shown, forwardings = api.show("router", router), api.show("floatingip", shared)["port_forwardings"]
        snat = shown["external_gateway_info"]["enable_snat"]
        return shown["routes"], snat, api.show("floatingip", own)["fixed_ip_address"], len(forwardings)

    assert state() == ([kept, taken], False, "10.0.1.2", 1)

    neutron.change(forwarding, protocol="sctp")
    neutron.change(own, port_id=None, fixed_ip_address=None, floating_ip_address="10.0.0.70")
    neutron.change(
        router, routes=[kept, route("nowhere")], external_gateway_info=way_out | {"enable_snat": "perhaps"}
    )
    assert state() == ([kept], True, None, 0)

    neutron.change(forwarding, protocol="tcp")
    neutron.change(router, routes=[taken], external_gateway_info=way_out)
    assert state() == ([taken], False, None, 1)


def test_a_network_and_a_trunk(rig, neutron):
    subnet = neutron.network()
    network = neutron.items["network"][subnet["network_id"]]
    parent, *ports = (neutron.port(subnet, number)["id"] for number in (5, 6, 7))
    kept, taken = (
        {"port_id": each, "segmentation_type": "vlan", "segmentation_id": tag}
        for tag, each in enumerate(ports, 1)
    )
    trunk = neutron.add("trunk", port_id=parent, sub_ports=[kept, taken])

    def state():
        neutron.sync.resync(everything=False)
        subports = rig.api.show("trunk", trunk)["sub_ports"]
        return rig.api.show("network", network)["admin_state_up"], {each["port_id"] for each in subports}

    assert state() == (True, set(ports))
    neutron.change(network, mtu=9000)
    assert state() == (True, set(ports))

    neutron.change(network, admin_state_up=False)
    neutron.change(trunk, sub_ports=[kept | {"segmentation_id": 5000}])
    assert state() == (False, {kept["port_id"]})

    neutron.change(network, mtu=1450, admin_state_up=True)
    neutron.change(trunk, sub_ports=[kept, taken])
    assert state() == (True, set(ports))
