from tests.support.client import addresses, refused


def pools(*ends):
    return [{"start": f"10.0.0.{start}", "end": f"10.0.0.{end}"} for start, end in ends]


def routes(*destinations):
    return {"host_routes": [{"destination": each, "nexthop": "10.0.0.3"} for each in destinations]}


def test_a_subnet_gets_a_gateway_a_pool_and_canonical_addresses(api):
    subnet = api.subnet("10.0.0.77/24")
    assert (subnet["cidr"], subnet["gateway_ip"]) == ("10.0.0.0/24", "10.0.0.1")
    assert subnet["allocation_pools"] == pools((2, 254))
    assert api.subnet("10.0.0.0/24", gateway_ip=None)["allocation_pools"] == pools((1, 254))
    assert api.subnet("10.0.0.0/255.255.255.0", service_types=["neutron:lb"])["cidr"] == "10.0.0.0/24"

    subnet = api.subnet("2001:DB8:0:0::/64", dns_nameservers=["2001:DB8::0053"], ipv6_ra_mode="SLAAC")
    assert (subnet["cidr"], subnet["dns_nameservers"]) == ("2001:db8::/64", ["2001:db8::53"])


def test_a_subnet_that_cannot_work_is_refused(api):
    network = api.create("network")
    api.subnet("10.9.0.0/16", network)
    v4, v6 = "10.0.0.0/24", "2001:db8::/64"
    for cidr, fields, error in [
        ("10.9.1.0/24", {}, "400 .*overlaps"),
        ("10.0.0.0/8", {}, "400 .*overlaps"),
        ("10.0.0.0", {}, "400 .*cidr.*not a valid CIDR"),
        ("10.0.0/24", {}, "400 .*cidr.*not a valid CIDR"),
        ("10.0.0.0/33", {}, "400 .*cidr.*not a valid CIDR"),
        ("0.0.0.0/0", {}, "400 .*cidr"),
        ("0.0.0.0/8", {}, "400 InvalidInput.*0.0.0.0; set enable_dhcp"),
        ("::/64", {"enable_dhcp": False}, "400 InvalidInput.*unspecified"),
        (v4, {"prefixlen": 24}, "400 BadRequest.*together"),
        (v4, {"enable_dhcp": "perhaps"}, "400 InvalidInput.*enable_dhcp"),
        (v4, {"allocation_pools": [{"start": "fd00::1", "end": "fd00::9"}]}, "400 InvalidAllocationPool"),
        (v4, {"dns_nameservers": [f"10.0.0.{n}" for n in range(6)]}, "400 DNSNameServersExhausted.* 5 "),
        (v4, {"dns_nameservers": ["ten"]}, r"400 HTTPBadRequest.*dns_nameservers\[0\]"),
        (v4, routes(*(f"10.{n}.0.0/16" for n in range(21))), "400 HostRoutesExhausted"),
        (v4, routes("10.1.0.5/24"), r"400 .*host_routes\[0\].destination.*is 10.1.0.0/24"),
        (v4, routes("127.0.0.0/8"), "400 .*not a routable"),
        (v4, {"service_types": ["nova"]}, "400 InvalidSubnetServiceType"),
        (v4, {"service_types": ["network:dhcp, compute:nova"]}, "400 .*more than one"),
        ("224.0.0.0/24", {}, "400 .*multicast"),
        ("10.0.0.0/31", {}, "400 .*enable_dhcp"),
        (v4, {"gateway_ip": "10.0.0.255"}, "400 .*gateway_ip"),
        (v4, {"gateway_ip": "2001:db8::1"}, "400 .*gateway_ip"),
        (v4, {"allocation_pools": pools((1, 9))}, "409 GatewayConflictWithAllocationPools"),
        (v4, {"allocation_pools": pools((9, 5))}, "400 InvalidAllocationPool"),
        (v4, {"allocation_pools": pools((9, 255))}, "400 OutOfBoundsAllocationPool"),
        (v4, {"allocation_pools": pools((9, 20), (2, 9))}, "409 OverlappingAllocationPools"),
        (v4, {"allocation_pools": [{"start": "10.0.0.2"}]}, r"400 .*allocation_pools\[0\].end"),
        (v4, {"dns_nameservers": ["10.0.0.3"] * 2}, "400 .*dns_nameservers.*duplicate"),
        (v4, {"host_routes": [{"destination": v6, "nexthop": "10.0.0.3"}]}, "400 .*host_routes"),
        (v4, {"ipv6_ra_mode": "slaac"}, "400 .*ip_version is 4"),
        (v6, {"ipv6_ra_mode": "slaac", "ipv6_address_mode": "dhcpv6-stateful"}, "400 .*the same"),
        (v6, {"ipv6_ra_mode": "slaac", "enable_dhcp": False}, "400 .*enable_dhcp"),
        ("2001:db8::/80", {"ipv6_address_mode": "slaac"}, "400 .*/64"),
    ]:
        with refused(error):
            api.subnet(cidr, network, **fields)
    with refused("400 .*cidr.*ip_version 6"):
        api.create("subnet", network_id=network["id"], cidr=v4, ip_version=6)
    assert len(api.list("subnet")) == 1


