from tests.support.client import provider, refused


def segment(network):
    return network["provider:physical_network"], network["provider:segmentation_id"]


def test_the_mtu_is_what_the_underlay_leaves(api, configure):
    configure(underlay_mtu=9000, vlan_ranges="physnet1:100:199")
    expected = {"local": 9000, "vlan": 9000, "VXLAN": 8950, "gre": 8958, "geneve": 8950}
    assert {kind: api.create("network", **provider(kind))["mtu"] for kind in expected} == expected

    network = api.create("network", mtu=1400)
    assert api.update("network", network, mtu=8950)["mtu"] == 8950
    with refused("400 InvalidInput.*mtu.*more than 8950"):
        api.update("network", network, mtu=8951)


def test_a_subnet_needs_the_smallest_mtu_of_its_family(api):
    for cidr, smallest in (("10.0.0.0/24", 68), ("2001:db8::/64", 1280)):
        network = api.create("network", mtu=smallest - 1)
        with refused("409 NetworkMTUSubnetConflict"):
            api.subnet(cidr, network)
        api.update("network", network, mtu=smallest)
        api.subnet(cidr, network)
        with refused("409 NetworkMTUSubnetConflict"):
            api.update("network", network, mtu=smallest - 1)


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


def test_of_a_segment_only_a_vlan_id_changes(api):
    vlan, tunnel = api.create_all("network", [provider("vlan", "a", 5), provider("vxlan", "", 5)])
    flat = api.create("network", **provider("flat", "a", 0))

    assert api.update("network", tunnel, **provider("vxlan", None, 5)) == tunnel
    assert segment(api.update("network", vlan, **provider("vlan", "a", 6))) == ("a", 6)
    api.create("network", **provider("vlan", "a", 5))
    for network, fields, error in [
        (vlan, provider(None, None, 5), "409 VlanIdInUse"),
        (vlan, provider(None, None, 4095), "400 InvalidInput.*1 to 4094"),
        (vlan, provider(None, "b"), "400 InvalidInput.*only a vlan"),
        (flat, provider("vlan", "a", 7), "400 InvalidInput.*only a vlan"),
        (tunnel, provider(None, None, 6), "400 InvalidInput.*only a vlan"),
    ]:
        with refused(error):
            api.update("network", network, **fields)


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
