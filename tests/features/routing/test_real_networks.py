"""Set-ups that are common in real networks and that a router's plain case does not cover."""

import os
import socket
from contextlib import suppress

import pytest

from controller.apps.routing.workers.fragmenter import UNTOLD_PACKETS
from controller.lab.waiting import wait_until
from tests.features.routing.test_nat import Site, ports_tracked
from tests.support.asking import ask, trace
from tests.support.frames import mac_bytes, marker
from tests.support.routing import FAR, TOO_BIG, UPSTREAM, add_route, error_for, nodes_knowing

_IP_MTU_DISCOVER, _NEVER_SET_DF = 10, 0


def comes_back(cloud, *question):
    return trace(cloud, *question)["verdict"].endswith("the reply comes back.")


@pytest.mark.kernel
def test_without_snat_a_guest_with_a_floating_ip_is_reached_at_both_addresses(cloud):
    site = Site(cloud)
    cloud.update(site.router, external_gateway_info={"network_id": site.public.id, "enable_snat": False})
    add_route(cloud, site.outside, "10.0.0.0/24", site.router.ip)
    group = cloud.security_group(
        {"direction": "egress"},
        *({"direction": "ingress", "protocol": each} for each in ("udp", "icmp")),
        {"direction": "ingress", "protocol": "tcp", "port_range_min": 80, "port_range_max": 80},
    )
    far = cloud.guest(site.red, on="hv3", security_groups=[group.id])
    near = cloud.guest(site.red, on=site.gateway, port_security_enabled=False)
    floating = {guest: cloud.floating_ip(site.public, guest).ip for guest in (far, near)}

    for guest, floating_ip in floating.items():
        for address in (guest.ip, floating_ip):
            assert (
                site.outside.tcp(guest, address=address)
                == site.outside.udp(guest, address=address)
                == UPSTREAM
            )
            assert site.outside.pings(address)
            assert comes_back(cloud, FAR, address, "tcp/80")
        assert guest.tcp(site.outside) == floating_ip
    site.outside.host.netns.ip(f"route replace 10.0.0.0/24 via {site.router.ip} mtu 1400")
    assert site.outside.udp(far, size=4000) == UPSTREAM
    assert not site.outside.tcp(far, 22)
    assert 22 not in ports_tracked(cloud, far.ip)

    cloud.update(site.router, external_gateway_info={"network_id": site.public.id, "enable_snat": True})
    assert not site.outside.tcp(far)


@pytest.mark.kernel
def test_a_floating_ip_works_through_a_forwarding_guest_on_another_node(cloud):
    site = Site(cloud)
    web = cloud.guest(site.red, on="hv3")
    floating_ip = cloud.floating_ip(site.public, web)
    for node in (site.spare, site.gateway):
        hop = cloud.guest(site.red, on=node, port_security_enabled=False)
        quiet = {f"ipv4/conf/{each}/send_redirects": 0 for each in ("all", "eth0")}
        hop.host.netns.sysctl({"ipv4/ip_forward": 1, **quiet})
        web.host.netns.ip(f"route replace default via {hop.ip}")
        seen = hop.capture()

        assert web.tcp(site.outside, address=FAR) == web.udp(site.outside) == floating_ip.ip
        assert site.outside.tcp(web, address=floating_ip.ip) == UPSTREAM
        assert seen.matching(socket.inet_aton(FAR))
        assert hop.tcp(site.outside) == site.router.ip

    routes = [{"destination": "0.0.0.0/0", "nexthop": hop.ip}]
    cloud.api.update("subnet", web.port["fixed_ips"][0]["subnet_id"], host_routes=routes)
    cloud.converge()
    assert "The reply goes to" in trace(cloud, FAR, floating_ip.ip)["verdict"]


@pytest.mark.kernel
def test_forwarded_ranges_lead_each_port_to_its_own_and_a_stream_follows_a_change(cloud):
    site = Site(cloud)
    rule = {"direction": "ingress", "protocol": "tcp", "port_range_min": 1, "port_range_max": 7001}
    web = cloud.guest(site.red, on="hv3", security_groups=[cloud.security_group(rule).id])
    first, second = cloud.guest(site.red, on="hv3"), cloud.guest(site.red, on=site.spare)
    shared = cloud.floating_ip(site.public)
    for outside, inside in (("1000:2999", "1000:2999"), ("3000:3009", 80), ("6005:6007", "7000:7002")):
        cloud.forward(shared, "tcp", outside, web, inside)

    for called, reached in ((1000, 1000), (2999, 2999), (3000, 80), (3009, 80), (6005, 7000), (6006, 7001)):
        assert site.outside.tcp(web, reached, shared.ip, dialled_port=called) == UPSTREAM
    for called, reached in ((999, 999), (3010, 80), (6007, 7002)):
        assert not site.outside.tcp(web, reached, shared.ip, dialled_port=called)
    assert [comes_back(cloud, FAR, shared.ip, f"tcp/{port}") for port in (2000, 6006, 6007)] == [
        True,
        True,
        False,
    ]

    forwarding = cloud.forward(shared, "udp", 5000, first, 5001)
    stream = site.outside.socket(socket.SOCK_DGRAM)
    stream.connect((shared.ip, 5000))
    listeners = {guest: guest.socket(socket.SOCK_DGRAM, port=5001) for guest in (first, second)}

    def echoed_by(guest):
        with suppress(TimeoutError):
            stream.send(message := marker())
            listeners[guest].sendto(*listeners[guest].recvfrom(100))
            return stream.recv(100) == message

    assert echoed_by(first) and echoed_by(first)
    for guest in (second, first):
        body = {"port_forwarding": {"internal_port_id": guest.port.id}}
        cloud.api.call("PUT", f"/v2.0/floatingips/{shared.id}/port_forwardings/{forwarding['id']}", body)
        cloud.converge()
        assert any(echoed_by(guest) for _ in range(3))