def test_the_gateway_and_pools_can_move_unless_a_router_holds_the_gateway(api):
    subnet = api.subnet("10.0.0.0/24")
    with refused("409 GatewayConflictWithAllocationPools"):
        api.update("subnet", subnet, gateway_ip="10.0.0.254")
    api.update("subnet", subnet, gateway_ip="10.0.0.254", allocation_pools=pools((50, 60)))
    assert addresses(api.port(subnet)) == ["10.0.0.50"]

    api.port(subnet, "10.0.0.254", device_owner="network:router_interface")
    with refused("409 GatewayIpInUse"):
        api.update("subnet", subnet, gateway_ip=None)


def test_a_subnet_is_held_by_a_guest_but_not_by_dhcp(api):
    subnet = api.subnet("10.0.0.0/24")
    dhcp, guest = api.port(subnet, device_owner="network:dhcp"), api.port(subnet)
    with refused("409 SubnetInUse"):
        api.remove("subnet", subnet)
    assert addresses(api.show("port", dhcp)) == ["10.0.0.2"]

    api.remove("port", guest)
    api.remove("subnet", subnet)
    assert addresses(api.show("port", dhcp)) == []


def cut(api, pool, **fields):
    network = api.create("network")
    fields = {"subnetpool_id": pool and pool["id"], "ip_version": 4} | fields
    return api.create("subnet", network_id=network["id"], **fields)


def test_subnets_are_cut_from_a_pool_until_it_is_empty(api):
    pool = api.create("subnetpool", name="p", prefixes=["10.0.1.0/24", "10.0.0.0/24"], default_prefixlen="24")
    assert pool["prefixes"] == ["10.0.0.0/23"]
    assert [pool[f"{bound}_prefixlen"] for bound in ("min", "default", "max")] == ["8", "24", "32"]
    assert cut(api, pool, cidr="10.0.1.0/25")["cidr"] == "10.0.1.0/25"
    assert cut(api, pool, prefixlen=26)["cidr"] == "10.0.1.128/26"
    last = cut(api, pool)
    assert (last["cidr"], last["gateway_ip"]) == ("10.0.0.0/24", "10.0.0.1")

    with refused("503 SubnetAllocationError.*no free /24"):
        cut(api, pool)
    with refused("409 SubnetAllocationError"):
        cut(api, pool, cidr="10.0.0.0/28")
    with refused("400 MinPrefixSubnetAllocationError"):
        cut(api, pool, prefixlen=7)
    with refused("400 NetworkSubnetPoolAffinityError"):
        api.subnet("10.7.0.0/24", {"id": last["network_id"]})
    with refused("400 SubnetPoolDeleteError"):
        api.remove("subnetpool", pool)

    with refused("400 IllegalSubnetPoolPrefixUpdate"):
        api.update("subnetpool", pool, prefixes=["10.5.0.0/24"])
    api.update("subnetpool", pool, prefixes=["10.0.0.0/23", "10.5.0.0/24"])
    assert cut(api, pool)["cidr"] == "10.5.0.0/24"


