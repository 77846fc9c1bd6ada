"""What the rules let through, and what they do not."""

import socket
import threading
from contextlib import contextmanager, suppress

import pytest

from controller.lab.frames import BROADCAST
from controller.lab.waiting import wait_until
from controller.pipeline.values import ICMPV4, ICMPV6, SCTP, TCP, UDP
from tests.features.security.packets import arrivals, end, opening
from tests.support.frames import marker

GRE = 47


def service(protocol, low=None, high=None, direction="ingress", **fields):
    ports = {"port_range_min": low, "port_range_max": high if high is not None or "icmp" in protocol else low}
    return {"direction": direction, "protocol": protocol, **ports, **fields}


class Conversation:
    """An open TCP connection."""

    def __init__(self, client, server, port):
        listener = server.socket(socket.SOCK_STREAM, port=port)
        listener.listen()
        self.client = client.socket(socket.SOCK_STREAM)
        self.client.connect((server.ip, port))
        self.server, _ = listener.accept()
        self.server.settimeout(self.client.gettimeout())

    def directions(self):
        """In how many of its two directions data still flows."""
        heard = 0
        for speaker, hearer in ((self.client, self.server), (self.server, self.client)):
            speaker.send(word := marker())
            with suppress(TimeoutError):
                heard += hearer.recv(len(word)) == word
        return heard


@contextmanager
def stream_of(frame, sender):
    """A frame every millisecond, for two minutes at most."""
    done = threading.Event()

    def send():
        for _ in range(120_000):
            if done.wait(0.001):
                return
            sender.send(frame)

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def test_ingress_needs_a_rule_and_replies_do_not_on_one_node_as_on_two(cloud):
    network, group = cloud.network("10.0.0.0/24", "fd00::/64"), cloud.create("security_group")
    server = cloud.guest(network, on="hv1", security_groups=[group.id])
    clients = [cloud.guest(network, on=node) for node in ("hv1", "hv2")]
    cloud.rule(group, **service("tcp", 80))
    cloud.rule(group, **service("udp", 53, ethertype="IPv6"))

    for client in clients:
        assert server.pings(client.ip)
        assert server.tcp(client, 81)
        assert client.tcp(server, 80)
        assert client.udp(server, 53, end(server, 6)[1])
        frames = {
            (version, protocol, port): opening(
                end(client, version), end(server, version), protocol, 4000, port
            )
            for version in (4, 6)
            for protocol in (TCP, UDP)
            for port in (53, 80)
        }
        assert arrivals(client, server, frames) == {(4, TCP, 80), (6, UDP, 53)}

    asker = server.socket(socket.SOCK_DGRAM)
    asker.connect((clients[1].ip, 7777))
    asker.send(b"is anyone there?")
    with pytest.raises(ConnectionRefusedError):  # the ICMP error is related, so it gets in
        asker.recv(1)


@pytest.mark.parametrize("stateful", [True, False], ids=["stateful", "stateless"])
@pytest.mark.parametrize("direction", ["ingress", "egress"])
def test_each_kind_of_rule_allows_what_it_names_and_no_more(cloud, stateful, direction):
    network, friends = cloud.network("10.0.0.0/24", "fd00::/64"), cloud.create("security_group")
    offices = cloud.create("address_group", addresses=["10.0.0.4/31", "fd00::4/127"])
    groups = []
    for version, prefix in ((4, "10.0.0.5/32"), (6, "fd00::5/128")):
        rules = [
            service("tcp", 1000, 1999),
            service("17", 53),
            service("sctp", 9),
            service("gre"),
            service("icmp", {4: 8, 6: 128}[version]),
            service("icmp", {4: 3, 6: 1}[version], 4),
            service("tcp", 1, remote_ip_prefix=prefix),
            service("tcp", 2, remote_group_id=friends.id),
            service("tcp", 3, remote_address_group_id=offices.id),
        ]
        common = {"direction": direction, "ethertype": f"IPv{version}"}
        groups.append(cloud.security_group(*(rule | common for rule in rules), stateful=stateful).id)
    guest = cloud.guest(network, "10.0.0.9", "fd00::9", security_groups=groups)
    friend = cloud.guest(network, "10.0.0.5", "fd00::5", security_groups=[friends.id, cloud.open_group.id])
    stranger = cloud.guest(network, "10.0.0.6", "fd00::6", on="hv2")

    for version, icmp, echo, query, error in ((4, ICMPV4, 8, 13, 3), (6, ICMPV6, 128, 139, 1)):
        anyone = {
            (TCP, 7, 1000),
            (TCP, 7, 1999),
            (UDP, 7, 53),
            (SCTP, 7, 9),
            (GRE,),
            (icmp, echo),
            (icmp, error, 4),
        }
        named = {(TCP, 7, 1), (TCP, 7, 2), (TCP, 7, 3)}
        nobody = {
            (TCP, 7, 999),
            (TCP, 7, 2000),
            (UDP, 53, 54),
            (SCTP, 9, 10),
            (50,),
            (icmp, query),
            (icmp, error, 3),
        }
        for peer, expected in ((friend, anyone | named), (stranger, anyone)):
            sender, receiver = (peer, guest) if direction == "ingress" else (guest, peer)
            ends = end(sender, version), end(receiver, version)
            frames = {kind: opening(*ends, *kind) for kind in anyone | named | nobody}
            assert arrivals(sender, receiver, frames) == expected


