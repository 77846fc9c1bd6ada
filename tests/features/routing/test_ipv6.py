"""Router discovery and IPv6 to the outside, judged by Linux guests."""

import json
from ipaddress import ip_address

import pytest
from os_ken.lib.packet import icmpv6

from controller.lab.waiting import wait_until
from tests.support.asking import trace
from tests.support.routing import FAR6, TOO_BIG, UPSTREAM6, add_address, add_route, error_for, traceroute

MANAGED, OTHER = 0x80, 0x40
ON_LINK, AUTONOMOUS = 0x80, 0x40
PREFIX, DNS_SERVERS = 3, 25
# What a new interface sends at once. After these, only a solicitation or the timer brings one.
FIRST_ADVERTISEMENTS = 4


def is_advertisement(frame):
    return frame[12:14] == b"\x86\xdd" and frame[20] == 58 and frame[54] == icmpv6.ND_ROUTER_ADVERT


def start_afresh(guest, mtu=1400):
    """As a machine boots: it knows nothing, and solicits a router."""
    guest.host.netns.ip("link set dev eth0 down", "address flush dev eth0", f"link set dev eth0 mtu {mtu}")
    guest.host.netns.sysctl({"ipv6/conf/eth0/router_solicitation_delay": 0, "ipv6/conf/eth0/accept_dad": 0})
    guest.host.netns.ip("link set dev eth0 up")


def global_addresses(guest):
    shown = json.loads(guest.run("ip", "-json", "-6", "address", "show", "scope", "global", "-tentative"))
    return [each["local"] for link in shown for each in link["addr_info"] if each]


def wait_for_advertisements(capture, count):
    wait_until(lambda: len(capture.matching(is_advertisement)) >= count, f"{count} advertisements", 20)
    return capture.matching(is_advertisement)


def options_of(advertisement):
    options, rest = {}, advertisement[70:]
    while rest:
        options[rest[0]], rest = rest[: 8 * rest[1]], rest[8 * max(rest[1], 1) :]
    return options


@pytest.mark.kernel
def test_a_linux_guest_configures_itself_and_reaches_the_outside_without_nat(cloud):
    public, red = cloud.public("203.0.113.0/24", "2001:db8:ff::/64"), cloud.network("10.0.0.0/24", mtu=1300)
    cloud.subnet(red, "2001:db8:1::/64", enable_dhcp=True, ipv6_ra_mode="slaac", ipv6_address_mode="slaac")
    web, outside = cloud.guest(red, on="hv3"), cloud.outside
    heard = web.capture()
    router = cloud.router(red, gateway=public)
    gateway6 = router["external_gateway_info"]["external_fixed_ips"][1]["ip_address"]
    add_route(cloud, outside, "2001:db8:1::/64", gateway6)
    add_address(cloud, outside, f"{FAR6}/128")
    wait_for_advertisements(heard, FIRST_ADVERTISEMENTS)

    start_afresh(web)
    [address] = wait_until(lambda: global_addresses(web), "the guest to make its address", 20)

    assert address == web.port["fixed_ips"][1]["ip_address"]
    assert web.run("cat", "/proc/sys/net/ipv6/conf/eth0/mtu").strip() == "1300"
    assert web.tcp(outside, address=FAR6) == address
    assert outside.pings(gateway6)
    assert error_for(outside, address, size=1301) == (TOO_BIG, gateway6, 1300)
    assert outside.tcp(web, address=address) in (UPSTREAM6, FAR6)
    assert traceroute(web, FAR6) == ["2001:db8:1::1", FAR6]

    cloud.kill("controller1")
    assert web.tcp(outside, port=81, address=FAR6) == address


def test_advertisements_repeat_and_carry_each_modes_flags(cloud):
    cloud.reconfigure(advertisement_interval=1)
    expected = {
        "slaac": (0, ON_LINK | AUTONOMOUS),
        "dhcpv6-stateless": (OTHER, ON_LINK | AUTONOMOUS),
        "dhcpv6-stateful": (MANAGED | OTHER, ON_LINK),
        None: None,
    }
    networks, heard = [cloud.network() for _ in expected], {}
    for number, (mode, network) in enumerate(zip(expected, networks, strict=True), 1):
        modes = {"ipv6_ra_mode": mode, "ipv6_address_mode": mode, "enable_dhcp": bool(mode)}
        cloud.subnet(network, f"fd00:{number}::/64", dns_nameservers=["fd00::53"], **modes)
        guest = cloud.guest(network, on="hv3")
        guest.host.netns.sysctl({"ipv6/conf/eth0/accept_ra": 0})
        heard[mode] = guest.capture()
    cloud.router(*networks)
    silent = heard.pop(None)

    for number, (mode, capture) in enumerate(heard.items(), 1):
        frame = wait_for_advertisements(capture, FIRST_ADVERTISEMENTS + 3)[-1]
        options = options_of(frame)
        assert (frame[59], options[PREFIX][3]) == expected[mode]
        assert (options[PREFIX][16:], options[PREFIX][2]) == (ip_address(f"fd00:{number}::").packed, 64)
        assert int.from_bytes(frame[60:62]) >= 9000, "the router's lifetime"
        assert options[DNS_SERVERS][8:] == ip_address("fd00::53").packed
    assert not silent.matching(is_advertisement)


def test_a_removed_prefix_is_deprecated_and_a_removed_router_is_withdrawn(cloud):
    red, slaac = cloud.network(), {"enable_dhcp": True, "ipv6_ra_mode": "slaac", "ipv6_address_mode": "slaac"}
    old, new = (cloud.subnet(red, f"fd00:{number}::/64", **slaac) for number in (1, 2))
    blue = cloud.network("fd00:3::/64")
    web, db = cloud.guest(red, on="hv3"), cloud.guest(blue, on="hv3")
    router = cloud.router(red, blue)
    start_afresh(web)

    def preferred():
        shown = web.run("ip", "-6", "address", "show", "scope", "global", "-deprecated", "-tentative")
        return [prefix for prefix in ("fd00:1:", "fd00:2:") if prefix in shown]

    wait_until(lambda: len(preferred()) == 2, "both addresses")
    cloud.act(router, "remove_router_interface", subnet_id=old.id)
    wait_until(lambda: preferred() == ["fd00:2:"], "the removed prefix to be deprecated")
    assert web.tcp(db).startswith("fd00:2:")
    assert len(global_addresses(web)) == 2
    traced = trace(cloud, web.port.id, db.port.id)
    assert traced["delivered"] and "(fd00:2:" in traced["question"]

    assert "default" in web.run("ip", "-6", "route")
    cloud.act(router, "remove_router_interface", subnet_id=new.id)
    wait_until(lambda: not preferred() and "default" not in web.run("ip", "-6", "route"), "the router to go")
