"""Source NAT, floating IPs and port forwarding, with real packets."""

import re
import socket

import pytest

from controller.lab.waiting import wait_until
from tests.features.firewall.support import allow, firewall, interfaces
from tests.features.qos import support as qos
from tests.support.asking import ask
from tests.support.frames import marker
from tests.support.routing import (
    EXPIRED,
    FAR,
    NO_LISTENER,
    TOO_BIG,
    UPSTREAM,
    add_address,
    add_route,
    error_for,
    fragmented_udp,
    nodes_knowing,
    recirculations,
    send_datagram,
    traceroute,
    translator,
    translators,
)


class Site:
    """A tenant's network behind a router. hv3 is never its gateway node."""

    def __init__(self, cloud, **fields):
        self.public, self.red = cloud.public(), cloud.network("10.0.0.0/24", **fields)
        self.router = cloud.router(self.red, gateway=self.public)
        self.gateway = translator(cloud, self.router)
        self.spare = {"hv1": "hv2", "hv2": "hv1"}[self.gateway]
        self.outside = cloud.outside
        add_address(cloud, self.outside, f"{FAR}/32")


@pytest.fixture
def site(cloud):
    return Site(cloud)


def announcements(capture, address):
    packed = socket.inet_aton(address)
    return capture.matching(
        lambda frame: frame[12:14] == b"\x08\x06" and frame[28:32] == frame[38:42] == packed
    )


def wait_for_announcements(capture, address):
    wait_until(lambda: len(announcements(capture, address)) >= 3, f"three announcements of {address}", 15)


@pytest.mark.kernel
def test_guests_reach_the_outside_as_their_router_and_cannot_be_called(cloud, site):
    blue = cloud.network("10.0.0.0/24", type="vlan", physnet="physnet1")
    blue_router = cloud.router(blue, gateway=site.public)
    near, far = (cloud.guest(site.red, on=node) for node in (site.gateway, "hv3"))
    twin = cloud.guest(blue, far.ip, on="hv3")
    add_route(cloud, site.outside, "10.0.0.0/24", site.router.ip)

    for guest, router in ((near, site.router), (far, site.router), (twin, blue_router)):
        assert guest.tcp(site.outside) == guest.tcp(site.outside, address=FAR) == router.ip
        assert fragmented_udp(guest, site.outside) == router.ip
        assert guest.pings(FAR)
        assert guest.pings(router.ip)
    assert site.outside.pings(site.router.ip)
    assert far.capture().never_sees(send_datagram(site.outside, far.ip))
    assert not site.outside.tcp(far, address=site.router.ip)

    cloud.update(site.router, external_gateway_info={"network_id": site.public.id, "enable_snat": False})
    assert far.tcp(site.outside) == far.ip
    assert site.outside.tcp(far) == UPSTREAM


@pytest.mark.kernel
def test_a_floating_ip_works_both_ways_and_bypasses_the_gateway(cloud, site):
    web, db = (cloud.guest(site.red, on="hv3") for _ in range(2))
    floating_ip = cloud.floating_ip(site.public, web)

    assert cloud.status(floating_ip) == "ACTIVE"
    assert site.outside.tcp(web, address=floating_ip.ip) == UPSTREAM
    assert fragmented_udp(site.outside, web, address=floating_ip.ip) == UPSTREAM
    assert web.tcp(site.outside, address=FAR) == floating_ip.ip

    at_gateway = [cloud.capture(wire, at=site.gateway) for wire in ("underlay", "public")]
    at_web, at_outside = web.capture(), site.outside.capture()
    inward, outward, by_snat = (
        send_datagram(sender, address)
        for sender, address in ((site.outside, floating_ip.ip), (web, FAR), (db, FAR))
    )
    for capture, mark in ((at_web, inward), (at_outside, outward), *((each, by_snat) for each in at_gateway)):
        capture.wait_for(mark)
    assert not [mark for mark in (inward, outward) for capture in at_gateway if capture.matching(mark)]


def test_a_floating_ip_is_on_the_gateway_when_its_guests_node_has_no_way_out(cloud, site):
    [hv3] = cloud.api.list("node", name="hv3")
    cloud.api.update(
        "node", hv3["id"], bridge_mappings=[{"physical_network": "physnet1", "bridge": "br-vlan"}]
    )
    web = cloud.guest(site.red, on="hv3")
    floating_ip = cloud.floating_ip(site.public, web)

    assert translator(cloud, floating_ip) == site.gateway
    assert site.outside.tcp(web, address=floating_ip.ip) == UPSTREAM
    assert web.tcp(site.outside) == floating_ip.ip


