"""The userspace conntrack hands the fragments that it holds to whoever calls it next. They reach nobody."""

import re
import socket

import pytest
from os_ken.lib.packet import ethernet, ipv4

from controller.lab.frames import build
from controller.lab.waiting import PATIENCE, wait_until
from controller.pipeline.values import UDP
from tests.support.asking import ask
from tests.support.frames import marker

# Open vSwitch holds an incomplete datagram this long.
EXPIRY_SECONDS = 15


@pytest.fixture(autouse=True)
def _nothing_is_held(cloud):
    """Earlier tests' fragments would be released first, and these tests' must not outlive them."""
    cloud.kill("hv1-ovs")
    cloud.start("hv1-ovs")


def test_one_tenants_expired_fragments_do_not_reach_another(cloud):
    red, blue = cloud.network("10.0.0.0/24"), cloud.network("10.0.0.0/24")
    sender, peer = cloud.guest(red), cloud.guest(red)
    client, server = cloud.guest(blue), cloud.guest(blue)
    secret, seen = marker(), [client.capture(), server.capture()]
    sender.send(
        *(
            build(
                ethernet.ethernet(src=sender.mac, dst=peer.mac),
                ipv4.ipv4(src=sender.ip, dst=peer.ip, proto=UDP, identification=number, offset=200),
                secret * 4,
            )
            for number in range(20)
        )
    )

    def all_are_released():
        assert client.udp(server, size=4000)
        status = cloud.node("hv1").ovs.appctl("dpctl/ipf-get-status")
        return int(re.search(r"v4 frags expired: (\d+)", status)[1]) >= 20

    wait_until(all_are_released, "the fragments to expire", EXPIRY_SECONDS + PATIENCE)

    assert client.udp(server, size=4000)
    assert not any(each.matching(secret) for each in seen)


def test_the_tail_of_a_large_datagram_does_not_follow_another_tenants_packet_through_nat(cloud):
    """Conntrack hands back 32 fragments at a time."""
    public, outside, guests = cloud.public(), cloud.outside, []
    for _ in range(2):
        network = cloud.network("10.0.0.0/24", type="vlan", physnet="physnet1", port_security_enabled=False)
        cloud.router(network, gateway=public)
        guests.append(guest := cloud.guest(network, "10.0.0.5"))
        guest.floating = cloud.floating_ip(public, guest).ip
        wait_until(lambda each=guest: outside.udp(each, address=each.floating), "the floating IP to work")
    red, blue = guests
    secret, seen, head = marker(), blue.capture(), red.capture()

    # A connection's first datagram passes conntrack twice, and none of so large a one would come out.
    sender, greeting = outside.socket(socket.SOCK_DGRAM), marker()
    sender.sendto(greeting, (red.floating, 9))
    head.wait_for(greeting)
    sender.sendto(secret * 1800, (red.floating, 9))
    head.wait_for(secret)

    assert outside.udp(blue, address=blue.floating)
    assert not seen.matching(secret)
    wait_until(
        lambda: any(
            row["reason"] == "stray_fragment" and row["packets"] for row in ask(cloud, "drops")["drops"]
        ),
        "the fragments to be counted",
    )
