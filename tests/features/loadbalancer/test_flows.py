"""Listeners that the switches balance, with real packets."""

from itertools import takewhile

import pytest

from controller.lab.waiting import wait_until
from tests.features.loadbalancer.support import IN_FLOWS, TCP, UDP, Call, Echo, ask, tally
from tests.features.qos.support import both_ways, policy
from tests.support.asking import ask as ask_controller
from tests.support.asking import trace
from tests.support.balancing import Balancer
from tests.support.cloud import Resource

UDP_MONITOR = {"type": "UDP-CONNECT", "delay": 1, "timeout": 1, "max_retries": 1, "max_retries_down": 1}
FRAGMENTED = 4000


def members(*echoes):
    return [each.as_member() for each in echoes]


def dropped_as(cloud, reason):
    return wait_until(lambda: f"'{reason}'" in str(ask_controller(cloud, "drops")), f"a drop as {reason}")


@pytest.mark.kernel
def test_members_see_their_clients_from_everywhere(cloud):
    public = cloud.public("203.0.113.0/24")
    front = cloud.network("10.0.0.0/24", "fd00::/64")
    back = cloud.network("10.0.1.0/24", "fd00:1::/64", project_id=front["project_id"])
    cloud.router(front, back, gateway=public)
    group = cloud.security_group(
        *({"direction": "egress", "ethertype": each} for each in ("IPv4", "IPv6")),
        *(
            {"direction": "ingress", "ethertype": family, "protocol": protocol}
            | {"port_range_min": 5000, "port_range_max": 5000}
            for family in ("IPv4", "IPv6")
            for protocol in ("tcp", "udp")
        ),
    )
    guarded = cloud.guest(front, on="hv2", security_groups=[group.id])
    bare = cloud.guest(back, on="hv3", port_security_enabled=False)
    near, routed = cloud.guest(front, on="hv3"), cloud.guest(back, on="hv2")
    a, b = Echo(cloud, guarded, "a"), Echo(cloud, bare, "b")
    a6, shut_out = Echo(cloud, guarded, "a6", address=guarded.ipv6), Echo(cloud, guarded, "no", 5001)
    subnet6 = next(each["subnet_id"] for each in near.port["fixed_ips"] if ":" in each["ip_address"])
    balancer = Balancer(cloud, front, name="dns", additional_vips=[{"subnet_id": subnet6}])
    vip6 = cloud.api.get("loadbalancer", balancer.id)["additional_vips"][0]["ip_address"]
    for port, echoes in ((1, (a, a6)), (2, (b,)), (3, (shut_out,))):
        balancer.listen(port, *members(*echoes), protocol="UDP")
        balancer.listen(port, *members(*echoes), **IN_FLOWS)
    floating = cloud.floating_ip(public, port_id=balancer.port_id, project_id=front["project_id"])
    own_floating, outside = cloud.floating_ip(public, guarded), cloud.outside
    assert outside.pings(own_floating.ip) or outside.pings(floating.ip)  # the routers learn their next hop

    for kind in (UDP, TCP):
        for port, name in ((1, "a"), (2, "b")):
            for client in (near, routed):
                assert ask(client, kind, balancer.ip, port) == (name, client.ip)
            assert ask(outside, kind, floating.ip, port) == (name, outside.ip)
            assert ask(near, kind, floating.ip, port)[0] == name
        assert ask(guarded, kind, balancer.ip, 1) == ("a", balancer.ip)
        assert ask(bare, kind, balancer.ip, 2) == ("b", balancer.ip)
        assert ask(routed, kind, vip6, 1) == ("a6", routed.ipv6)
        assert ask(guarded, kind, vip6, 1) == ("a6", vip6)
        assert ask(outside, kind, own_floating.ip, 5000) == ("a", outside.ip)
        assert ask(near, kind, a.address, 5000) == ("a", near.ip)
    assert ask(near, UDP, balancer.ip, 3) == (None, None)
    for address, port, name in ((balancer.ip, 1, "a"), (balancer.ip, 2, "b"), (vip6, 1, "a6")):
        stream = Call(near, UDP, address, port)
        assert stream.ask()[0] == stream.ask(FRAGMENTED)[0] == name
    assert ask(near, UDP, a.address, 5000, FRAGMENTED)[0] == "a"
    assert near.pings(balancer.ip)

    followed = trace(cloud, near.port.id, "dns", "udp/1")
    assert followed["delivered"], followed["verdict"]
    assert "load balancer dns chooses member a, by a hash" in [step["text"] for step in followed["request"]]
    assert trace(cloud, outside.ip, "dns", "tcp/2")["delivered"]
    assert trace(cloud, guarded.port.id, "dns", "tcp/1")["delivered"]
    assert trace(cloud, near.port.id, "dns", "udp/3")["reason"] == "no_ingress_rule"
    assert trace(cloud, near.port.id, "dns", "udp/4")["reason"] == "no_listener"

    def answered_of_a_burst():
        stream = Call(near, UDP, balancer.ip, 2)
        assert stream.ask() == ("b", near.ip)
        return sum(1 for _ in takewhile(lambda _: stream.ask(1000)[0], range(60)))

    assert answered_of_a_burst() == 60
    for limit in both_ways(max_kbps=8, max_burst_kbps=80):
        balancer.update("port", balancer.port_id, qos_policy_id=policy(cloud.api, limit))
        assert 5 < answered_of_a_burst() < 40
    balancer.update("port", balancer.port_id, qos_policy_id=None)

    a.stop()
    refused = Call(near, UDP, balancer.ip, 1).socket
    refused.send(b"?")
    with pytest.raises(ConnectionRefusedError):
        refused.recv(1)
    cloud.kill(f"{balancer.node}-shim")
    assert ask(routed, TCP, balancer.ip, 2) == ("b", routed.ip)