def test_the_default_pool_gives_each_project_its_quota(api):
    default = {"ip_version": 6, "use_default_subnetpool": True}
    with refused("400 .*no default subnet pool"):
        cut(api, None, **default)
    api.create("subnetpool", name="p", prefixes=["2001:db8::/32"], is_default=True, default_quota=1)
    with refused("400 .*is_default"):
        api.create("subnetpool", name="q", prefixes=["fd00::/8"], is_default=True)

    assert cut(api, None, **default)["cidr"] == "2001:db8::/64"
    with refused("409 SubnetPoolQuotaExceeded"):
        cut(api, None, **default)
    assert cut(api, None, **default, project_id="blue")["cidr"] == "2001:db8:0:1::/64"


def test_a_pool_has_one_family_and_ordered_bounds(api):
    with refused("400 PrefixVersionMismatch"):
        api.create("subnetpool", name="p", prefixes=["10.0.0.0/8", "fd00::/8"])
    with refused("400 IllegalSubnetPoolPrefixBounds"):
        api.create("subnetpool", name="p", prefixes=["10.0.0.0/8"], min_prefixlen=24, default_prefixlen=16)
    with refused("400 EmptySubnetPoolPrefixList"):
        api.create("subnetpool", name="p", prefixes=[])
    with refused("400 .*name.*blank"):
        api.create("subnetpool", name=" ", prefixes=["10.0.0.0/8"])


def test_a_subnet_with_no_allocation_pools_gives_only_what_is_asked_for(api):
    for none in ([], None):
        subnet = api.subnet("10.0.0.0/24", allocation_pools=none)
        assert subnet["allocation_pools"] == []
    with refused("409 IpAddressGenerationFailure"):
        api.port(subnet)
    assert addresses(api.port(subnet, "10.0.0.9")) == ["10.0.0.9"]


def test_dhcp_cannot_be_turned_on_where_it_could_not_have_been_from_the_start(api):
    subnet = api.subnet("0.0.0.0/8", enable_dhcp=False)
    with refused("400 InvalidInput.*enable_dhcp"):
        api.update("subnet", subnet, enable_dhcp=True)


def test_a_gateway_chooses_the_prefix_from_a_pool(api):
    pool = api.create("subnetpool", name="p", prefixes=["10.5.0.0/16"], default_prefixlen=26, default_quota=0)
    subnet = cut(api, pool, prefixlen=24, gateway_ip="10.5.20.254")

    assert (subnet["cidr"], subnet["gateway_ip"]) == ("10.5.20.0/24", "10.5.20.254")
    assert subnet["allocation_pools"] == [{"start": "10.5.20.1", "end": "10.5.20.253"}]
    assert cut(api, pool, gateway_ip="10.5.9.65")["cidr"] == "10.5.9.64/26"
    for fields, error in [
        ({"gateway_ip": "10.5.20.1"}, "409 SubnetAllocationError"),
        ({"gateway_ip": "10.6.0.1"}, "409 SubnetAllocationError"),
        ({"gateway_ip": "10.5.1.1", "prefixlen": 64}, "400 MaxPrefixSubnetAllocationError"),
        ({"gateway_ip": "fd00::1"}, "400 InvalidInput.*gateway_ip"),
        ({"allocation_pools": []}, "400 BadRequest.*only with a cidr"),
    ]:
        with refused(error):
            cut(api, pool, **fields)


def test_a_pool_that_is_emptied_keeps_its_family(api):
    pool = api.create("subnetpool", name="p", prefixes=["10.5.0.0/16"])

    def edit(verb, prefix):
        return api.call("PUT", f"/v2.0/subnetpools/{pool['id']}/{verb}_prefixes", {"prefixes": [prefix]})

    assert edit("remove", "10.5.0.0/16") == {"prefixes": []}
    with refused("503 SubnetAllocationError"):
        cut(api, pool)
    with refused("400 PrefixVersionMismatch"):
        edit("add", "fd00::/48")
    edit("add", "10.0.0.0/8")
    assert cut(api, pool, prefixlen=24)["cidr"] == "10.0.0.0/24"
