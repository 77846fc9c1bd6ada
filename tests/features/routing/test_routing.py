"""Routers between tenants' subnets, with real packets."""

import itertools
import struct

import pytest

from controller.lab.frames import datagram
from tests.support.frames import mac_bytes, marker, vlan_of
from tests.support.routing import (
    EXPIRED,
    NO_HOST,
    NO_LISTENER,
    NO_ROUTE,
    TOO_BIG,
    UPSTREAM,
    add_address,
    add_route,
    error_for,
    fragmented_udp,
    send_datagram,
    traceroute,
    translator,
    ttl_of,
)

TYPES = {"vxlan": None, "gre": None, "geneve": None, "vlan": "physnet1", "flat": "physnet1"}


def numbered(cloud, number, **fields):
    return cloud.network(f"10.0.{number}.0/24", f"fd00:{number}::/64", **fields)


def addresses(guest):
    return [fixed["ip_address"] for fixed in guest.port["fixed_ips"]]


def interface_of(cloud, router, network):
    return cloud.api.list("port", device_id=router.id, network_id=network.id)[0]


@pytest.mark.kernel
def test_every_two_types_of_network_are_one_hop_apart_and_the_gateway_sees_nothing(cloud):
    networks = [numbered(cloud, n, type=type, physnet=TYPES[type]) for n, type in enumerate(TYPES, 1)]
    router = cloud.router(*networks, gateway=cloud.public())
    gateway = translator(cloud, router)
    here, there = (node for node in cloud.lab.nodes if node != gateway)
    senders = [cloud.guest(network, on=here) for network in networks]
    receivers = [cloud.guest(network, on=there) for network in networks]
    seen = {receiver: receiver.capture() for receiver in receivers}
    at_gateway = [cloud.capture(wire, at=gateway) for wire in ("underlay", "physnet1")]
    for guest in receivers:  # or the wire would flood to a MAC that it has yet to hear from
        guest.broadcast()

    marks = []
    for (i, sender), (j, receiver) in itertools.product(enumerate(senders), enumerate(receivers)):
        for address in addresses(receiver) if i != j else ():
            marks.append(send_datagram(sender, address))
            assert ttl_of(seen[receiver].wait_for(marks[-1])) == 63

    assert not [mark for mark in marks for capture in at_gateway if capture.matching(mark)]
    assert senders[0].tcp(receivers[-1]) == senders[0].ip
    assert fragmented_udp(receivers[-2], senders[1]) == receivers[-2].ip


def test_no_mac_moves_between_nodes_on_a_wire(cloud):
    wired = [numbered(cloud, n, type=type, physnet="physnet1") for n, type in ((1, "vlan"), (2, "flat"))]
    sent_by = {node: cloud.capture_from(node, "physnet1") for node in cloud.lab.nodes}
    cloud.router(*wired, gateway=cloud.public())
    on_vlan, on_flat = ([cloud.guest(each, on=node) for node in cloud.lab.nodes] for each in wired)
    stranger = cloud.stranger("physnet1", "10.0.2.200/24")
    stranger.host.netns.ip("route add default via 10.0.2.1")

    for sender, receiver in itertools.product(on_vlan, on_flat):
        assert all(sender.pings(address) for address in addresses(receiver))
    for guest in on_vlan:
        assert stranger.pings(guest.ip)
        assert guest.pings(UPSTREAM)
        assert error_for(guest, stranger.ip, ttl=1).kind == EXPIRED

    sources = [{(vlan_of(frame), frame[6:12].hex()) for frame in sent.frames} for sent in sent_by.values()]
    assert all(sources)
    assert [one & other for one, other in itertools.combinations(sources, 2)] == [set()] * 3


def test_tenants_routers_with_the_same_addresses_never_meet_and_follow_changes(cloud):
    sites = []
    for _ in range(2):
        front, back = cloud.network("10.0.1.0/24"), cloud.network("10.0.2.0/24")
        router = cloud.router(front, back)
        sites.append((router, back, cloud.guest(front, "10.0.1.5"), cloud.guest(back, "10.0.2.5", on="hv2")))
    (router, back, red_web, red_db), (_, blue_back, blue_web, blue_db) = sites
    cloud.guest(blue_back, "10.0.2.6", on="hv1")

    assert red_web.tcp(red_db) and blue_web.tcp(blue_db) and blue_web.pings("10.0.2.6")
    assert not red_web.tcp(blue_db)
    assert not red_web.pings("10.0.2.6")

    cloud.update(router, admin_state_up=False)
    assert not red_web.pings(red_db.ip)
    cloud.update(router, admin_state_up=True)
    assert red_web.pings(red_db.ip)
    assert cloud.status(router) == interface_of(cloud, router, back)["status"] == "ACTIVE"
    cloud.act(router, "remove_router_interface", port_id=interface_of(cloud, router, back)["id"])
    assert not red_web.pings(red_db.ip)
    assert blue_web.pings(blue_db.ip)


def test_the_longest_prefix_wins_among_connected_extra_and_default_routes(cloud):
    front, back = cloud.network("10.0.1.0/24"), cloud.network("10.0.2.0/24")
    router = cloud.router(front, back, gateway=cloud.public())
    web, db = cloud.guest(front, on="hv3"), cloud.guest(back, "10.0.2.5", on="hv1")
    wide, narrow = (cloud.guest(back, on=node, port_security_enabled=False) for node in ("hv2", "hv3"))
    routes = {"10.0.0.0/8": wide, "10.8.0.0/16": narrow, "10.0.2.128/25": narrow}
    cloud.update(router, routes=[{"destination": to, "nexthop": via.ip} for to, via in routes.items()])
    outside = cloud.outside
    add_address(cloud, outside, "198.51.100.7/32")
    owners = {"10.9.0.1": wide, "10.8.0.1": narrow, "10.0.2.200": narrow, db.ip: db, "198.51.100.7": outside}
    seen = {host: host.capture() for host in owners.values()}

    for address, owner in owners.items():
        mark = send_datagram(web, address)
        seen[owner].wait_for(mark)
        assert [host for host in seen if seen[host].matching(mark)] == [owner]
    narrow.add_address("10.8.0.1/32")
    assert web.tcp(narrow, address="10.8.0.1") == web.ip

    cloud.act(router, "remove_extraroutes", router={"routes": [router["routes"][1]]})
    seen[wide].wait_for(send_datagram(web, "10.8.0.1"))