def test_a_stateless_group_needs_a_rule_for_replies(cloud):
    network, group = cloud.network("10.0.0.0/24"), cloud.security_group(service("tcp", 80), stateful=False)
    server, client = cloud.guest(network, security_groups=[group.id]), cloud.guest(network, on="hv2")

    assert not client.tcp(server, 80)
    cloud.rule(group, **service("tcp", 32768, 60999, "egress"))
    assert client.tcp(server, 80)
    assert server.ip not in cloud.node("hv1").ovs.appctl("dpctl/dump-conntrack")


@pytest.mark.kernel
def test_a_removed_rule_ends_its_connections_and_no_others(cloud):
    network, group = cloud.network("10.0.0.0/24"), cloud.create("security_group")
    server, client = cloud.guest(network, security_groups=[group.id]), cloud.guest(network, on="hv2")
    wide = cloud.rule(group, **service("tcp", 80, 81))
    doomed, spared = Conversation(client, server, 80), Conversation(client, server, 81)
    outgoing = Conversation(server, client, 82)

    cloud.rule(group, **service("tcp", 81, remote_ip_prefix=client.ip))
    assert doomed.directions() == 2
    cloud.delete(wide)

    assert [each.directions() for each in (doomed, spared, outgoing)] == [0, 2, 2]


def test_a_port_that_leaves_a_remote_group_is_refused(cloud):
    network, web = cloud.network("10.0.0.0/24"), cloud.create("security_group")
    db = cloud.security_group(service("tcp", 5432, remote_group_id=web.id))
    server = cloud.guest(network, security_groups=[db.id])
    leaver, stayer = (cloud.guest(network, on="hv2", security_groups=[web.id]) for _ in range(2))
    assert stayer.tcp(server, 5432)
    session = Conversation(leaver, server, 5432)

    cloud.update(leaver.port, security_groups=[cloud.open_group.id])

    assert session.directions() == 0
    frames = {guest: opening(end(guest), end(server), TCP, 4000, 5432) for guest in (leaver, stayer)}
    assert [bool(arrivals(guest, server, {guest: frame})) for guest, frame in frames.items()] == [False, True]


@pytest.mark.parametrize("restart", [False, True], ids=["running", "across a restart"])
def test_a_new_port_and_group_inherit_nothing_from_deleted_ones(cloud, restart):
    network, hv1 = cloud.network("10.0.0.0/24"), cloud.node("hv1").ovs
    peer = cloud.guest(network, on="hv2")
    old_group = cloud.security_group(
        {"direction": "egress"}, service("udp", 53, remote_group_id=cloud.open_group.id)
    )

    def admitted(guest):
        kinds = {"reply": (UDP, 9, 4000), "rule": (UDP, 9, 53)}
        return arrivals(
            peer, guest, {name: opening(end(peer), end(guest), *kind) for name, kind in kinds.items()}
        )

    def zones():
        lines = hv1.appctl("dpctl/dump-conntrack").splitlines()
        return {line.partition("zone=")[2] for line in lines if "sport=4000" in line}

    old = cloud.guest(network, "10.0.0.50", security_groups=[old_group.id])
    assert arrivals(old, peer, {"question": opening(end(old), end(peer), UDP, 4000, 9)})
    assert admitted(old) == {"reply", "rule"}
    assert zones()
    cloud.unplug(old)
    cloud.delete(old.port, old_group)
    if restart:  # the controller then hands zones out from the first again
        cloud.kill("controller1")
        cloud.start("controller1")

    new_group = cloud.security_group({"direction": "egress"})
    new = cloud.guest(network, "10.0.0.50", security_groups=[new_group.id], mac_address=old.mac)
    assert not zones()
    assert admitted(new) == set()
    assert new.pings(peer.ip)