def test_connections_keep_their_member_for_as_long_as_it_serves(cloud):
    network = cloud.network("10.0.0.0/24")
    one, other, client = (cloud.guest(network, on=node) for node in ("hv2", "hv3", "hv3"))
    a, b, c = Echo(cloud, one, "a"), Echo(cloud, other, "b"), Echo(cloud, one, "c", 5001)
    balancer = Balancer(cloud, network)
    udp = balancer.listen(53, *members(a), protocol="UDP", monitor=UDP_MONITOR)
    tcp = balancer.listen(53, *members(a), **IN_FLOWS)
    sticky = balancer.listen(
        54, *members(a), protocol="UDP", pool={"session_persistence": {"type": "SOURCE_IP"}}
    )
    streams, connections = ([Call(client, kind, balancer.ip, 53) for _ in range(6)] for kind in (UDP, TCP))

    def answering(calls):
        return {call.ask()[0] for call in calls}

    assert answering(streams + connections) == set(tally(client, UDP, balancer.ip, 54, 1)) == {"a"}
    for listener in (udp, tcp, sticky):
        balancer.set_members(listener, a.as_member(weight=0), b.as_member(weight=7), c.as_member())
    assert answering(streams + connections) == set(tally(client, UDP, balancer.ip, 54)) == {"a"}
    assert ask(other, UDP, balancer.ip, 54)[0] in ("b", "c")
    for kind in (UDP, TCP):
        shares = tally(client, kind, balancer.ip, 53, 160)
        assert shares.keys() == {"b", "c"}
        assert shares["b"] > 2 * shares["c"]

    def counted():
        stats = cloud.api.call("GET", f"/v2/lbaas/listeners/{tcp['id']}/stats")["stats"]
        return stats["total_connections"] == 166 and stats["bytes_in"] > 166 * 100 < stats["bytes_out"]

    wait_until(counted, "the connections to be counted")

    # The heir is on the same instance, where the stream has been translated to the old port.
    for listener in (udp, sticky):
        balancer.set_members(listener, b.as_member(backup=True), c.as_member())
    assert answering(streams) == set(tally(client, UDP, balancer.ip, 54, 4)) == {"c"}
    assert answering(connections) == {"a"}

    c.stop()
    assert balancer.becomes(b="ONLINE", c="ERROR")
    cloud.converge()
    assert answering(streams) == {"b"}
    balancer.update("listener", udp["id"], allowed_cidrs=[f"{one.ip}/32"])
    assert (streams[0].ask()[0], ask(one, UDP, balancer.ip, 53)[0]) == (None, "b")
    assert trace(cloud, client.port.id, balancer.id, "udp/53")["reason"] == "client_not_allowed"

    b.stop()
    assert balancer.becomes(pool="ERROR")
    outcome = trace(cloud, one.port.id, balancer.id, "udp/53")
    assert (outcome["reason"], "Connection refused" in outcome["verdict"]) == ("no_member", True)
    c.start()
    assert balancer.becomes(c="ONLINE")
    cloud.converge()
    stream = Call(one, UDP, balancer.ip, 53)
    assert stream.ask()[0] == "c"
    balancer.update("listener", udp["id"], admin_state_up=False)
    c.datagrams.sendto(b"late", (balancer.ip, stream.socket.getsockname()[1]))
    assert dropped_as(cloud, "member_gone")
    assert (ask(one, UDP, balancer.ip, 53)[0], connections[0].ask()[0]) == (None, "a")


