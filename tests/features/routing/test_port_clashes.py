"""Connections from one source port, which the instance would see as one."""

import itertools
import re

import pytest

from controller.lab.openvswitch import Datapath
from tests.features.loadbalancer.support import TCP, UDP, Call, Echo
from tests.features.routing.test_nat import Site, ports_tracked
from tests.support.asking import trace
from tests.support.routing import EXPIRED, FAR, NO_LISTENER, UPSTREAM, add_route, error_for

_source_ports = itertools.count(20000)


def served_at_once(client, echo, kind, *destinations):
    """A connected socket takes replies from the address and port that it dialled, and no other."""
    source_port, calls = next(_source_ports), []
    for destination in destinations:
        calls.append(Call(client, kind, *destination, source_port=source_port))
        if [each.ask() for each in reversed(calls)] != [(echo.name, UPSTREAM)] * len(calls):
            return False
    return True


def has_null_snat(cloud):
    version = re.search(r"(\d+)\.(\d+)", cloud.node("hv1").ovs.appctl("version")).groups()
    return cloud.lab.plan.datapath is Datapath.SYSTEM or tuple(map(int, version)) >= (3, 3)


@pytest.mark.kernel
def test_a_client_calls_a_fixed_address_and_a_translated_one_from_one_port(cloud):
    site = Site(cloud)
    cloud.update(site.router, external_gateway_info={"network_id": site.public.id, "enable_snat": False})
    add_route(cloud, site.outside, "10.0.0.0/24", site.router.ip)
    rules = [
        {"direction": "ingress", "protocol": each, "port_range_min": 5000, "port_range_max": 5001}
        for each in ("tcp", "udp")
    ]
    group = cloud.security_group({"direction": "egress"}, *rules)
    web, db = (cloud.guest(site.red, on="hv3", security_groups=[group.id]) for _ in range(2))
    own, shared = cloud.floating_ip(site.public, web), cloud.floating_ip(site.public)
    for protocol in ("tcp", "udp"):
        cloud.forward(shared, protocol, 6000, db, 5000)

    for guest, translated in ((web, (own.ip, 5000)), (db, (shared.ip, 6000))):
        assert site.outside.tcp(guest, 5001) == UPSTREAM
        echo, direct = Echo(cloud, guest, "echo"), (guest.ip, 5000)
        for kind in (UDP, TCP):
            assert served_at_once(site.outside, echo, kind, direct, translated)
            if has_null_snat(cloud):
                assert served_at_once(site.outside, echo, kind, translated, direct)
        assert error_for(site.outside, guest.ip, port=5001) == (NO_LISTENER, guest.ip, 0)
        assert trace(cloud, FAR, guest.ip, "tcp/5000")["verdict"].endswith("the reply comes back.")
        assert not site.outside.tcp(guest, 22)
        assert 22 not in ports_tracked(cloud, guest.ip)
    for port in (5000, 5001):
        assert error_for(site.outside, db.ip, ttl=1, port=port) == (EXPIRED, site.router.ip, 0)
        assert error_for(site.outside, web.ip, ttl=1, port=port).kind == EXPIRED
    assert db.tcp(site.outside) == db.udp(site.outside) == db.ip
    # Only the forwarded port costs the gateway an entry.
    entries = cloud.node(site.gateway).ovs.appctl("dpctl/dump-conntrack")
    assert set(re.findall(rf"orig=\(src=[\d.]+,dst={db.ip},sport=\d+,dport=(\d+)", entries)) == {"5000"}


@pytest.mark.kernel
def test_a_forwarded_connections_first_packet_has_a_source_port_of_its_own(cloud):
    site = Site(cloud)
    web, shared = cloud.guest(site.red, on="hv3"), cloud.floating_ip(site.public)
    for protocol in ("tcp", "udp"):
        cloud.forward(shared, protocol, "3000:3001", web, 5000)
    cloud.forward(shared, "udp", 7000, web, 7000)
    echo = Echo(cloud, web, "echo")

    for kind in (UDP, TCP):
        assert served_at_once(site.outside, echo, kind, (shared.ip, 3000), (shared.ip, 3001))

    # Peers that both listen and call on one port, as a VPN's do.
    peer = site.outside.socket(UDP, port=7000)
    inside = web.socket(UDP, port=7000)
    inside.sendto(b"out", (UPSTREAM, 7000))
    assert peer.recvfrom(10) == (b"out", (site.router.ip, 7000))
    peer.sendto(b"in", (shared.ip, 7000))
    inside.sendto(*inside.recvfrom(10))
    assert peer.recvfrom(10) == (b"in", (shared.ip, 7000))