def test_a_mapping_to_a_bridge_that_is_not_there_cuts_nobody_off(cloud, site):
    [hv3] = cloud.api.list("node", name="hv3")
    cloud.api.update("node", hv3["id"], bridge_mappings=[])
    wire = cloud.network("10.0.1.0/24", type="vlan", project_id=site.red["project_id"])
    cloud.act(
        site.router,
        "add_router_interface",
        port_id=cloud.port(wire, "10.0.1.1", port_security_enabled=False).id,
    )
    web, db = cloud.guest(site.red, on="hv3"), cloud.guest(wire, on=site.gateway)
    floating_ip = cloud.floating_ip(site.public, web)

    mistyped = [each | {"bridge": f"{each['bridge']}x"} for each in hv3["bridge_mappings"]]
    cloud.api.update("node", hv3["id"], bridge_mappings=mistyped)
    cloud.converge()
    assert translator(cloud, floating_ip) == site.gateway
    assert (site.outside.tcp(web, address=floating_ip.ip), web.tcp(db)) == (UPSTREAM, web.ip)

    cloud.api.update("node", hv3["id"], bridge_mappings=hv3["bridge_mappings"])
    wait_until(lambda: translators(cloud)[floating_ip.ip] == {"hv3"}, "the address to go to its guest's node")


def test_a_router_leaves_a_gateway_without_its_bridge_and_is_not_drained_onto_it(cloud, site):
    web = cloud.guest(site.red, on="hv3")

    cloud.baryon("node", "set", site.gateway, "--bridge-mapping", "public:br-exx", "--force")
    wait_until(lambda: translators(cloud).get(site.router.ip) == {site.spare}, "the router to move")
    cloud.baryon("node", "set", site.spare, "--drain")
    cloud.converge()

    assert translator(cloud, site.router) == site.spare
    assert web.tcp(site.outside) == site.router.ip


def test_a_floating_ip_leads_through_an_inner_router(cloud, site):
    inside = cloud.network("10.0.1.0/24")
    inner = cloud.router(inside)
    cloud.act(inner, "add_router_interface", port_id=cloud.port(site.red, "10.0.0.9").id)
    cloud.update(inner, routes=[{"destination": "0.0.0.0/0", "nexthop": "10.0.0.1"}])
    cloud.update(site.router, routes=[{"destination": "10.0.1.0/24", "nexthop": "10.0.0.9"}])
    web, db = (cloud.guest(inside, on="hv3") for _ in range(2))
    floating_ip = cloud.floating_ip(site.public, web, router_id=site.router.id)

    assert (cloud.status(floating_ip), translator(cloud, floating_ip)) == ("ACTIVE", site.gateway)
    assert site.outside.tcp(web, address=floating_ip.ip) == UPSTREAM
    assert (web.tcp(site.outside), db.tcp(site.outside)) == (floating_ip.ip, site.router.ip)
    cloud.update(floating_ip)
    assert web.capture().never_sees(send_datagram(site.outside, floating_ip.ip))
    assert web.tcp(site.outside) == site.router.ip


def test_a_floating_ip_is_repointed_and_released_under_traffic_and_announced_each_time(cloud, site):
    web, db = cloud.guest(site.red, on="hv3"), cloud.guest(site.red, on=site.spare)
    floating_ip = cloud.floating_ip(site.public, web)

    with site.outside.keeps_pinging(floating_ip.ip) as ping:
        for guest, node in ((db, site.spare), (web, "hv3")):
            said, seen = cloud.capture_from(node, "public"), guest.capture()
            cloud.update(floating_ip, port_id=guest.port.id)
            wait_for_announcements(said, floating_ip.ip)
            seen.wait_for(lambda frame: frame[23] == socket.IPPROTO_ICMP)
            assert guest.tcp(site.outside) == floating_ip.ip
        assert db.tcp(site.outside) == site.router.ip
        cloud.update(floating_ip, port_id=None)
        assert web.capture().never_sees(socket.inet_aton(UPSTREAM))

    assert 0 < ping.lost < ping.sent / 2
    assert cloud.status(floating_ip) == "DOWN"
    assert web.tcp(site.outside) == site.router.ip


def test_a_floating_ip_follows_its_guest_to_another_node(cloud, site):
    web = cloud.guest(site.red, on="hv3")
    floating_ip = cloud.floating_ip(site.public, web)
    assert site.outside.pings(floating_ip.ip)

    said = cloud.capture_from(site.spare, "public")
    cloud.unplug(web)
    web = cloud.plug(web.port, site.spare)

    wait_for_announcements(said, floating_ip.ip)
    assert site.outside.tcp(web, address=floating_ip.ip) == UPSTREAM