@pytest.mark.kernel
def test_a_fragmented_datagram_passes_exactly_when_a_whole_one_would(cloud):
    network = cloud.network("10.0.0.0/24", "fd00::/64")
    group = cloud.security_group(*(service("udp", 5000, ethertype=family) for family in ("IPv4", "IPv6")))
    server = cloud.guest(network, security_groups=[group.id])
    seen = server.capture()

    for client in [cloud.guest(network, on=node) for node in ("hv1", "hv2")]:
        for version, anywhere in ((4, "0.0.0.0"), (6, "::")):
            address, mark = end(server, version)[1], marker()
            assert client.udp(server, 5000, address, size=4000)
            client.socket(socket.SOCK_DGRAM, anywhere).sendto(mark * 125, (address, 5001))
            assert client.udp(server, 5000, address, size=4000)
            assert not seen.matching(mark)

    listener, caller = server.socket(socket.SOCK_DGRAM, port=5000), client.socket(socket.SOCK_DGRAM)
    caller.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    caller.sendto(message := marker(4000), ("10.0.0.255", 5000))
    assert listener.recv(4000) == message


def test_floods_are_filtered_for_each_port(cloud):
    network = cloud.network("10.0.0.0/24")
    sender = cloud.guest(network)
    mdns, deaf = (
        cloud.guest(network, on="hv2", security_groups=[cloud.security_group(*rules).id])
        for rules in ([service("udp", 5353, remote_ip_prefix=sender.ip)], [])
    )
    unsecured = cloud.guest(network, on="hv2", port_security_enabled=False)
    frames = {
        "multicast": opening(end(sender), ("01:00:5e:00:00:fb", "224.0.0.251"), UDP, 5353, 5353),
        "broadcast": opening(end(sender), (BROADCAST, "10.0.0.255"), UDP, 9, 9),
        "unknown unicast": opening(end(sender), ("02:00:00:00:00:99", "10.0.0.99"), UDP, 9, 5353),
    }

    assert [arrivals(sender, each, frames) for each in (mdns, deaf, unsecured)] == [
        {"multicast"},
        set(),
        set(frames),
    ]


def test_routed_and_translated_traffic_is_filtered_alike(cloud):
    front, back, public = cloud.network("10.0.0.0/24"), cloud.network("10.1.0.0/24"), cloud.public()
    cloud.router(front, back, gateway=public)
    web = cloud.create("security_group")
    group = cloud.security_group(
        service("tcp", 80, remote_group_id=web.id),
        service("tcp", 22, remote_ip_prefix="203.0.113.1"),
        service("tcp", 443, direction="egress"),
    )
    server, outside = cloud.guest(back, security_groups=[group.id]), cloud.outside
    clients = [cloud.guest(front, on=node, security_groups=[web.id]) for node in ("hv1", "hv3")]

    for client in clients:
        assert client.tcp(server, 80)
        assert not client.tcp(server, 22)
    assert server.tcp(outside, 443)
    assert not server.tcp(outside, 444)
    floating = cloud.floating_ip(public, server)
    assert outside.tcp(server, 22, floating.ip)
    assert not outside.tcp(server, 80, floating.ip)


def test_a_port_is_never_open_and_what_stays_allowed_is_never_disturbed(cloud):
    network = cloud.network("10.0.0.0/24")
    first, second = (cloud.security_group(service("icmp"), service("udp", port)) for port in (1, 2))
    prober, port = cloud.guest(network, on="hv2"), cloud.port(network, security_groups=[first.id])
    server = cloud.attach(port, on="hv1")
    seen = server.capture()
    forbidden = opening(end(prober), end(server), UDP, 4000, 3)

    with stream_of(forbidden, prober):
        wait_until(lambda: prober.pings(server.ip), "the port to be live")
        with prober.keeps_pinging(server.ip) as ping:
            for group in (second, first, second):
                cloud.update(port, security_groups=[group.id])
                cloud.delete(cloud.rule(group, **service("tcp", 80, remote_group_id=first.id)))
            cloud.kill("controller1")
            cloud.start("controller1")
        cloud.kill("hv1-ovs")
        cloud.start("hv1-ovs")
        wait_until(lambda: prober.pings(server.ip), "the switch to forward again")
        assert not ping.lost
        assert not seen.matching(forbidden)
        cloud.rule(second, **service("udp", 3))
        seen.wait_for(forbidden)


def test_more_connections_to_a_service_need_no_more_datapath_flows(cloud):
    network = cloud.network("10.0.0.0/24")
    group = cloud.security_group(service("tcp", 80), service("udp", 5000))
    server, client = cloud.guest(network, security_groups=[group.id]), cloud.guest(network)

    for _ in range(50):
        assert client.tcp(server, 80, size=10)
        assert client.udp(server, 5000)

    flows = cloud.node("hv1").ovs.appctl("dpctl/dump-flows").splitlines()
    assert 0 < len([flow for flow in flows if "eth_type(0x0800)" in flow]) < 40
