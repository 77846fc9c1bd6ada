"""Limits and marks, with real packets. A bound allows for the time passed, so load cannot break it."""

import re
import socket
import time
from contextlib import suppress

import pytest

from controller.lab.waiting import wait_until
from controller.pipeline.audience import LEASED_METERS
from tests.features.qos.support import POLICIES_PATH, add_rule, both_ways, gateway_with, policy
from tests.support.asking import trace
from tests.support.balancing import Balancer
from tests.support.endpoint import anywhere
from tests.support.frames import marker
from tests.support.routing import recirculations, translator

SENT, SIZE = 40, 1000
# Each holds twelve datagrams, and gains one in two seconds.
KBPS, BURST = 4, 100
TRICKLE = {"max_kbps": KBPS, "max_burst_kbps": BURST}
PORT = 7000


def waiting_in(receiver):
    datagrams = []
    with suppress(BlockingIOError):
        while True:
            datagrams.append(receiver.recv(SIZE))
    return datagrams


def limited(sender, receiver, address=None):
    """Whether a volley is held to TRICKLE. If it is not, all of it must arrive."""
    address = address or receiver.ip
    with (
        receiver.socket(socket.SOCK_DGRAM, anywhere(address), PORT) as listening,
        sender.socket(socket.SOCK_DGRAM, anywhere(address)) as sending,
    ):
        return volley_is_limited(sending, listening, (address, PORT))


def replies_limited(client, server, address):
    """As `limited`, for the answers to a client that calls `address`."""
    with server.socket(socket.SOCK_DGRAM, port=PORT) as serving, client.socket(socket.SOCK_DGRAM) as calling:
        serving.setblocking(False)

        def caller():
            calling.sendto(b"?", (address, PORT))
            with suppress(BlockingIOError):
                datagram, sender = serving.recvfrom(SIZE)
                return datagram == b"?" and sender

        return volley_is_limited(serving, calling, wait_until(caller, "a call"))


def volley_is_limited(sending, listening, destination):
    arrived = []
    listening.setblocking(False)

    def flush():
        """What arrives after all that was sent before it."""
        mark = marker(8)

        def has_arrived():
            sending.sendto(mark, destination)
            arrived.extend(waiting_in(listening))
            return mark in arrived

        wait_until(has_arrived, "a small datagram")

    flush()
    start = time.monotonic()
    for _ in range(SENT):
        sending.sendto(bytes(SIZE), destination)
    flush()
    count, allowed_kilobits = arrived.count(bytes(SIZE)), BURST + KBPS * (time.monotonic() - start)
    assert count == SENT or 0 < count <= allowed_kilobits * 1000 / 8 / SIZE, count
    return count < SENT


def dscp_of(header):
    return header[1] >> 2 if header[0] >> 4 == 4 else int.from_bytes(header[:2]) >> 6 & 63


def marks(sender, receiver, wire, address=None, own=0):
    """A datagram's DSCP in the outermost header on the wire, and as it is received."""
    address, mark, received = address or receiver.ip, marker(), receiver.capture()
    with sender.socket(socket.SOCK_DGRAM, anywhere(address)) as sending:
        sending.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, own << 2)
        sending.sendto(mark, (address, 9))
        return tuple(dscp_of(capture.wait_for(mark)[14:]) for capture in (wire, received))


@pytest.mark.kernel
def test_a_port_is_limited_both_ways_and_marked_through_the_tunnel(cloud):
    red = cloud.network("10.0.0.0/24")
    gold = policy(cloud.api, *both_ways(**TRICKLE), *both_ways(max_kpps=100), {"dscp_mark": 26})
    web, db = cloud.guest(red, on="hv1", qos_policy_id=gold), cloud.guest(red, on="hv2")
    underlay = cloud.capture("underlay")

    assert web.pings(db.ip)
    assert marks(web, db, underlay) == (26, 26)
    assert marks(db, web, underlay) == (0, 0)
    assert limited(web, db)
    assert limited(db, web)

    cloud.update(web.port, qos_policy_id=None)
    assert not limited(web, db)
    assert not limited(db, web)
    assert marks(web, db, underlay) == (0, 0)