def test_a_gateway_that_moves_is_announced_and_on_the_way_back_too(cloud, site):
    web = cloud.guest(site.red, on="hv3")
    ids = {node["name"]: node["id"] for node in cloud.api.list("node")}

    for old, new in ((site.gateway, site.spare), (site.spare, site.gateway)):
        said = cloud.capture_from(new, "public")
        cloud.api.update("node", ids[new], gateway=True)
        cloud.api.update("node", ids[old], gateway=False)
        wait_for_announcements(said, site.router.ip)
        cloud.converge()
        assert translator(cloud, site.router) == new
        assert web.tcp(site.outside) == site.router.ip


@pytest.mark.kernel
@pytest.mark.parametrize("snat", [True, False], ids=["snat", "plain"])
def test_a_floating_ip_answers_its_neighbours_and_its_own_guest(cloud, site, snat):
    cloud.update(site.router, external_gateway_info={"network_id": site.public.id, "enable_snat": snat})
    web, beside, plain = (cloud.guest(site.red, on="hv3") for _ in range(3))
    away = cloud.guest(site.red, on=site.spare)
    floating = {guest: cloud.floating_ip(site.public, guest).ip for guest in (web, beside, away)}

    # A connected socket takes replies from the address that it dialled, and no other.
    for caller in (web, beside, away, plain):
        seen_as = floating.get(caller, site.router.ip)
        assert caller.tcp(web, address=floating[web]) == caller.udp(web, address=floating[web]) == seen_as


@pytest.mark.kernel
def test_the_longest_path_recirculates_at_most_five_times(cloud, site):
    narrow = cloud.network("10.0.1.0/24", mtu=1300, project_id=site.red["project_id"])
    [subnet_id] = cloud.api.get("network", narrow.id)["subnets"]
    cloud.act(site.router, "add_router_interface", subnet_id=subnet_id)
    group = cloud.security_group(*({"direction": way, "protocol": "tcp"} for way in ("ingress", "egress")))
    web, db = (cloud.guest(each, on=site.gateway, security_groups=[group.id]) for each in (site.red, narrow))
    ours, theirs = (cloud.floating_ip(site.public, guest) for guest in (web, db))

    assert web.tcp(db, address=theirs.ip, size=1000) == ours.ip
    assert 4 <= recirculations(cloud, site.gateway) <= 5

    # With QoS, metering and firewalls wherever they can be, and by a port forwarding too.
    forwarding = cloud.floating_ip(site.public, project_id=site.red["project_id"])
    cloud.forward(forwarding, "tcp", 8080, beside := cloud.guest(narrow, on=site.gateway), 80)
    ports = [*interfaces(cloud, site.router), web.port.id, db.port.id, beside.port.id]
    limits = *qos.both_ways(max_kbps=100_000), *qos.both_ways(max_kpps=100)
    marking, limiting = qos.policy(cloud.api, *limits, {"dscp_mark": 26}), qos.policy(cloud.api, *limits)
    for network in (site.red, narrow):
        cloud.update(network, qos_policy_id=marking)
    for address in (ours, theirs, forwarding):
        cloud.update(address, qos_policy_id=limiting)
    cloud.update(site.router, **qos.gateway_with(site.public.id, limiting))
    label = cloud.create("metering_label", shared=True)
    for way in ("ingress", "egress"):
        cloud.create(
            "metering_label_rule", metering_label_id=label.id, direction=way, remote_ip_prefix="0.0.0.0/0"
        )
    firewall(cloud, ports, ingress=[allow("tcp"), allow("udp")], egress=[allow("tcp"), allow("udp")])
    assert web.tcp(db, address=theirs.ip, size=1000) == ours.ip
    assert web.tcp(web, address=ours.ip, size=1000) == ours.ip
    assert web.tcp(beside, address=forwarding.ip, dialled_port=8080, size=1000) == ours.ip
    assert beside.tcp(web, address=ours.ip, size=1000) == site.router.ip
    assert recirculations(cloud, site.gateway) == 5

    # A first datagram passes conntrack once more, since its source port may clash.
    cloud.forward(forwarding, "udp", 5000, beside, 5000)
    assert beside.udp(beside, address=forwarding.ip) == site.router.ip
    assert recirculations(cloud, site.gateway) == 6


