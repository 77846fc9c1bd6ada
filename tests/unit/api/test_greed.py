"""What one member can make the controller do, counted in statements and not in seconds."""

import pytest

from controller.model.quota import DEFAULT_LIMITS
from controller.services.validation import MAX_VALUES
from tests.support.client import refused
from tests.support.databases import on_both_databases

RED = {"id": "red"}


@pytest.fixture
def red(login, configure):
    client = login("red")
    configure(auth="token", default_quota=None, project_share=1)
    return client


@pytest.fixture
def cost(statements):
    def count(request):
        statements.clear()
        request()
        return sum("pg_locks" not in each for each in statements)  # that one is run as time passes

    return count


def slaac(network, count, start=0):
    fields = {"network_id": network["id"], "ip_version": 6, "ipv6_address_mode": "slaac"}
    return [fields | {"cidr": f"fd00:0:0:{start + number:x}::/64"} for number in range(count)]


def members(count, port=80):
    return [{"address": f"10.1.{n // 250}.{n % 250 + 1}", "protocol_port": port} for n in range(count)]


def tree(subnet, listeners, size):
    pool = {"name": "all", "protocol": "TCP", "lb_algorithm": "ROUND_ROBIN", "members": members(size)}
    fronts = [
        {"protocol": "TCP", "protocol_port": n + 1, "default_pool": {"name": "all"}} for n in range(listeners)
    ]
    return {"vip_subnet_id": subnet["id"], "pools": [pool], "listeners": fronts}


def test_a_quota_is_checked_before_the_work(red, statements):
    network = red.create("network")
    red.create_all("port", [{"network_id": network["id"]}] * 450)
    balancer = tree(red.subnet("10.0.0.0/24"), 0, 500)
    attempts = {
        "subnet": lambda: red.create_all("subnet", slaac(network, 1000)),
        "fixed_ip": lambda: red.create_all("subnet", slaac(network, 99)),
        "port": lambda: red.create_all("port", [{"network_id": network["id"]}] * 51),
        "member": lambda: red.create_all("loadbalancer", [balancer] * 5),
    }
    for name, attempt in attempts.items():
        statements.clear()
        with refused(f"409 OverQuota.*'{name}'"):
            attempt()
        assert len(statements) < 20 and not any(each.startswith(("INSERT", "UPDATE")) for each in statements)


@pytest.mark.parametrize("types", [[], ["compute:any"]])
def test_ports_cannot_multiply_the_addresses_of_slaac_subnets_that_came_first(red, statements, types):
    network = red.create("network")
    red.create_all("subnet", [each | {"service_types": types} for each in slaac(network, 99)])
    port = {"network_id": network["id"], "device_owner": "compute:any"}
    statements.clear()
    with refused("409 OverQuota.*fixed_ip"):
        red.create_all("port", [port] * 450)
    assert len(statements) < 20
    assert len(red.create("port", **port)["fixed_ips"]) == 99


@on_both_databases
def test_a_slaac_subnet_takes_the_same_statements_for_any_number_of_ports(red, cost):
    def costs(ports):
        network = red.create("network")
        red.create_all("port", [{"network_id": network["id"]}] * ports)
        made = cost(lambda: red.create_all("subnet", slaac(network, 3)))
        first, *others = red.list("subnet", f"network_id={network['id']}")
        removed = cost(lambda: red.remove("subnet", first))
        held = red.list("port", f"fixed_ips=subnet_id={others[0]['id']}")
        assert [len(port["fixed_ips"]) for port in held] == [2] * ports
        return made, removed

    assert costs(3) == costs(200)


