"""Neutron's smaller extensions."""

import re
from pathlib import Path

from tests.support.client import addresses, path, refused
from tests.support.databases import on_both_databases


@on_both_databases
def test_ip_availability_counts_exactly_even_in_ipv6(api):
    network = api.create("network", name="red")
    four = api.subnet("10.0.0.0/24", network, allocation_pools=[{"start": "10.0.0.10", "end": "10.0.0.19"}])
    api.subnet("2001:db8::/48", network)
    api.port(four)
    api.port(four, "10.0.0.200")
    api.create("network", name="empty")

    counted = api.show("network_ip_availability", network)
    assert (counted["used_ips"], counted["total_ips"]) == (3, 10 + 2**80 - 2)
    assert counted["ip_availability_details"]["total_ips_in_subnet"] == 254 + 2**80
    [counted] = api.list("network_ip_availability", "ip_version=4")
    assert (counted["network_name"], counted["used_ips"], counted["total_ips"]) == ("red", 2, 10)
    assert counted["subnet_ip_availability"][0]["ip_availability_details"] == {
        "total_ips_in_subnet": 254,
        "total_ips_in_allocation_pool": 10,
        "used_ips_in_subnet": 2,
        "used_ips_in_allocation_pool": 1,
    }
    assert api.list("network_ip_availability", "network_name=empty")[0]["total_ips"] == 0
    unpooled = api.subnet("10.0.0.0/30", gateway_ip=None, enable_dhcp=False)
    api.update("subnet", unpooled, allocation_pools=[])
    assert api.show("network_ip_availability", {"id": unpooled["network_id"]})["total_ips"] == 4


def test_a_project_that_asks_for_a_network_gets_one_routed_outside(login):
    admin, red, url = login("ops", "admin"), login("red"), "/v2.0/auto-allocated-topology/red"
    public = admin.public()
    with refused("409 AutoAllocationFailure.*No default router:external"):
        red.call("GET", f"{url}?fields=dry-run")
    admin.update("network", {"id": public["network_id"]}, is_default=True)
    with refused("409 DefaultExternalNetworkExists"):
        admin.create("network", is_default=True, **{"router:external": True})
    with refused("409 .*No default subnetpools"):
        red.call("GET", url)
    for prefix, length in (("10.0.0.0/16", 26), ("2001:db8::/48", 64)):
        admin.create("subnetpool", name="p", prefixes=[prefix], default_prefixlen=length, is_default=True)
    assert red.call("GET", f"{url}?fields=dry-run")["auto_allocated_topology"]["id"] == "dry-run=pass"
    for stranger in (login("red", "reader"), login("blue")):
        with refused("403"):
            stranger.call("GET", url)
    assert red.list("router") == []

    topology = red.call("GET", url)["auto_allocated_topology"]
    assert red.call("GET", url)["auto_allocated_topology"] == topology
    [router], port = red.list("router"), red.create("port", network_id=topology["id"])
    assert router["external_gateway_info"]["network_id"] == public["network_id"]
    assert len(addresses(port)) == len(red.list("port", f"device_id={router['id']}")) == 2

    with refused("409 NetworkInUse"):
        red.call("DELETE", url)
    red.remove("port", port)
    red.call("DELETE", url)
    assert red.list("router") == red.list("network", "project_id=red") == []


def test_a_pools_prefixes_grow_and_shrink_around_its_subnets(api):
    pool = api.create("subnetpool", name="p", prefixes=["10.0.0.0/24"])
    api.subnet("10.0.0.0/26", subnetpool_id=pool["id"])

    def change(how, *prefixes):
        return api.call("PUT", f"{path('subnetpool', pool)}/{how}_prefixes", {"prefixes": prefixes})[
            "prefixes"
        ]

    assert change("add", "10.0.1.0/24") == ["10.0.0.0/23"]
    assert change("remove", "10.0.0.128/25") == ["10.0.0.0/25", "10.0.1.0/24"]
    with refused("400 .*10.0.0.0/26 is in use"):
        change("remove", "10.0.0.32/27")
    with refused("400 PrefixVersionMismatch"):
        change("add", "2001:db8::/48")