@pytest.mark.kernel
def test_traceroute_and_path_mtu_discovery_work_through_nat(cloud):
    site = Site(cloud, mtu=1300)
    web, db = (cloud.guest(site.red, on="hv3") for _ in range(2))
    floating_ip = cloud.floating_ip(site.public, web)
    upstream = cloud.stranger("public", "203.0.113.2/24")
    upstream.host.netns.sysctl({"ipv4/ip_forward": 1, "ipv4/conf/all/send_redirects": 0})
    upstream.host.netns.sysctl({"ipv4/conf/eth0/send_redirects": 0, "ipv4/icmp_ratelimit": 0})
    upstream.host.netns.ip(f"route add {FAR} via {UPSTREAM} mtu lock 1000")
    cloud.update(site.router, routes=[{"destination": f"{FAR}/32", "nexthop": upstream.ip}])

    for guest in (web, db):
        assert traceroute(guest, FAR) == ["10.0.0.1", upstream.ip, FAR]
        assert error_for(guest, FAR, size=1001) == (TOO_BIG, upstream.ip, 1000)
        assert site.outside.tcp(web, address=floating_ip.ip) and guest.tcp(site.outside, address=FAR)
    assert error_for(site.outside, floating_ip.ip, ttl=1) == (EXPIRED, floating_ip.ip, 0)
    assert error_for(site.outside, floating_ip.ip, ttl=2) == (NO_LISTENER, floating_ip.ip, 0)
    assert error_for(site.outside, floating_ip.ip, size=1301) == (TOO_BIG, floating_ip.ip, 1300)

    # A datagram that answers a guest behind SNAT is told the path's MTU as well.
    listener, caller = (host.socket(socket.SOCK_DGRAM) for host in (site.outside, db))
    caller.sendto(b"hello", (UPSTREAM, listener.getsockname()[1]))
    listener.connect(listener.recvfrom(5)[1])
    listener.send(bytes(1400))
    wait_until(lambda: " mtu 1300" in site.outside.run("ip", "route", "get", site.router.ip), "the MTU", 10)


@pytest.mark.kernel
@pytest.mark.parametrize("snat", [True, False], ids=["snat", "plain"])
def test_forwarded_ports_lead_to_their_guests_and_no_others_do(cloud, site, snat):
    cloud.update(site.router, external_gateway_info={"network_id": site.public.id, "enable_snat": snat})
    web, dns = cloud.guest(site.red, on="hv3"), cloud.guest(site.red, on=site.gateway)
    shared = cloud.floating_ip(site.public)
    forwarding = cloud.forward(shared, "tcp", 8080, web, 80)
    cloud.forward(shared, "udp", 8080, dns, 53)

    assert cloud.status(shared) == "ACTIVE"
    assert site.outside.tcp(web, 80, shared.ip, dialled_port=8080) == UPSTREAM
    assert site.outside.udp(dns, 53, shared.ip, dialled_port=8080) == UPSTREAM
    for caller in (dns, web):
        assert caller.tcp(web, 80, shared.ip, dialled_port=8080) == site.router.ip
    assert error_for(site.outside, shared.ip, port=53) == (NO_LISTENER, shared.ip, 0)
    assert not site.outside.tcp(web, 80, shared.ip)

    cloud.api.call("DELETE", f"/v2.0/floatingips/{shared.id}/port_forwardings/{forwarding['id']}")
    cloud.converge()
    assert not site.outside.tcp(web, 80, shared.ip, dialled_port=8080)
    assert site.outside.udp(dns, 53, shared.ip, dialled_port=8080) == UPSTREAM


def ports_tracked(cloud, address):
    """The ports at this address that any node's conntrack has an entry for."""
    entries = "".join(cloud.node(node).ovs.appctl("dpctl/dump-conntrack") for node in cloud.lab.nodes)
    pattern = rf"orig=\(src=[\d.]+,dst={re.escape(address)},sport=\d+,dport=(\d+)\)"
    return set(map(int, re.findall(pattern, entries)))


def refusals(cloud):
    return sum(row["packets"] for row in ask(cloud, "drops")["drops"] if row["reason"] == "no_ingress_rule")


