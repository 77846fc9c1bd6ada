from tests.api.client import provider, refused


def segment(network):
    return network["provider:physical_network"], network["provider:segmentation_id"]


def test_the_mtu_is_what_the_underlay_leaves(api, configure):
    configure(underlay_mtu=9000, vlan_ranges="physnet1:100:199")
    expected = {"local": 9000, "vlan": 9000, "VXLAN": 8950, "gre": 8958, "geneve": 8950}
    assert {kind: api.create("network", **provider(kind))["mtu"] for kind in expected} == expected

    network = api.create("network", mtu=1400)
    assert api.update("network", network, mtu=8950)["mtu"] == 8950
    for mtu in (8951, 67):
        with refused("400 InvalidInput.*mtu.*68 to 8950"):
            api.update("network", network, mtu=mtu)


def test_ipv6_needs_an_mtu_of_1280(api):
    network = api.create("network", mtu=1279)
    with refused("409 NetworkMTUSubnetConflict"):
        api.subnet("2001:db8::/64", network)
    api.update("network", network, mtu=1280)
    api.subnet("2001:db8::/64", network)
    with refused("409 NetworkMTUSubnetConflict"):
        api.update("network", network, mtu=1279)


def test_a_freed_segment_id_is_reused_last_and_a_full_range_is_named(api, configure):
    configure(vxlan_ranges="10:12,20:20")
    api.remove("network", api.create("network"))
    api.create("network", **provider("vxlan", segmentation_id=12))

    assert [segment(api.create("network"))[1] for _ in range(3)] == [11, 20, 10]
    with refused("503 NoNetworkAvailable.*vxlan_ranges"):
        api.create("network")
    assert segment(api.create("network", **provider("gre"))) == (None, 1)


def test_tenant_vlans_come_from_each_physical_network_in_turn(api, configure):
    configure(tenant_network_type="vlan", vlan_ranges="a:100:100, b:100:101")
    assert [segment(each) for each in api.create_all("network", [{}, {}])] == [("a", 100), ("b", 100)]
    with refused("503 NoNetworkAvailable.* on a"):
        api.create("network", **provider("vlan", "a"))
    with refused("400 InvalidInput.* on c.*has ranges on: a, b"):
        api.create("network", **provider("vlan", "c"))
    assert segment(api.create("network", **provider("vlan", "a", "7"))) == ("a", 7)


def test_a_segment_carries_one_network(api):
    for fields, error in [
        (provider("flat", "public"), "FlatNetworkInUse"),
        (provider("vlan", "public", 5), "VlanIdInUse"),
        (provider("vxlan", None, 5), "TunnelIdInUse"),
        (provider("gre", None, 5), "TunnelIdInUse"),
    ]:
        api.create("network", **fields)
        with refused(f"409 {error}"):
            api.create("network", **fields)


def test_provider_attributes_must_fit_the_type(api):
    for fields, culprit in [
        (provider("token-ring"), "network_type"),
        (provider(None, "public"), "network_type"),
        (provider("flat"), "physical_network"),
        (provider("vlan", None, 5), "physical_network"),
        (provider("vxlan", "public"), "physical_network"),
        (provider("flat", "public", 5), "segmentation_id"),
        (provider("vlan", "public", 4095), "segmentation_id"),
        (provider("geneve", None, 2**24), "segmentation_id"),
        (provider("gre", None, 0), "segmentation_id"),
    ]:
        with refused(f"400 .*provider:{culprit}"):
            api.create("network", **fields)
    assert api.list("network") == []


def test_a_network_takes_its_subnets_and_dhcp_ports_along_but_no_guest(api):
    network = api.create("network")
    subnet = api.subnet("10.0.0.0/24", network)
    api.port(subnet, device_owner="network:dhcp")
    guest = api.port(subnet)
    assert api.show("network", network)["subnets"] == [subnet["id"]]

    with refused(f"409 NetworkInUse.*{guest['id']}"):
        api.remove("network", network)
    api.remove("port", guest)
    api.remove("network", network)

    assert api.list("subnet") == api.list("port") == []
    with refused("404 NetworkNotFound"):
        api.show("network", network)
