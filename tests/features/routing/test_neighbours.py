"""Hosts that the database cannot know: the upstream router, and strangers on a provider network."""

import socket
import time
from ipaddress import ip_network

import pytest
from os_ken.lib.packet.packet_utils import checksum

from controller.apps.routing.workers.frames import announcement
from controller.apps.routing.workers.resolver import SEARCHES_A_PROJECT, SEARCHES_A_SENDER, TRIES, TRY_SECONDS
from controller.lab.frames import datagram
from controller.lab.waiting import wait_until
from tests.support.asking import trace
from tests.support.frames import arp_request
from tests.support.routing import EXPIRED, error_for, nodes_knowing, translator


def is_arp_request(frame):
    return frame[12:14] == b"\x08\x06" and frame[21] == 1


def readdressed(frame, address):
    """Quicker than building a datagram. Conntrack drops a wrong checksum, and UDP may go without one."""
    start, addresses = frame[14:24], frame[26:30] + address.packed
    header = start + checksum(start + addresses).to_bytes(2) + addresses
    return frame[:14] + header + frame[34:40] + bytes(2) + frame[42:]


@pytest.mark.kernel
def test_a_stranger_is_resolved_once_for_every_node_and_no_packet_is_lost(cloud):
    red, wired = cloud.network("10.0.1.0/24"), cloud.network("10.0.2.0/24", type="flat", physnet="physnet1")
    cloud.router(red, wired)
    web, db = cloud.guest(red, on="hv2"), cloud.guest(red, on="hv3")
    stranger = cloud.stranger("physnet1", "10.0.2.200/24")
    stranger.host.netns.ip("route add default via 10.0.2.1")
    stranger.send(arp_request(stranger, stranger.ip))
    assert not nodes_knowing(cloud, stranger.mac)

    assert web.udp(stranger) == web.ip
    cloud.converge()
    seen = stranger.capture()
    assert db.udp(stranger) == db.ip
    assert not seen.matching(
        lambda frame: is_arp_request(frame) and frame[38:42] == socket.inet_aton(stranger.ip)
    )


def test_the_upstream_router_is_followed_to_a_new_mac_and_forgotten_when_silent(cloud):
    public = cloud.network(type="flat", physnet="public", **{"router:external": True})
    cloud.subnet(public, "192.0.2.0/24")
    upstream, red = cloud.stranger("public", "192.0.2.1/24"), cloud.network("10.0.0.0/24")
    router, web = cloud.router(red, gateway=public), cloud.guest(red, on="hv3")
    wait_until(lambda: nodes_knowing(cloud, upstream.mac), "the upstream router to be resolved unasked")

    def change_mac(mac, announced):
        upstream.host.netns.ip(f"link set dev eth0 address {mac}")
        upstream.send(*[arp_request(upstream, upstream.ip)] * announced)
        wait_until(lambda: nodes_knowing(cloud, mac), f"the entry to follow to {mac}", 20)
        cloud.converge()
        assert web.tcp(upstream) == router.ip

    change_mac("02:aa:bb:cc:dd:01", announced=True)
    cloud.reconfigure(neighbour_refresh=0.5)
    change_mac("02:aa:bb:cc:dd:02", announced=False)

    upstream.host.netns.ip("link set dev eth0 down")
    wait_until(lambda: not nodes_knowing(cloud, upstream.mac), "the silent entry to age out", 20)
    upstream.host.netns.ip("link set dev eth0 up")
    wait_until(lambda: web.pings(upstream.ip), "the upstream router to be found again", 20)


