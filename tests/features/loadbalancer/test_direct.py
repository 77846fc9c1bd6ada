"""A client that reaches one member both through a VIP and at its own address."""

import pytest

from controller.lab.waiting import wait_until
from tests.features.loadbalancer.support import IN_FLOWS, TCP, UDP, Call, Echo
from tests.support.asking import ask, trace
from tests.support.balancing import Balancer


@pytest.mark.kernel
def test_one_source_port_serves_a_balanced_and_a_direct_connection_at_once(cloud):
    front = cloud.network("10.0.0.0/24", "fd00::/64")
    back = cloud.network("10.0.1.0/24", project_id=front["project_id"])
    cloud.router(front, back)
    guarded, client = cloud.guest(front, on="hv2"), cloud.guest(front, on="hv3")
    bare = cloud.guest(back, on="hv3", port_security_enabled=False)
    a, a6 = Echo(cloud, guarded, "a"), Echo(cloud, guarded, "a6", address=guarded.ipv6)
    b = Echo(cloud, bare, "b")
    subnet6 = next(each["subnet_id"] for each in client.port["fixed_ips"] if ":" in each["ip_address"])
    balancer = Balancer(cloud, front, additional_vips=[{"subnet_id": subnet6}])
    vip6 = cloud.api.get("loadbalancer", balancer.id)["additional_vips"][0]["ip_address"]
    for port, echoes in ((1, (a, a6)), (2, (b,))):
        for how in ({"protocol": "UDP"}, IN_FLOWS):
            balancer.listen(port, *(each.as_member() for each in echoes), **how)

    source_ports = iter(range(20000, 20100))
    for member, vip, source in (
        (a, (balancer.ip, 1), client.ip),
        (a6, (vip6, 1), client.ipv6),
        (b, (balancer.ip, 2), client.ip),
    ):
        direct = member.address, member.port
        for kind in (UDP, TCP):
            for order in ((vip, direct), (direct, vip)):
                source_port, calls = next(source_ports), []
                for destination in order:
                    calls.append(Call(client, kind, *destination, source_port=source_port))
                    assert [each.ask() for each in calls] == [(member.name, source)] * len(calls)

    followed = trace(cloud, client.port.id, bare.port.id, "tcp/5000")
    assert followed["delivered"]
    told = [step["text"] for step in (*followed["request"], *followed["reply"])]
    assert not [text for text in told if "translates" in text or "becomes" in text]


def test_what_a_members_groups_refuse_commits_nothing(cloud):
    network = cloud.network("10.0.0.0/24")
    friend, stranger = (cloud.guest(network, on="hv3") for _ in range(2))
    group = cloud.security_group({"direction": "ingress", "remote_ip_prefix": f"{friend.ip}/32"})
    a = Echo(cloud, cloud.guest(network, on="hv2", security_groups=[group.id]), "a")
    Balancer(cloud, network).listen(53, a.as_member(), protocol="UDP")

    Call(stranger, UDP, a.address, a.port, source_port=21001).socket.send(b"?")
    assert Call(friend, UDP, a.address, a.port, source_port=21002).ask() == ("a", friend.ip)
    wait_until(lambda: "no_ingress_rule" in str(ask(cloud, "drops")), "the stranger's datagram to be refused")
    connections = cloud.node("hv2").ovs.appctl("dpctl/dump-conntrack")
    assert (connections.count("sport=21002,"), connections.count("sport=21001,")) == (2, 0)