@pytest.mark.parametrize("tunnel", ["geneve", "gre"])
def test_each_tunnel_carries_the_mark_of_ipv6(cloud, tunnel):
    red = cloud.network("fd00:1::/64", type=tunnel, qos_policy_id=policy(cloud.api, {"dscp_mark": 46}))
    web, db = cloud.guest(red, on="hv1"), cloud.guest(red, on="hv2")

    assert marks(web, db, cloud.capture("underlay")) == (46, 46)


def test_a_networks_policy_holds_each_port_that_has_none_and_follows_its_rules(cloud):
    slow, free = policy(cloud.api, name="slow"), policy(cloud.api)
    rule = add_rule(cloud.api, slow, direction="ingress", **TRICKLE)
    red = cloud.network("10.0.0.0/24", qos_policy_id=slow)
    web = cloud.guest(red, name="web", port_security_enabled=False)
    db = cloud.guest(red, name="db", qos_policy_id=free)

    assert limited(db, web)
    assert not limited(web, db)
    assert (
        "qos policy slow holds what port web receives to 4 kbit/s"
        in cloud.baryon("trace", "db", "web").stdout
    )
    [number] = re.findall(r"meter (\d+)\(web\)", cloud.baryon("flows", "hv1", "--for", "web").stdout)

    cloud.node("hv1").ovs.ofctl("del-meter", "br-int", f"meter={number}")
    assert f"meter {number}, which holds port web to 4 kbit/s" in cloud.baryon("diff", "--repair").stdout
    cloud.converge()
    assert limited(db, web)

    def change(**fields):
        path = f"{POLICIES_PATH}/{slow}/bandwidth_limit_rules/{rule['id']}"
        cloud.api.call("PUT", path, {"bandwidth_limit_rule": fields})
        cloud.converge()

    change(direction="egress")
    assert limited(web, db)
    assert not limited(db, web)
    change(max_kbps=1_000_000, max_burst_kbps=0)
    assert not limited(web, db)
    change(max_kbps=0)
    assert not limited(web, db)
    assert "meter:" not in str(cloud.flows("hv1"))


def test_what_is_refused_or_flooded_uses_up_nothing_and_a_restarted_switch_limits_again(cloud):
    red = cloud.network("10.0.0.0/24")
    group = cloud.security_group(
        {"direction": "ingress", "protocol": "udp", "port_range_min": 9, "port_range_max": PORT}
    )
    slow = policy(cloud.api, TRICKLE | {"direction": "ingress"})
    web, db = cloud.guest(red, security_groups=[group.id], qos_policy_id=slow), cloud.guest(red)
    received, refused = web.capture(), marker(SIZE)

    db.socket(socket.SOCK_DGRAM).sendto(refused, (web.ip, PORT + 1))
    received.wait_for(db.broadcast())
    assert received.never_sees(refused)
    statistics = cloud.node("hv1").ovs.ofctl("meter-stats", "br-int")
    counts = re.findall(r"meter:(\d+) .*packet_in_count:(\d+)", statistics)
    assert {count for number, count in counts if int(number) >= LEASED_METERS} == {"0"}
    assert limited(db, web)

    cloud.kill("hv1-ovs")
    cloud.start("hv1-ovs")
    assert limited(db, web)


def test_a_packet_rate_is_limited_in_the_direction_asked(cloud):
    red = cloud.network("10.0.0.0/24")
    web, db = cloud.guest(red), cloud.guest(red)

    def dropped():
        statistics = cloud.node("hv1").ovs.ofctl("meter-stats", "br-int")
        return sum(map(int, re.findall(r"^0: packet_count:(\d+)", statistics, re.MULTILINE)))

    for direction, sender, receiver in (("egress", web, db), ("ingress", db, web)):
        cloud.update(web.port, qos_policy_id=policy(cloud.api, {"max_kpps": 1, "direction": direction}))
        assert sender.pings(receiver.ip)
        sending, mark, received = sender.socket(socket.SOCK_DGRAM), marker(), receiver.capture()
        start = time.monotonic()

        def overrun(sending=sending, mark=mark, receiver=receiver):
            for _ in range(10_000):
                sending.sendto(mark, (receiver.ip, 9))
            return dropped()

        assert not dropped()
        wait_until(overrun, "the meter to drop")
        assert len(received.matching(mark)) + 10 >= 800 and len(received.matching(mark)) <= 800 + 1000 * (
            time.monotonic() - start
        )