def test_an_external_vip_serves_a_tenants_members_within_its_groups_and_policy(cloud):
    public, network = cloud.public(), cloud.network("10.0.0.0/24")
    cloud.router(network)
    a, outside = Echo(cloud, cloud.guest(network, on="hv3"), "a"), cloud.outside
    member = a.as_member(subnet_id=a.guest.port["fixed_ips"][0]["subnet_id"])
    balancer = Balancer(cloud, Resource("network", public | {"project_id": network["project_id"]}))
    balancer.listen(53, member, protocol="UDP", monitor=UDP_MONITOR)
    absent = member | {"name": "absent", "address": "10.0.0.99"}
    pinged = balancer.listen(53, member, absent, protocol="TCP", monitor=UDP_MONITOR | {"type": "PING"})
    [backend] = cloud.api.list("port", device_owner="network:loadbalancer_backend")
    inside = backend["fixed_ips"][0]["ip_address"]

    def answers():
        return [ask(outside, kind, balancer.ip, 53)[1] for kind in (UDP, TCP)]

    def pings():
        listed = cloud.api.call("GET", f"/v2/lbaas/pools/{pinged['default_pool_id']}/members")["members"]
        return {each["name"]: each["operating_status"] for each in listed}

    wait_until(lambda: pings() == {"a": "ONLINE", "absent": "ERROR"}, "the pings to be judged")
    wait_until(lambda: tally(outside, TCP, balancer.ip, 53, 4) == {"a": 4}, "haproxy to hear of that")
    assert answers() == [outside.ip, inside]
    for traffic in ("udp/53", "tcp/53"):
        assert trace(cloud, outside.ip, balancer.id, traffic)["verdict"].startswith("Delivered to port")

    a.guest.run("ip", "route", "add", balancer.ip, "via", inside)
    assert ask(a.guest, TCP, balancer.ip, 53)[0] is None
    assert dropped_as(cloud, "vip_elsewhere")

    group = cloud.security_group()
    balancer.update("port", balancer.port_id, security_groups=[group.id])
    assert answers() == [None, None]
    for protocol in ("udp", "tcp"):
        cloud.rule(group, protocol=protocol, port_range_min=53, port_range_max=53)
    assert answers() == [outside.ip, inside]
    assert trace(cloud, outside.ip, balancer.id, "udp/53", size=1500)["reason"] == "too_big_for_member"
    outside.run("ip", "route", "add", balancer.ip, "dev", "eth0", "mtu", "1400")
    cloud.cleanup.callback(outside.run, "ip", "route", "delete", balancer.ip)
    assert ask(outside, UDP, balancer.ip, 53, FRAGMENTED)[0] == "a"

    cloud.api.call("PUT", f"/v2/lbaas/loadbalancers/{balancer.id}/failover")
    balancer.settle()
    outside.forget_neighbours()
    wait_until(lambda: answers() == [outside.ip, inside], "both listeners to answer from the new node")
    cloud.api.call("DELETE", f"/v2/lbaas/loadbalancers/{balancer.id}", cascade=True)
    assert not cloud.api.list("port", device_id=balancer.id)


def test_streams_and_sessions_are_counted_and_forgotten_for_a_member_on_a_vlan(cloud):
    network = cloud.network("10.0.0.0/24", type="vlan", physnet="physnet1")
    one, client, other = (cloud.guest(network, on=node) for node in ("hv2", "hv3", "hv2"))
    a, b = Echo(cloud, one, "a"), Echo(cloud, one, "b", 5001)
    balancer = Balancer(cloud, network)
    kept = {"session_persistence": {"type": "SOURCE_IP", "persistence_timeout": 1}}
    sticky = balancer.listen(54, *members(a), protocol="UDP", pool=kept)
    assert ask(client, UDP, balancer.ip, 54) == ("a", client.ip)
    balancer.set_members(sticky, a.as_member(weight=0), b.as_member())
    wait_until(lambda: "table=195" not in str(cloud.learned_flows("hv3", "br-int")), "the session to end")
    assert ask(client, UDP, balancer.ip, 54)[0] == "b"

    limited = balancer.listen(53, *members(a), protocol="UDP")
    balancer.update("listener", limited["id"], connection_limit=2, timeout_client_data=3_600_000)
    streams = [Call(each, UDP, balancer.ip, 53) for each in (client, other, client)]
    assert trace(cloud, client.port.id, balancer.id, "udp/53")["delivered"]
    assert [each.ask()[0] for each in (*streams, *streams[:2])] == ["a", "a", None, "a", "a"]
    assert trace(cloud, client.port.id, balancer.id, "udp/53")["reason"] == "listener_full"
    assert dropped_as(cloud, "listener_full")

    balancer.update("listener", limited["id"], connection_limit=-1)
    assert streams[2].ask()[0] == "a"
    balancer.update("listener", limited["id"], connection_limit=1, timeout_client_data=1000)
    for stream in streams[:2]:
        wait_until(lambda stream=stream: stream.ask()[0], "a silent stream to make room")
