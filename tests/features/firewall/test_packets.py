"""Firewalls with real packets. A trace must say of each probe what it did."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from controller.lab.waiting import wait_until
from tests.features.firewall.support import allow, deny, firewall, in_both_families, interfaces, reject
from tests.support.asking import ask, trace
from tests.support.endpoint import anywhere
from tests.support.frames import marker
from tests.support.routing import EXPIRED, UPSTREAM, error_for, fragmented_udp, translator

PASSES, DENIED, REJECTED, NO_RULE, DISABLED = (
    None,
    "firewall_denied",
    "firewall_rejected",
    "firewall_no_rule",
    "firewall_disabled",
)


def fate(client, server, address, traffic):
    """Whether it "passes", is "refused" by an ICMP error though the server listens, or is "lost"."""
    protocol, _, port = traffic.partition("/")
    if protocol == "icmp":
        return "passes" if client.pings(address) else "lost"
    kind, message = socket.SOCK_STREAM if protocol == "tcp" else socket.SOCK_DGRAM, marker()
    with (
        server.socket(kind, anywhere(address), int(port)) as listener,
        client.socket(kind, anywhere(address)) as caller,
    ):
        try:
            if protocol == "tcp":
                listener.listen()
            caller.connect((address, int(port)))
            if protocol == "udp":
                caller.send(message)
                listener.sendto(*listener.recvfrom(100))
                assert caller.recv(100) == message
        except ConnectionRefusedError:
            return "refused"
        except TimeoutError:
            return "refused" if caller.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) else "lost"
    return "passes"


def check(cloud, *probes):
    """Each is a client, a server, the address that is dialled, the traffic, and the reason for a drop."""

    def wanted(probe):
        return {PASSES: "passes", REJECTED: "refused"}.get(probe[-1], "lost")

    # Those that wait for nothing go first, which also has every neighbour known. The rest wait together.
    for probe in probes:
        if wanted(probe) != "lost":
            assert fate(*probe[:-1]) == wanted(probe), probe
    lost = [probe for probe in probes if wanted(probe) == "lost"]
    with ThreadPoolExecutor(len(probes)) as pool:
        assert list(pool.map(lambda probe: fate(*probe[:-1]), lost)) == ["lost"] * len(lost), lost
    traces = []
    for client, _, address, traffic, reason in probes:
        traces.append(
            trace(cloud, client.port.id if hasattr(client, "port") else client.ip, address, traffic)
        )
        assert (traces[-1]["delivered"], traces[-1]["reason"]) == (reason is PASSES, reason), traces[-1]
    return traces


def connect(client, server, address, port):
    """An open connection, as a function that tells whether each end still hears the other."""
    listener, caller = server.socket(socket.SOCK_DGRAM, port=port), client.socket(socket.SOCK_DGRAM)
    caller.sendto(b"hello", (address, port))
    seen_as = listener.recvfrom(100)[1]

    def hears(receiver):
        try:
            return receiver.recv(100) == b"more"
        except TimeoutError:
            return False

    def heard():
        listener.sendto(b"more", seen_as)
        caller.sendto(b"more", (address, port))
        with ThreadPoolExecutor() as pool:
            return list(pool.map(hears, (listener, caller)))

    return heard


def drops(cloud, *port_ids):
    return {each["reason"] for each in ask(cloud, "drops")["drops"] if each["port_id"] in port_ids}


@pytest.mark.kernel
def test_a_routers_firewall_allows_denies_and_rejects(cloud):
    public, outside = cloud.public(), cloud.outside
    red = cloud.network("10.0.0.0/24", "fd00::/64", name="red")
    blue = cloud.network("10.0.1.0/24", "fd00:1::/64", project_id=red["project_id"])
    router = cloud.router(red, blue, gateway=public, name="border")
    web, db = cloud.guest(red, on="hv3"), cloud.guest(blue, on="hv3")
    floating = cloud.floating_ip(public, web, fixed_ip_address=web.ip)
    assert translator(cloud, floating) == "hv3"
    group = firewall(
        cloud,
        interfaces(cloud, router, red),
        ingress=[
            deny("tcp", "85", name="not-85", destination_ip_address=web.ip),
            *in_both_families(reject("tcp", "22"), allow("tcp", "20:99"), allow("udp", "5000")),
        ],
        egress=[allow("icmp"), reject("udp", source_ip_address="10.0.0.0/24")],
        name="edge",
    )
    assert cloud.status(group) == "ACTIVE"
    assert translator(cloud, floating) == translator(cloud, router) != "hv3"

    by_rule, by_default, allowed, *_ = check(
        cloud,
        (outside, web, floating.ip, "tcp/85", DENIED),
        (db, web, web.ipv6, "tcp/100", NO_RULE),
        (outside, web, floating.ip, "tcp/80", PASSES),
        (db, web, web.ipv6, "tcp/85", PASSES),
        (web, outside, UPSTREAM, "icmp", PASSES),
        (db, outside, UPSTREAM, "tcp/443", PASSES),  # by two ports without a group
        (outside, web, floating.ip, "tcp/22", REJECTED),
        (db, web, web.ipv6, "tcp/22", REJECTED),
        (web, db, db.ip, "udp/53", REJECTED),
        (db, web, web.ip, "icmp", NO_RULE),
        (web, db, db.ipv6, "icmp", NO_RULE),
    )
    assert f"firewall rule not-85 (tcp from anywhere to {web.ip} port 85) denies it" in by_rule["verdict"]
    assert (
        "number 1 of firewall policy ingress, the ingress policy of firewall group edge" in by_rule["verdict"]
    )
    assert "--destination-port 85 -f value -c ID) --insert-before not-85" in by_rule["verdict"]
    gateway = translator(cloud, router)
    assert "guest:=ingress, -> firewall_rules" in str(ask(cloud, "flows", node=gateway, resource=group.id))
    assert "guest=ingress" in str(ask(cloud, "flows", node=gateway, resource="not-85"))
    assert f"matches tcp/100 from {db.ipv6} to {web.ipv6}" in by_default["verdict"]
    assert "firewall policy ingress lets it pass by firewall rule" in str(allowed["request"])
    wait_until(lambda: drops(cloud, *group["ports"]) == {DENIED, REJECTED, NO_RULE}, "the drops' counts", 10)
    counted = [row["port"] for row in ask(cloud, "drops")["drops"] if row["port_id"] in group["ports"]]
    assert set(counted) == {"router border on network red"}
    assert fragmented_udp(db, web) and fragmented_udp(db, web, address=web.ipv6)
    assert error_for(outside, floating.ip, ttl=1).kind == EXPIRED

    heard = connect(outside, web, floating.ip, 5000)
    stop = cloud.create("firewall_rule", **deny("udp", source_ip_address=UPSTREAM))
    cloud.act(group.ingress, "insert_rule", firewall_rule_id=stop.id)
    assert heard() == [False, False]
    cloud.act(group.ingress, "remove_rule", firewall_rule_id=stop.id)
    assert heard() == [True, True]


def test_a_firewall_sees_inside_addresses_through_every_nat_and_moves_with_its_router(cloud):
    public, outside, red = cloud.public(), cloud.outside, cloud.network("10.0.0.0/24")
    router = cloud.router(red, gateway=public)
    web, db = cloud.guest(red, on="hv3"), cloud.guest(red, on="hv2")
    floating = cloud.floating_ip(public, web)
    shared = cloud.floating_ip(public, project_id=red["project_id"])
    for protocol, outer, inner in (("udp", 53, 5000), ("tcp", 22, 22), ("tcp", 8080, 80), ("tcp", 80, 81)):
        cloud.forward(shared, protocol, outer, db, inner)
    ingress = [reject("tcp", "22"), allow("tcp", "80"), allow("udp", "5000"), allow("icmp")]
    firewall(cloud, interfaces(cloud, router), ingress, egress=[allow(source_ip_address="10.0.0.0/24")])

    for client in (outside, web):
        assert client.tcp(db, 80, shared.ip, dialled_port=8080)
        assert client.udp(db, 5000, shared.ip, dialled_port=53)
    assert fragmented_udp(db, web, address=floating.ip) == router.ip
    assert not db.udp(web, 5001, floating.ip, size=4000)
    assert not outside.tcp(db, 81, shared.ip, dialled_port=80)
    check(
        cloud,
        (web, web, floating.ip, "icmp", PASSES),
        (db, web, floating.ip, "tcp/22", REJECTED),
        (web, db, shared.ip, "tcp/22", REJECTED),
    )

    first = translator(cloud, router)
    cloud.api.update("node", cloud.api.list("node", name=first)[0]["id"], drained=True)
    cloud.converge()
    assert translator(cloud, floating) != first
    wait_until(lambda: outside.pings(floating.ip), "the floating IP to answer from its new node")
    check(
        cloud, (outside, web, floating.ip, "tcp/80", PASSES), (outside, web, floating.ip, "tcp/22", REJECTED)
    )


def test_a_guests_firewall_follows_its_security_groups(cloud):
    red = cloud.network("10.0.0.0/24", "fd00::/64")
    everything = [{"direction": way} for way in ("ingress", "egress")]
    stateless = cloud.security_group(*everything, stateful=False)
    web, near, far = (cloud.guest(red, on=node) for node in ("hv1", "hv1", "hv2"))
    plain = cloud.guest(red, on="hv1", security_groups=[stateless.id])
    group = firewall(
        cloud,
        [web.port.id, plain.port.id],
        ingress=[
            deny("udp", "9", source_ip_address=far.ip),
            allow("udp", "9"),
            allow("udp", "4990:5010", source_port="1025:65000"),
            *in_both_families(reject("tcp", "22"), allow("tcp", "80")),
        ],
        egress=in_both_families(reject("tcp", "25"), allow("icmp"), allow("tcp")),
    )

    check(
        cloud,
        (far, web, web.ip, "tcp/80", PASSES),
        (near, web, web.ipv6, "tcp/80", PASSES),
        (far, plain, plain.ip, "udp/5000", PASSES),  # no egress rule would let the reply out
        (plain, web, web.ip, "tcp/80", PASSES),
        (web, far, far.ipv6, "icmp", PASSES),
        (far, web, web.ipv6, "tcp/22", REJECTED),
        (near, plain, plain.ip, "tcp/22", REJECTED),
        (web, far, far.ip, "tcp/25", REJECTED),
        (plain, web, web.ip, "tcp/81", NO_RULE),  # out of one firewall, and not into the next
        (far, plain, plain.ip, "udp/5011", NO_RULE),
        (web, near, near.ip, "udp/5000", NO_RULE),
        (far, web, web.ip, "icmp", NO_RULE),
    )
    assert fragmented_udp(far, web) and fragmented_udp(far, plain)
    captures = [guest.capture() for guest in (web, plain, near)]
    unwanted = far.broadcast()
    captures.pop().wait_for(unwanted)
    wanted = near.broadcast()
    for capture in captures:
        capture.wait_for(wanted)
        assert not capture.matching(unwanted)

    heard = connect(far, web, web.ip, 5001)
    cloud.update(group, admin_state_up=False)
    assert (cloud.status(group), heard()) == ("DOWN", [False, False])
    assert trace(cloud, far.port.id, web.ip, "udp/5001")["reason"] == DISABLED
    wait_until(lambda: DISABLED in drops(cloud, web.port.id), "the drop's count", 10)
    cloud.update(group, admin_state_up=True, ports=[])
    assert (cloud.status(group), heard()) == ("INACTIVE", [True, True])


def test_a_router_without_a_gateway_and_guests_on_a_wire(cloud):
    red = cloud.network("10.0.0.0/24", type="vlan", physnet="physnet1")
    blue = cloud.network("10.0.1.0/24", project_id=red["project_id"])
    router = cloud.router(red, blue)
    web, db = cloud.guest(red, on="hv3"), cloud.guest(blue, on="hv2")
    firewall(cloud, [web.port.id], ingress=[reject("tcp", "23"), allow()], egress=[allow()])
    check(cloud, (db, web, web.ip, "tcp/23", REJECTED))

    entry = firewall(cloud, interfaces(cloud, router, blue), egress=[allow("tcp", "80:81")])
    firewall(cloud, interfaces(cloud, router, red), ingress=[allow("tcp", "81:82")], egress=[allow()])
    *_, without_policy = check(
        cloud,
        (db, web, web.ip, "tcp/81", PASSES),
        (db, web, web.ip, "tcp/80", NO_RULE),
        (db, web, web.ip, "tcp/82", NO_RULE),
        (web, db, db.ip, "tcp/81", NO_RULE),
    )
    assert "has no ingress policy" in without_policy["verdict"]

    # Each change moves every rule, and leaves the verdict on this ping as it was.
    for rule in (deny("udp"), allow("icmp")):
        cloud.act(entry.egress, "insert_rule", firewall_rule_id=cloud.create("firewall_rule", **rule).id)
    firewall_rules = [cloud.create("firewall_rule", **deny("tcp", str(port))).id for port in range(1, 6)]
    [group] = cloud.api.list("firewall_group", ports=interfaces(cloud, router, red))
    cloud.api.update("firewall_group", group["id"], ports=[])
    cloud.converge()
    with db.keeps_pinging(web.ip) as ping:
        for rule_id in firewall_rules:
            ping.carry_on(5)
            cloud.act(entry.egress, "insert_rule", firewall_rule_id=rule_id)
    assert ping.sent >= 25 and not ping.lost
