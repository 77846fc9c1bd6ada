"""Many routers on one external network."""

from collections import Counter

from controller.lab.waiting import wait_until
from tests.support.routing import translators


def add_routers(cloud, public, count):
    routers = cloud.api.create_many("router", [{"external_gateway_info": {"network_id": public.id}}] * count)
    cloud.converge()
    return [router["external_gateway_info"]["external_fixed_ips"][0]["ip_address"] for router in routers]


def test_routers_are_spread_evenly_and_stay_when_nodes_return_in_another_order(sandbox):
    sandbox.reconfigure(gateway_timeout=60)  # or a slow restart of hv1 would be a failover
    public = sandbox.public()
    add_routers(sandbox, public, 7)
    for _ in range(3):
        add_routers(sandbox, public, 1)
    placement = translators(sandbox)
    assert Counter(node for [node] in placement.values()) == {"hv1": 5, "hv2": 5}

    sandbox.kill("controller1")
    sandbox.kill("hv1-ovs")
    sandbox.start("controller1")
    sandbox.converge()
    sandbox.start("hv1-ovs")

    assert translators(sandbox) == placement


def test_each_of_300_routers_answers_the_outside(cloud):
    public, outside = cloud.public("198.51.100.0/23"), cloud.stranger("public", "198.51.100.1/23")
    addresses = add_routers(cloud, public, 300)
    outside.forget_neighbours()

    assert all(outside.pings(address) for address in addresses)
    assert not outside.pings("198.51.101.250")


def test_a_nodes_flows_do_not_grow_with_routers_that_it_has_nothing_to_do_with(cloud):
    public, red = cloud.public(), cloud.network("10.0.0.0/24")
    cloud.router(red, gateway=public)
    web, outside = cloud.guest(red, on="hv3"), cloud.outside
    floating_ip = cloud.floating_ip(public, web)
    wait_until(lambda: web.tcp(outside) == floating_ip.ip, "the way out")
    cloud.converge()
    ours, gateways = cloud.tables("hv3"), cloud.tables("hv1", "hv2")

    for node in ("hv1", "hv2") * 2:
        network = cloud.network("10.0.0.0/24")
        cloud.router(network, gateway=public)
        other = cloud.floating_ip(public, cloud.guest(network, on=node))

    assert cloud.tables("hv3") == ours
    assert cloud.tables("hv1", "hv2") != gateways
    assert web.pings(other.ip)