def test_floating_ips_and_gateways_each_have_their_own_limit(cloud):
    slow = policy(cloud.api, *both_ways(**TRICKLE), {"dscp_mark": 10}, name="slow")
    public, red, outside = cloud.public(), cloud.network("10.0.0.0/24"), cloud.outside
    router = cloud.router(red, gateway=public)
    web, db = cloud.guest(red, on="hv3", name="web"), cloud.guest(red, on="hv3")
    floating, shared = cloud.floating_ip(public, web), cloud.floating_ip(public, project_id=red["project_id"])
    cloud.forward(shared, "udp", PORT, db, PORT)
    wire = cloud.capture("public")

    cloud.update(floating, qos_policy_id=slow)
    assert web.pings(outside.ip)
    assert marks(web, outside, wire) == (10, 10)
    assert limited(web, outside)
    assert limited(outside, web, floating.ip)
    assert not limited(web, db)
    assert not limited(db, outside)
    story = cloud.baryon("trace", "web", outside.ip).stdout
    assert (
        f"holds what floating IP {floating.ip} sends to 4 kbit/s" in story
        and "marks it with DSCP 10" in story
    )

    cloud.update(floating, qos_policy_id=None)
    cloud.update(shared, qos_policy_id=slow)
    assert limited(outside, db, shared.ip)
    assert replies_limited(outside, db, shared.ip)
    assert not limited(db, outside)

    cloud.update(router, **gateway_with(public.id, slow))
    assert limited(db, outside)
    assert replies_limited(db, outside, outside.ip)
    assert not limited(web, outside)

    cloud.update(public, qos_policy_id=slow)
    assert limited(web, outside)


def test_the_longest_path_recirculates_no_more_under_every_rule(cloud):
    public, red = cloud.public(), cloud.network("10.0.0.0/24")
    node = translator(cloud, cloud.router(red, gateway=public))
    web, db = cloud.guest(red, on=node), cloud.guest(red, on=node)
    ours, theirs = cloud.floating_ip(public, web), cloud.floating_ip(public, db)
    assert web.tcp(db, address=theirs.ip, size=1000) == ours.ip
    without = recirculations(cloud, node)

    every_rule = policy(cloud.api, *both_ways(max_kbps=10_000), *both_ways(max_kpps=10), {"dscp_mark": 26})
    for network in (red, public):
        cloud.update(network, qos_policy_id=every_rule)

    assert web.tcp(db, address=theirs.ip, size=1000) == ours.ip
    assert "meter(" in cloud.node(node).ovs.appctl("dpctl/dump-flows")
    assert recirculations(cloud, node) == without


@pytest.mark.kernel
@pytest.mark.parametrize("tunnel", ["vxlan", "geneve", "gre"])
def test_a_guests_own_mark_reaches_its_peer_and_not_the_underlay(cloud, tunnel):
    red = cloud.network("10.0.0.0/24", type=tunnel)
    web, db = cloud.guest(red, on="hv1"), cloud.guest(red, on="hv2")
    underlay = cloud.capture("underlay")
    assert web.pings(db.ip)

    assert marks(web, db, underlay, own=48) == (0, 48)
    cloud.update(web.port, qos_policy_id=policy(cloud.api, {"dscp_mark": 10}))
    assert marks(web, db, underlay, own=48) == (10, 10)
    assert trace(cloud, web.port.id, db.port.id)["delivered"]


def test_a_networks_policy_holds_a_vip_and_is_shown_only_where_it_applies(cloud):
    red = cloud.network("10.0.0.0/24")
    client, router = cloud.guest(red, on="hv3", qos_policy_id=policy(cloud.api)), cloud.router(red)
    dhcp, balancer = cloud.port(red, device_owner="network:dhcp"), Balancer(cloud, red)
    gold = policy(cloud.api, {"dscp_mark": 26})
    cloud.update(red, qos_policy_id=gold)
    seen, vip = client.capture(), socket.inet_aton(balancer.ip)

    assert client.pings(balancer.ip)

    assert dscp_of(seen.wait_for(lambda frame: frame[26:30] == vip)[14:]) == 26
    shown = {port["id"]: port["qos_network_policy_id"] for port in cloud.api.list("port")}
    interface = cloud.api.list("port", device_id=router.id)[0]["id"]
    assert [shown[each] for each in (balancer.port_id, dhcp.id, interface)] == [gold, None, None]
