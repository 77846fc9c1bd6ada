"""What passes with no rule is a port's own business with its link, and nothing else."""

import pytest

from controller.lab.waiting import wait_until
from controller.pipeline.addresses import link_local
from controller.pipeline.values import ICMPV6, NEIGHBOUR_ADVERTISEMENT, NEIGHBOUR_SOLICITATION, UDP
from tests.features.firewall.support import firewall
from tests.features.security.packets import arrivals, discovery, end, opening
from tests.features.security.test_port_security import DHCPV6_SERVERS, EVERY_HOST, LISTENERS
from tests.support.asking import trace


@pytest.mark.parametrize("closed_by", ["security groups", "firewall"])
def test_a_closed_port_speaks_dhcp_with_its_servers_and_discovers_only_on_its_link(cloud, closed_by):
    network = cloud.network("10.0.0.0/24", "fd00::/64")
    server = cloud.guest(network, on="hv2", device_owner="network:dhcp")
    other = cloud.guest(network, on="hv2", port_security_enabled=False)
    guest = cloud.guest(network, **{"security_groups": []} if closed_by == "security groups" else {})
    if closed_by == "firewall":
        firewall(cloud, [guest.port.id])
    four, six, local = end(guest), end(guest, 6), (guest.mac, link_local(guest.mac))
    far, far6 = (other.mac, "198.51.100.7"), (other.mac, "2001:db8::7")

    assert arrivals(guest, server, {"renewal": opening(four, end(server), UDP, 68, 67)})
    assert arrivals(server, guest, {"offer": opening(end(server), four, UDP, 67, 68)})
    own = {
        "request": opening(four, EVERY_HOST, UDP, 68, 67),
        "DHCPv6": opening(local, DHCPV6_SERVERS, UDP, 546, 547),
        "solicitation": discovery(six, end(other, 6), NEIGHBOUR_SOLICITATION, end(other, 6)[1]),
        "advertisement": discovery(six, end(other, 6), NEIGHBOUR_ADVERTISEMENT, six[1]),
    }
    disguised = {
        "to a neighbour": opening(four, end(other), UDP, 68, 67),
        "to its MAC": opening(four, (other.mac, server.ip), UDP, 68, 67),
        "far": opening(four, far, UDP, 68, 67),
        "DHCPv6 to a neighbour": opening(six, end(other, 6), UDP, 546, 547),
        "DHCPv6 far": opening(six, far6, UDP, 546, 547),
        "router solicitation far": opening(six, far6, ICMPV6, 133),
        "solicitation far": discovery(six, far6, NEIGHBOUR_SOLICITATION, far6[1]),
        "advertisement far": discovery(six, far6, NEIGHBOUR_ADVERTISEMENT, six[1]),
        "routable MLD": opening(six, (LISTENERS[0], "ff0e::7"), ICMPV6, 131),
    }
    assert arrivals(guest, other, own | disguised) == set(own)
    inbound = {
        "broadcast": opening(end(other), EVERY_HOST, UDP, 67, 68),
        "from a neighbour": opening(end(other), four, UDP, 67, 68),
        "from afar": opening(far, four, UDP, 67, 68),
        "routed MLD": opening(far6, LISTENERS, ICMPV6, 130),
    }
    assert arrivals(other, guest, inbound) == {"broadcast"}


def test_dhcps_ports_open_no_way_in_by_a_floating_ip(cloud):
    public, outside, network = cloud.public(), cloud.outside, cloud.network("10.0.0.0/24")
    cloud.router(network, gateway=public)
    group = cloud.security_group(
        {"direction": "ingress", "protocol": "udp", "port_range_min": 9, "port_range_max": 9}
    )
    guest = cloud.guest(network, security_groups=[group.id])
    floating = cloud.floating_ip(public, guest)
    there = cloud.api.list("port", device_id=floating.id)[0]["mac_address"], floating.ip
    seen = guest.capture()
    offers = [opening((outside.mac, each), there, UDP, 67, 68) for each in (outside.ip, "10.0.0.2")]

    for _ in range(2):
        allowed = opening((outside.mac, outside.ip), there, UDP, 67, 9)
        wait_until(lambda f=allowed: outside.send(*offers, f) or seen.matching(f[-32:]), "what a rule allows")

    assert not any(seen.matching(offer[-32:]) for offer in offers)
    assert trace(cloud, outside.ip, floating.ip, "udp/68")["reason"] == "no_ingress_rule"