@pytest.mark.kernel
@pytest.mark.parametrize("way", ["floating", "floating-at-gateway", "forwarded"])
def test_nat_commits_only_what_security_groups_allow(cloud, site, way):
    if way == "floating-at-gateway":
        cloud.api.update(
            "node", "hv3", bridge_mappings=[{"physical_network": "physnet1", "bridge": "br-vlan"}]
        )
    friends = cloud.create("address_group", addresses=[f"{UPSTREAM}/32"])
    group = cloud.security_group(
        {"direction": "ingress", "protocol": "tcp", "port_range_min": 80, "port_range_max": 80}
    )
    cloud.rule(
        group, protocol="udp", port_range_min=53, port_range_max=54, remote_address_group_id=friends.id
    )
    web = cloud.guest(site.red, on="hv3", security_groups=[group.id])
    if way == "forwarded":
        address, shift = cloud.floating_ip(site.public), 8000
        for protocol, port in (("tcp", 80), ("tcp", 22), ("udp", 53), ("udp", 54), ("udp", 55)):
            cloud.forward(address, protocol, port + shift, web, port)
    else:
        address, shift = cloud.floating_ip(site.public, web), 0
    stranger = cloud.stranger("public", "203.0.113.2/24")
    for node in cloud.lab.nodes:
        cloud.node(node).ovs.appctl("dpctl/flush-conntrack")
    refused = refusals(cloud)

    for port in range(20, 60):
        stranger.socket(socket.SOCK_DGRAM).sendto(b"anyone?", (address.ip, port + shift))
    assert not site.outside.tcp(web, 22, address.ip, dialled_port=22 + shift)
    assert not site.outside.udp(web, 55, address.ip, dialled_port=55 + shift, size=4000)
    wait_until(lambda: refusals(cloud) >= refused + 4, "the scan to be counted at the port")
    assert not ports_tracked(cloud, address.ip)

    assert site.outside.tcp(web, 80, address.ip, dialled_port=80 + shift) == UPSTREAM
    assert error_for(site.outside, address.ip, port=54 + shift) == (NO_LISTENER, address.ip, 0)
    # Fragments that fit the tunnel. On the userspace datapath they cannot open a forwarded connection.
    site.outside.host.netns.ip(f"route add {address.ip} dev eth0 mtu 1400")
    cloud.cleanup.callback(site.outside.host.netns.ip, f"route delete {address.ip}")
    listener, caller = web.socket(socket.SOCK_DGRAM, "0.0.0.0", 53), site.outside.socket(socket.SOCK_DGRAM)
    for size in (100, 4000) if way == "forwarded" else (4000, 4000):
        caller.sendto(message := marker(size), (address.ip, 53 + shift))
        assert listener.recv(size) == message
    assert ports_tracked(cloud, address.ip) == {port + shift for port in (53, 54, 80)}

    cloud.rule(group, protocol="tcp", port_range_min=22, port_range_max=22)
    assert site.outside.tcp(web, 22, address.ip, dialled_port=22 + shift) == UPSTREAM


def test_a_floating_ip_obeys_the_groups_of_the_guest_that_holds_its_address(cloud, site):
    owner = cloud.guest(site.red, on="hv3", security_groups=[])
    holder = cloud.guest(site.red, on="hv3", allowed_address_pairs=[{"ip_address": owner.ip}])
    floating_ip = cloud.floating_ip(site.public, owner)
    owner.host.netns.ip("address flush dev eth0")
    holder.add_address(f"{owner.ip}/24")

    wait_until(lambda: site.outside.pings(floating_ip.ip), "the holder to answer")


def test_new_connections_pass_with_the_controller_dead(cloud):
    public, front, back = cloud.public(), cloud.network("10.0.1.0/24"), cloud.network("10.0.2.0/24")
    router, outside = cloud.router(front, back, gateway=public), cloud.outside
    web, db = cloud.guest(front, on="hv3"), cloud.guest(back, on="hv2")
    floating_ip, shared = cloud.floating_ip(public, web), cloud.floating_ip(public)
    cloud.forward(shared, "tcp", 5432, db, 5432)
    # No guest has sent anything yet.
    wait_until(lambda: "hv3" in nodes_knowing(cloud, outside.mac), "the upstream router's MAC")
    cloud.converge()
    tables = cloud.tables()

    cloud.kill("controller1")
    outside.forget_neighbours()
    assert web.tcp(db) == web.ip
    assert db.tcp(outside) == router.ip
    assert web.tcp(outside) == floating_ip.ip
    assert outside.tcp(web, address=floating_ip.ip) == outside.tcp(db, 5432, shared.ip) == UPSTREAM
    assert web.pings("10.0.1.1")

    with db.keeps_pinging(UPSTREAM) as ping:
        cloud.start("controller1")
        ping.carry_on()
    assert ping.lost == 0
    assert cloud.tables() == tables
