"""Verdicts that rest on more than flows and fixed addresses, each held against real hosts."""

from functools import partial
from ipaddress import ip_address

import pytest

from controller.lab.api import ApiError
from controller.lab.waiting import wait_until
from tests.features.firewall.support import allow, firewall
from tests.support.asking import mistakes, shrink, trace
from tests.support.balancing import QUICK_MONITOR, Balancer, Web
from tests.support.frames import mac_bytes
from tests.system.debug.raw_frames import question


def pairs(*addresses):
    return {"allowed_address_pairs": [{"ip_address": each} for each in addresses]}


def receivers(outcome):
    return [each["name"] for each in outcome["receivers"]]


def test_addresses_that_instances_take_for_themselves(cloud):
    inside = cloud.network("10.6.0.0/24", name="inside")
    other = cloud.network("10.7.0.0/24", project_id=inside["project_id"])
    router = cloud.router(inside, other)
    for name, number in (("vrrp", 200), ("metal", 130), ("idle", 90)):
        cloud.port(inside, f"10.6.0.{number}", name=name)
    allowed = pairs("10.6.0.200", "10.6.0.128/26", "10.244.0.0/16")
    one = cloud.guest(inside, "10.6.0.11", on="hv2", name="one", **allowed)
    near, far = (
        cloud.guest(inside, name="near", **pairs("0.0.0.0/0")),
        cloud.guest(other, on="hv3", name="far"),
    )
    for address in ("10.6.0.200", "10.6.0.130", "10.6.0.131", "10.244.1.7"):
        one.add_address(f"{address}/32")

    for client, name in ((near, "near"), (far, "far")):
        for address, *words in (("10.6.0.200", "vrrp"), ("10.6.0.130", "metal"), ("10.6.0.131",)):
            for word in (address, *words):
                said = f"Delivered to port one on hv2, provided that it holds {address}, and the reply comes"
                assert trace(cloud, name, word)["verdict"].startswith(said)
                assert trace(cloud, word, name)["question"].startswith(f"icmp from one ({address})")
            assert wait_until(partial(client.pings, address), "an answer")

    # Nothing shows what an instance that may take any address has taken, until a router hears it.
    loose = cloud.guest(inside, on="hv3", name="loose", port_security_enabled=False, security_groups=[])
    loose.add_address("10.6.0.91/32")
    for source, word in (("far", "idle"), ("far", "10.6.0.91"), ("one", "10.6.0.91")):
        outcome = trace(cloud, source, word)
        assert outcome["verdict"].startswith("Unconfirmed") and not outcome["certain"]
        assert " or another may have taken 10.6.0.9" in outcome["verdict"]
    assert wait_until(partial(far.pings, "10.6.0.91"), "an answer")
    wait_until(lambda: receivers(trace(cloud, "one", "10.6.0.91")) == ["loose"], "the router to hear it")

    # A pod's packet leaves by its node's port. Its reply needs a route.
    assert trace(cloud, "10.244.1.7", "far")["verdict"].startswith("The reply is dropped")
    assert trace(cloud, "one", "far", from_address="10.9.9.9")["reason"] == "forged_source"
    two = cloud.guest(inside, "10.6.0.12", on="hv3", name="two", **allowed)
    with pytest.raises(ApiError, match="add: --from-address 10"):
        trace(cloud, "10.244.1.7", "far")
    cloud.update(router, routes=[{"destination": "10.244.1.0/24", "nexthop": one.ip}])
    assert trace(cloud, "10.244.1.7", "far")["verdict"].endswith("on hv3, and the reply comes back.")
    one.run("busybox", "ping", "-c1", "-W20", "-I", "10.244.1.7", far.ip)

    # Of two that may hold an address, the trace takes the one that the router has heard.
    assert (
        "port one on hv2, provided that it holds 10.6.0.200 (as port two may)"
        in trace(cloud, "far", "vrrp")["verdict"]
    )
    one.run("ip", "address", "del", "10.6.0.200/32", "dev", "eth0")
    two.add_address("10.6.0.200/32")
    two.send(question(mac_bytes(two.mac), *[ip_address("10.6.0.200")] * 2))
    wait_until(lambda: receivers(trace(cloud, "far", "vrrp")) == ["two"], "the router to follow")
    assert wait_until(lambda: far.pings("10.6.0.200"), "an answer")


def test_a_link_that_is_too_small(cloud):
    network, public = cloud.network("10.0.0.0/24"), cloud.public()
    cloud.router(network, gateway=public)
    a, b = cloud.guest(network, name="a"), cloud.guest(network, name="b", on="hv3")
    cloud.floating_ip(public, a)
    assert not mistakes(cloud)
    shrink(cloud, "hv3", "underlay", 1400)
    shrink(cloud, "hv1", "public", 1300)
    assert trace(cloud, "a", "b", size=1351)["verdict"] == (
        "Dropped at hv3 because it is too large: the underlay needs an MTU of 1500, but the interface "
        "underlay of hv3 has 1400; fix it with: ssh hv3 ip link set underlay mtu 1500"
    )
    for client, source, address, fits in ((b, "b", a.ip, 1350), (a, "a", "203.0.113.1", 1300)):
        assert trace(cloud, source, address, size=fits)["delivered"]
        assert wait_until(partial(client.pings, address, fits), "an answer")
        assert trace(cloud, source, address, size=1450)["reason"] == "link_mtu"
        assert not client.pings(address, 1450)
    assert (
        "hv3: the underlay needs an MTU of 1500, but the interface underlay of hv3 has 1400"
        in cloud.baryon("status").stdout
    )