def test_a_load_balancer_takes_the_same_statements_for_any_number_of_members(red, cost):
    subnet = red.subnet("10.0.0.0/24")

    def costs(size):
        made = cost(lambda: red.create("loadbalancer", **tree(subnet, 50, size)))
        [pool], [balancer] = red.list("pool"), red.list("loadbalancer")
        path = f"/v2/lbaas/pools/{pool['id']}/members"
        others = [each | {"weight": 2} for each in members(size // 2)] + members(size // 2, port=81)
        replaced = cost(lambda: red.call("PUT", path, {"members": others}))
        assert sorted(each["weight"] for each in red.call("GET", path)["members"]) == sorted(
            [1, 2] * (size // 2)
        )
        return (
            made,
            replaced,
            cost(lambda: red.call("DELETE", f"/v2/lbaas/loadbalancers/{balancer['id']}?cascade=1")),
        )

    costs(2)  # the first address of a subnet, and the first key of a kind, cost more
    assert costs(2) == costs(500)


@pytest.mark.parametrize("kind", ["network", "subnet", "router", "address_scope", "subnetpool"])
def test_each_item_of_a_bulk_request_costs_the_same(red, cost, kind):
    network = red.create("network")
    bodies = {
        "subnet": [
            {"network_id": network["id"], "ip_version": 4, "cidr": f"10.{n}.0.0/24"} for n in range(9)
        ],
        "address_scope": [{"ip_version": 4}] * 9,
        "subnetpool": [{"name": "pool", "prefixes": ["10.0.0.0/8"]}] * 9,
    }.get(kind, [{}] * 9)
    one, three, five = (
        cost(lambda part=part: red.create_all(kind, part)) for part in (bodies[:1], bodies[1:4], bodies[4:])
    )
    assert five - three <= three - one


def test_a_member_is_told_to_split_a_request_that_would_hold_the_others_up(red):
    pools = [
        {"start": f"10.0.{n // 100}.{n % 100 + 2}", "end": f"10.0.{n // 100}.{n % 100 + 2}"}
        for n in range(1000)
    ]
    networks = red.create_all("network", [{}] * 11)
    subnets = [
        {"network_id": each["id"], "ip_version": 4, "cidr": "10.0.0.0/16", "allocation_pools": pools}
        for each in networks
    ]
    with refused(f"400 RequestTooLarge.*{MAX_VALUES}"):
        red.create_all("subnet", subnets)
    assert len(red.create_all("subnet", subnets[:2])) == 2
    with refused("409 OverQuota.*allocation_pool"):
        red.subnet("10.9.0.0/24")


def test_a_huge_body_is_refused_unread_on_every_kind_of_route(red):
    router, junk = red.create("router"), dict.fromkeys(map(str, range(MAX_VALUES + 1)), 0)
    bodies = {"": {"router": {"routes": [junk]}}, "/tags": {"tags": [*junk]}, "/add_router_interface": junk}
    for ending, body in bodies.items():
        with refused("400 RequestTooLarge"):
            red.call("PUT", f"/v2.0/routers/{router['id']}{ending}", body)


def test_holes_in_a_subnet_pool_are_counted_only_up_to_its_limit(red):
    pool = red.create("subnetpool", name="wide", prefixes=["2000::/3"])
    holes = {"prefixes": [f"{0x2000 + number:x}::1/128" for number in range(1000)]}
    with refused("400 .*at most 1000"):
        red.call("PUT", f"/v2.0/subnetpools/{pool['id']}/remove_prefixes", holes)


@on_both_databases
def test_lists_have_quotas_which_grow_with_their_holders(red, login):
    admin = login("ops", "admin")
    admin.update("quota", RED, address_group_entry=3, fixed_ip=2)
    group = red.create("address_group", addresses=["10.0.0.1/32", "10.0.0.2/32"])
    path = f"/v2.0/address-groups/{group['id']}"
    port = red.port(subnet := red.subnet("10.0.0.0/24"))
    with refused("409 OverQuota.*address_group_entry"):
        red.call("PUT", f"{path}/add_addresses", {"addresses": ["10.0.0.3/32", "10.0.0.4/32"]})
    with refused("409 OverQuota.*fixed_ip"):
        red.update("port", port, fixed_ips=[{"subnet_id": subnet["id"]}] * 3)
    red.call("PUT", f"{path}/add_addresses", {"addresses": ["10.0.0.3/32"]})
    assert red.call("GET", "/v2.0/quotas/red/details")["quota"]["address_group_entry"]["used"] == 3

    admin.remove("quota", RED)
    assert admin.update("quota", RED, port=5000)["fixed_ip"] == 10 * DEFAULT_LIMITS["fixed_ip"]
    assert admin.update("quota", RED, port=5)["fixed_ip"] == DEFAULT_LIMITS["fixed_ip"]
    assert admin.update("quota", RED, port=-1)["fixed_ip"] == -1


def test_a_project_that_is_over_a_new_quota_can_do_all_but_add_to_it(red, login):
    subnet, group = (
        red.subnet("10.0.0.0/24"),
        red.create("address_group", addresses=["10.0.0.1/32", "10.0.0.2/32"]),
    )
    balancer = red.create("loadbalancer", **tree(subnet, 1, 4))
    path = f"/v2/lbaas/pools/{balancer['pools'][0]['id']}/members"
    lowered = dict.fromkeys(("address_group", "address_group_entry", "loadbalancer", "member"), 0)
    login("ops", "admin").update("quota", RED, force=True, **lowered)

    red.update("address_group", group, name="renamed")
    red.call("PUT", f"/v2.0/address-groups/{group['id']}/remove_addresses", {"addresses": ["10.0.0.1/32"]})
    red.call("PUT", path, {"members": members(4, port=81)})
    red.create("listener", loadbalancer_id=balancer["id"], protocol="TCP", protocol_port=80)
    with refused("409 OverQuota.*member"):
        red.call("PUT", path, {"members": members(5)})


def test_a_pool_is_copied_for_only_a_few_sets_of_timeouts(red):
    balancer = red.create("loadbalancer", **tree(red.subnet("10.0.0.0/24"), 1, 1))
    fields = {
        "loadbalancer_id": balancer["id"],
        "default_pool_id": balancer["pools"][0]["id"],
        "protocol": "TCP",
    }
    for number in (2, 3, 4):
        red.create("listener", **fields, protocol_port=number, timeout_member_data=number)
    with refused("409 LimitExceeded.*timeout_member_data"):
        red.create("listener", **fields, protocol_port=5, timeout_member_data=5)
    red.create("listener", **fields, protocol_port=5, timeout_member_data=4)