def test_a_scan_of_an_empty_network_harms_nobody(cloud):
    red, wired = cloud.network("10.0.0.0/24"), cloud.network("10.8.0.0/16", type="flat", physnet="physnet1")
    router = cloud.router(red, wired)
    scanner, web = cloud.guest(red, on="hv3"), cloud.guest(red, on="hv3")
    [interface] = cloud.api.list("port", device_id=router.id, network_id=red.id)
    stranger = cloud.stranger("physnet1", "10.8.255.200/16")
    stranger.host.netns.ip("route add default via 10.8.0.1")
    assert web.pings("10.0.0.1")
    tables, wire = cloud.tables(), cloud.capture("physnet1")
    probe = datagram((scanner.mac, scanner.ip), (interface["mac_address"], "10.8.0.0"), b"")
    targets = list(ip_network("10.8.0.0/16").hosts())[1:-100]

    def sought():
        """Without the router's announcements of itself."""
        return {frame[38:42] for frame in wire.matching(is_arp_request) if frame[28:32] != frame[38:42]}

    def scan(addresses):
        scanner.send(*(readdressed(probe, address) for address in addresses))

    began = time.monotonic()
    for start in range(0, len(targets), 8192):
        scan(targets[start : start + 8192])
        assert web.pings("10.0.0.1")
    wait_until(lambda: scan(targets[:10]) or sought(), "the router to ask")
    assert cloud.tables() == tables
    # A search that is given up makes room for another.
    assert len(sought()) <= SEARCHES_A_SENDER * (1 + (time.monotonic() - began) // (TRIES * TRY_SECONDS))

    scan(targets[:100])
    assert error_for(web, stranger.ip, ttl=1).kind == EXPIRED
    assert web.udp(stranger) == web.ip


def test_a_project_that_scans_under_many_macs_leaves_the_others_their_searches(cloud):
    public = cloud.network(type="flat", physnet="public", **{"router:external": True})
    cloud.subnet(public, "10.8.0.0/16")
    red, blue = cloud.network("10.0.0.0/24", port_security_enabled=False), cloud.network("10.0.0.0/24")
    greedy, quiet = (cloud.router(each, gateway=public) for each in (red, blue))
    gateway = translator(cloud, greedy)
    scanners, web = [cloud.guest(red, on=gateway) for _ in range(6)], cloud.guest(blue, on="hv3")
    [interface] = cloud.api.list("port", device_id=greedy.id, network_id=red.id)
    stranger, wire = cloud.stranger("public", "10.8.255.200/16"), cloud.capture("public")
    probes = [
        [
            datagram(
                (f"02:00:00:00:{n:02x}:{m:02x}", each.ip), (interface["mac_address"], f"10.8.{n}.{m}"), b""
            )
            for m in range(1, 51)
        ]
        for n, each in enumerate(scanners, 1)
    ]

    def sought():
        asked = {socket.inet_ntoa(frame[38:42]) for frame in wire.matching(is_arp_request)}
        return {each for each in asked if 1 <= int(each.split(".")[2]) <= len(scanners)}

    for scanner, frames in zip(scanners, probes, strict=True):
        scanner.send(*frames)
    wait_until(lambda: len(sought()) >= SEARCHES_A_PROJECT, "the project's share to be used up")
    assert web.udp(stranger) == quiet.ip
    assert len(sought()) == SEARCHES_A_PROJECT


def test_a_guest_without_port_security_is_followed_to_another_mac_and_back(cloud):
    front, back = cloud.network("10.0.1.0/24", "fd00:1::/64"), cloud.network("10.0.2.0/24", "fd00:2::/64")
    cloud.router(front, back)
    web = cloud.guest(front, "10.0.1.5", "fd00:1::5", on="hv1", port_security_enabled=False)
    beside, routed = cloud.guest(front, "10.0.1.6", "fd00:1::6", on="hv2"), cloud.guest(back, on="hv3")
    assert routed.tcp(web)

    for mac in ("02:aa:bb:cc:dd:07", web.mac):
        web.host.netns.ip(f"link set dev eth0 address {mac}")
        web.send(*(announcement(mac, address) for address in ("10.0.1.5", "fd00:1::5", beside.ip)))
        beside.forget_neighbours()
        for caller in (beside, routed):
            for address in ("10.0.1.5", "fd00:1::5"):
                wait_until(lambda: caller.pings(address), f"{caller} to reach {address} at {mac}")  # noqa: B023
            assert trace(cloud, caller.port.id, web.port.id)["verdict"].endswith("the reply comes back.")
        # An address with port security stays its owner's.
        assert routed.tcp(beside)