def arrives_without_df(sender, receiver, address, size, options=b""):
    listener, client = receiver.socket(socket.SOCK_DGRAM), sender.socket(socket.SOCK_DGRAM)
    client.setsockopt(socket.SOL_IP, _IP_MTU_DISCOVER, _NEVER_SET_DF)
    client.setsockopt(socket.SOL_IP, socket.IP_OPTIONS, options)
    client.sendto(message := os.urandom(size), (address, listener.getsockname()[1]))
    with suppress(TimeoutError):
        return listener.recv(size) == message


@pytest.mark.kernel
def test_a_packet_without_df_enters_a_smaller_network_in_fragments(cloud):
    site = Site(cloud, mtu=1300)
    wide, twin = (cloud.network(f"10.0.{n}.0/24", project_id=site.red["project_id"]) for n in (1, 2))
    for network in (wide, twin):
        [subnet_id] = cloud.api.get("network", network.id)["subnets"]
        cloud.act(site.router, "add_router_interface", subnet_id=subnet_id)
    web, db = cloud.guest(site.red, on="hv3"), cloud.guest(wide, on=site.spare)
    beside, peer = cloud.guest(site.red, on=site.spare), cloud.guest(twin, on=site.spare)
    floating_ip = cloud.floating_ip(site.public, web)

    def measures(sender, receiver):
        switch = cloud.node(site.spare).ovs
        switch.appctl("dpctl/del-flows")
        assert sender.udp(receiver)
        return "check_pkt_len" in switch.appctl("dpctl/dump-flows")

    def too_big():
        return sum(row["packets"] for row in ask(cloud, "drops")["drops"] if row["reason"] == "too_big")

    assert (measures(db, peer), measures(db, beside)) == (False, True)
    dropped = too_big()
    assert arrives_without_df(db, web, web.ip, 1400)
    assert arrives_without_df(db, web, web.ip, 1400, options=bytes([7, 7, 4, 0, 0, 0, 0, 0]))
    assert arrives_without_df(site.outside, web, floating_ip.ip, 1472)
    assert too_big() == dropped
    assert " mtu " not in db.run("ip", "route", "get", web.ip)

    # A sender that goes on is told, and so leaves the slow path.
    def is_told():
        client = db.socket(socket.SOCK_DGRAM)
        client.setsockopt(socket.SOL_IP, _IP_MTU_DISCOVER, _NEVER_SET_DF)
        for _ in range(2 * UNTOLD_PACKETS):
            client.sendto(bytes(1400), (web.ip, 9))
        return " mtu 1300" in db.run("ip", "route", "get", web.ip)

    wait_until(is_told, "the sender to learn the MTU")
    # Fragments are cut again. Userspace conntrack on the routing node cannot rejoin them: it loses one.
    assert arrives_without_df(peer, web, web.ip, 4000)
    assert any(arrives_without_df(site.outside, web, floating_ip.ip, 4000) for _ in range(2))
    peer.host.netns.ip("route flush cache")
    assert error_for(peer, web.ip, size=1301) == (TOO_BIG, "10.0.2.1", 1300)
    assert "without the DF bit" in trace(cloud, peer.port.id, web.port.id, size=1301)["verdict"]


@pytest.mark.parametrize("address", ["10.0.{}.{}".format, "fd00:{}::{}".format], ids=["ipv4", "ipv6"])
def test_next_hops_share_connections_and_one_that_goes_moves_only_its_own(cloud, address):
    length = 64 if ":" in address(0, 0) else 24
    front = cloud.network(f"{address(1, 0)}/{length}")
    back = cloud.network(f"{address(2, 0)}/{length}", type="flat", physnet="physnet1")
    router, web = cloud.router(front, back), cloud.guest(front, on="hv3")
    hops = [cloud.guest(back, address(2, 5 + n), on=f"hv{n + 1}") for n in range(2)]
    hops.append(cloud.stranger("physnet1", f"{address(2, 200)}/{length}"))
    seen, macs = {hop.ip: hop.capture() for hop in hops}, {hop.ip: mac_bytes(hop.mac) for hop in hops}
    # Nobody has the last of these.
    routes = [
        {"destination": f"{address(9, 0)}/{length}", "nexthop": via} for via in (*seen, address(2, 201))
    ]
    cloud.update(router, routes=routes)
    clients = [web.socket(socket.SOCK_DGRAM, web.ip, 20000 + n) for n in range(40)]

    def was_sent_to(via, mark):
        """The stranger also sees what the wire floods to a hop that has yet to speak."""
        return any(frame[:6] == macs[via] for frame in seen[via].matching(mark))

    def paths():
        marks = [marker() for _ in clients]
        for client, mark in zip(clients, marks, strict=True):
            client.sendto(mark, (address(9, 1), 9))

        def taken():
            ways = [[via for via in seen if was_sent_to(via, mark)] for mark in marks]
            return all(ways) and [via for [via] in ways]

        return wait_until(taken, "each datagram to reach a next hop")

    wait_until(lambda: "hv3" in nodes_knowing(cloud, hops[2].mac), "the hop without a port to be probed")
    cloud.converge()
    before = paths()
    assert set(before) == set(seen) and paths() == before
    assert "spreads connections" in str(trace(cloud, web.port.id, address(9, 1))["request"])

    del seen[gone := hops[0].ip]
    cloud.unplug(hops[0])
    after = paths()
    assert all(old in (new, gone) for old, new in zip(before, after, strict=True))
    cloud.delete(hops[0].port)
    cloud.update(router, routes=routes[1:])
    assert paths() == after