def test_a_next_hop_may_be_another_router(cloud):
    left, link, right = (numbered(cloud, n) for n in (1, 2, 3))
    first, second = cloud.router(left, link), cloud.router(right)
    cloud.act(second, "add_router_interface", port_id=cloud.port(link, "10.0.2.9", "fd00:2::9").id)
    for router, routes in (
        (first, {"10.0.3.0/24": "10.0.2.9", "fd00:3::/64": "fd00:2::9"}),
        (second, {"0.0.0.0/0": "10.0.2.1", "::/0": "fd00:2::1"}),
    ):
        cloud.update(router, routes=[{"destination": to, "nexthop": via} for to, via in routes.items()])
    web, db = cloud.guest(left, on="hv1"), cloud.guest(right, "10.0.3.5", "fd00:3::5", on="hv2")

    assert web.tcp(db) == web.ip
    assert web.pings("10.0.2.9")
    assert traceroute(web, "10.0.3.5") == ["10.0.1.1", "10.0.2.9", "10.0.3.5"]
    assert traceroute(web, "fd00:3::5") == ["fd00:1::1", "fd00:2::9", "fd00:3::5"]


@pytest.mark.kernel
@pytest.mark.parametrize("address", ["10.0.{}.{}".format, "fd00:{}::{}".format], ids=["ipv4", "ipv6"])
def test_a_router_answers_pings_and_says_why_a_packet_went_no_further(cloud, address):
    wide, narrow = numbered(cloud, 1), numbered(cloud, 2, mtu=1300)
    cloud.router(wide, narrow)
    web, db = cloud.guest(wide, on="hv1"), cloud.guest(narrow, address(2, 5), on="hv2")
    router = address(1, 1)

    assert web.pings(router, size=wide["mtu"])
    assert web.pings(address(2, 1))
    assert error_for(web, db.ip, ttl=1) == (EXPIRED, router, 0)
    assert error_for(web, db.ip, ttl=2, size=1300) == (NO_LISTENER, db.ip, 0)
    assert error_for(web, router) == (NO_LISTENER, router, 0)
    assert error_for(web, address(9, 5)) == (NO_ROUTE, router, 0)
    assert error_for(web, address(2, 99)) == (NO_HOST, router, 0)
    assert error_for(web, db.ip, size=1301) == (TOO_BIG, router, 1300)
    assert web.udp(db, size=1400)


def test_an_error_quotes_only_bytes_that_were_there(cloud):
    front, back = cloud.network("10.0.1.0/24", port_security_enabled=False), cloud.network("10.0.2.0/24")
    router_mac = interface_of(cloud, cloud.router(front, back), front)["mac_address"]
    web = cloud.guest(front)
    seen = web.capture()

    def expiring(length=None):
        frame = bytearray(datagram((web.mac, web.ip), (router_mac, "10.0.2.5"), marker()))
        frame[22] = 1
        frame[16:18] = struct.pack("!H", length) if length is not None else frame[16:18]
        return bytes(frame)

    lies, honest = [expiring(length) for length in (0, 19, 24, 61, 1400, 65535)], expiring()
    web.send(*lies, honest)

    seen.wait_for(lambda frame: frame[23] == 1 and frame[42:] == honest[14:])
    for error in seen.matching(lambda frame: frame[6:12] == mac_bytes(router_mac) and frame[23] == 1):
        quote = error[42 : 14 + int.from_bytes(error[16:18])]
        assert any(sent[14:].startswith(quote) for sent in (*lies, honest))


def test_a_scope_is_routed_without_nat_and_never_into_another(cloud):
    def scoped(network, scope, cidr, **fields):
        pool = cloud.create("subnetpool", name="pool", prefixes=[cidr], address_scope_id=scope.id)
        cloud.subnet(network, cidr, subnetpool_id=pool.id, **fields)
        return network

    ours, theirs = (cloud.create("address_scope", ip_version=4) for _ in range(2))
    public = cloud.network(type="flat", physnet="public", **{"router:external": True})
    scoped(public, ours, "203.0.113.0/24")
    networks = [
        scoped(cloud.network(), scope, f"10.0.{n}.0/24") for n, scope in enumerate((ours, ours, theirs))
    ]
    networks.append(cloud.network("10.0.3.0/24"))
    router, outside = cloud.router(*networks, gateway=public), cloud.outside
    web, db, alien, unscoped = (cloud.guest(each, on=f"hv{3 - n % 2}") for n, each in enumerate(networks))
    add_route(cloud, outside, "10.0.0.0/16", router.ip)

    assert web.tcp(db) == web.tcp(outside) == web.ip
    assert outside.tcp(web) == UPSTREAM
    assert alien.tcp(outside) == unscoped.tcp(outside) == router.ip
    for sender, receiver in ((web, alien), (alien, web), (web, unscoped), (unscoped, web), (outside, alien)):
        assert receiver.capture().never_sees(send_datagram(sender, receiver.ip))
    assert web.tcp(alien, address=cloud.floating_ip(public, alien).ip)