def test_new_groups_start_with_the_rules_that_an_admin_chose(login):
    admin, red, kind = login("ops", "admin"), login("red"), "default_security_group_rule"
    ssh = {"direction": "ingress", "protocol": "tcp", "port_range_min": 22, "port_range_max": 22}
    with refused("403"):
        red.create(kind, **ssh)
    stock = red.list(kind)
    assert len(stock) == 4
    with refused("403"):
        red.remove(kind, stock[0])
    for template in stock:
        admin.remove(kind, template)
    assert admin.list(kind) == red.create("security_group")["security_group_rules"] == []

    admin.create(kind, remote_group_id="PARENT", **ssh)
    with refused("409 DefaultSecurityGroupRuleExists"):
        admin.create(kind, remote_group_id="parent", **ssh)
    with refused("400 .*port_range_min must be"):
        admin.create(kind, **ssh | {"port_range_min": 23})
    group = red.create("security_group")
    [rule] = group["security_group_rules"]
    assert (rule["port_range_min"], rule["remote_group_id"], rule["project_id"]) == (22, group["id"], "red")
    assert login("blue").list("security_group")[0]["security_group_rules"] == []

    admin.create(kind, remote_group_id=group["id"], **ssh)
    with refused("409 SecurityGroupInUse.*default rule"):
        red.remove("security_group", group)


def test_a_floating_ip_needs_an_ipv4_subnet_that_serves_it(api):
    network = api.create("network", **{"router:external": True})
    api.subnet("203.0.113.0/24", network, service_types=["network:router_gateway"])
    api.subnet("2001:db8::/64", network)
    with refused("409 .*No subnet.*'network:floatingip'"):
        api.create("floatingip", floating_network_id=network["id"])

    api.subnet("198.51.100.0/24", network)
    assert (
        api.create("floatingip", floating_network_id=network["id"])["floating_ip_address"] == "198.51.100.2"
    )


def test_service_types_choose_a_ports_subnet(api):
    network = api.create("network")
    floating = api.subnet("10.0.1.0/24", network, service_types=["network:floatingip"])
    with refused("409 .*No subnet.*'compute:nova'"):
        api.port(floating, device_owner="compute:nova")
    api.subnet("10.0.2.0/24", network)
    api.subnet("10.0.3.0/24", network, service_types=["compute:nova"])

    assert addresses(api.port(floating)) == ["10.0.2.2"]
    assert addresses(api.port(floating, device_owner="compute:nova")) == ["10.0.3.2"]
    with refused("400 .*only for network:floatingip"):
        api.port(floating, "10.0.1.9")
    with refused("400 .*service_types"):
        api.update("subnet", floating, service_types=["nova"])


@on_both_databases
def test_ports_are_found_by_part_of_an_address(api):
    subnet = api.subnet("10.0.0.0/16")
    for address in ("10.0.1.25", "10.0.12.5", "10.0.3.3"):
        api.port(subnet, address, name=address)
    assert api.create("port", network_id=subnet["network_id"], fixed_ips=[])["ip_allocation"] == "none"

    def found(*parts):
        return api.names("port", "&".join(f"fixed_ips=ip_address_substr={part}" for part in parts))

    assert found("0.1") == ["10.0.1.25", "10.0.12.5"]
    assert found("1.2", "3.3") == ["10.0.1.25", "10.0.3.3"]
    assert found(".*") == found(subnet["id"][:8]) == []


def test_the_operators_page_size_bounds_every_list(api, configure):
    api.create_all("network", [{}] * 3)
    configure(max_page_size=2)
    for query in ("", "limit=0", "limit=50"):
        page = api.call("GET", f"/v2.0/networks?{query}")
        rest = api.call("GET", page["networks_links"][0]["href"])
        assert (len(page["networks"]), len(rest["networks"])) == (2, 1)
    assert len(api.list("network", "limit=1")) == 1


def test_browsers_may_call_from_the_origins_that_the_operator_names(api, configure):
    configure(auth="token", cors_origins="https://Dash.example.org/")

    def preflight(origin):
        asked = {"Access-Control-Request-Method": "PUT", "Access-Control-Request-Headers": "X-Auth-Token"}
        return api.options("/v2.0/networks", headers=asked | {"Origin": origin})

    assert preflight("https://dash.example.org").status_code == 200
    assert "access-control-allow-origin" not in preflight("https://other.example.org").headers
    refusal = api.get("/v2.0/networks", headers={"Origin": "https://dash.example.org"})
    assert (refusal.status_code, refusal.headers["access-control-allow-origin"]) == (
        401,
        "https://dash.example.org",
    )


def test_baryon_is_the_provider_of_routers(api):
    assert [each["name"] for each in api.list("service_provider", "service_type=L3_ROUTER_NAT")] == ["baryon"]
    assert api.list("service_provider", "service_type=VPN") == []


def test_the_manual_lists_the_extensions_that_are_served(api):
    manual = (Path(__file__).parents[3] / "docs/reference/rest.md").read_text()
    table = manual.partition("| For | Aliases |")[2].partition("\n\n")[0]
    assert sorted(re.findall("`(.+?)`", table)) == [each["alias"] for each in api.list("extension")]