def test_a_load_balancer_is_as_good_as_its_members(cloud):
    network = cloud.network("10.0.0.0/24")
    client, server = cloud.guest(network, name="client"), cloud.guest(network, name="server", on="hv3")
    cloud.port(network, "10.0.0.99", name="gone")
    web, balancer = Web(cloud, server, "web"), Balancer(cloud, network, name="shop")
    gone = {"name": "gone", "address": "10.0.0.99", "protocol_port": 80}
    balancer.listen(80, web, monitor=QUICK_MONITOR | {"url_path": "/health"})
    unchecked = balancer.listen(81, gone, timeout_member_connect=200)
    assert trace(cloud, "client", "shop", "tcp/81")["reason"] == "unbound"
    assert "takes only TCP, UDP and ping" in trace(cloud, "client", "shop", "esp")["verdict"]

    # haproxy goes on to the next member.
    balancer.set_members(unchecked, gone, web.as_member())
    assert receivers(trace(cloud, "client", "shop", "tcp/81")) == ["server"]
    assert wait_until(lambda: balancer.answers(client, 81, times=2) == ["web"] * 2, "both to be served")

    wait_until(lambda: trace(cloud, "client", "shop", "tcp/80")["delivered"], "the member to be up")
    web.health = 500
    wait_until(
        lambda: trace(cloud, "client", "shop", "tcp/80")["reason"] == "no_member", "the member to fail"
    )
    assert balancer.answers(client, times=1) != ["web"]

    # The switches do not, so only some connections fail.
    shut = cloud.port(network, "10.0.0.98", name="shut", security_groups=[])
    cloud.plug(shut, "hv2")
    balancer.listen(53, web.as_member(), gone | {"address": "10.0.0.98"}, protocol="UDP")
    outcome = trace(cloud, "client", "shop", "udp/53")
    assert (outcome["delivered"], outcome["partial"], receivers(outcome)) == (False, True, ["server"])
    assert "on 1 of the 2 ways that a hash chooses from, at hv2 because port shut" in outcome["verdict"]


def test_a_way_through_more_firewalls_than_the_datapath_takes(cloud):
    cloud.api.update("node", "hv2", drained=True)  # so that hv1 has every router
    networks = [cloud.network(project_id="deep") for _ in range(6)]
    for n, network in enumerate(networks):
        pools = [{"start": f"10.0.{n}.10", "end": f"10.0.{n}.20"}]
        cloud.subnet(
            network, f"10.0.{n}.0/24", gateway_ip=f"10.0.{n}.{1 if n else 2}", allocation_pools=pools
        )
    inner = []
    for n, network in enumerate(networks[1:], 1):
        router = cloud.router(network)
        inner.append(link := cloud.port(networks[n - 1], f"10.0.{n - 1}.2", port_security_enabled=False).id)
        cloud.api.act("router", router.id, "add_router_interface", port_id=link)
        hops = [("0.0.0.0/0", f"10.0.{n}.2"), ("10.0.0.0/24", f"10.0.{n - 1}.1")]
        cloud.api.update(
            "router", router.id, routes=[{"destination": to, "nexthop": via} for to, via in hops]
        )
    firewall(cloud, inner, [allow()], [allow()])
    client, near, far = (cloud.guest(networks[n], f"10.0.{n}.9", name=f"vm{n}") for n in (0, 4, 5))

    assert trace(cloud, "vm0", "vm4")["delivered"]
    assert wait_until(partial(client.pings, near.ip), "an answer")
    if (outcome := trace(cloud, "vm0", "vm5"))["delivered"]:  # from Open vSwitch 3.4
        assert wait_until(partial(client.pings, far.ip), "an answer")
    else:
        assert "need 7 recirculations there" in outcome["verdict"]
        assert not client.pings(far.ip)


def test_it_says_who_gets_a_multicast_and_why_another_does_not(sandbox, shop):
    sandbox.guest(shop.front, on="hv1", name="open")
    sandbox.guest(shop.front, on="hv2", name="peer", security_groups=[shop.dbs.id])
    outcome = trace(sandbox, "web", "224.0.0.18", " VRRP ")
    assert (outcome["delivered"], outcome["partial"], receivers(outcome)) == (True, True, ["open"])
    assert outcome["verdict"] == (
        "Delivered to port open. It does not reach port peer. For port peer it is dropped at hv2 because no "
        "ingress rule of security group dbs on port peer allows vrrp from 10.0.0.5; fix it with: "
        "openstack security group rule create --ingress --protocol vrrp --remote-ip 10.0.0.5/32 dbs"
    )
    sandbox.rule(shop.dbs, protocol="112")
    assert trace(sandbox, "web", "10.0.0.255", "112")["verdict"] == "Delivered to port open and port peer."
    assert trace(sandbox, "db", "ff02::1")["reason"] == "no_receiver"
    assert "allows protocol 253 from" in trace(sandbox, "web", "db", "253")["verdict"]
