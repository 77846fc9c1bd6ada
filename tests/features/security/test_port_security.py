"""A guest speaks only as itself."""

import re
from functools import partial

import pytest
from os_ken.lib.packet import ethernet

from controller.apps.security.flows import tables
from controller.lab.frames import BROADCAST, build
from controller.lab.waiting import wait_until
from controller.pipeline.addresses import link_local
from controller.pipeline.values import ICMPV6, NEIGHBOUR_ADVERTISEMENT, NEIGHBOUR_SOLICITATION, UDP
from tests.features.security.packets import announcement, arrivals, discovery, end, opening
from tests.support.asking import trace
from tests.support.frames import marker

OTHER_MAC = "02:00:00:00:00:66"
EVERY_HOST = BROADCAST, "255.255.255.255"
ALL_NODES = "33:33:00:00:00:01", "ff02::1"
LISTENERS = "33:33:00:00:00:16", "ff02::16"
DHCPV6_SERVERS = "33:33:00:01:00:02", "ff02::1:2"


def asks(source, target, link_address=None):
    return discovery(source, ALL_NODES, NEIGHBOUR_SOLICITATION, target, link_address)


def tells(source, target, link_address=None):
    return discovery(source, ALL_NODES, NEIGHBOUR_ADVERTISEMENT, target, link_address)


def server_frames(guest, client):
    local = guest.mac, link_local(guest.mac)
    return {
        "DHCP offer": opening(end(guest), end(client), UDP, 67, 68),
        "broadcast DHCP offer": opening(end(guest), EVERY_HOST, UDP, 67, 68),
        "DHCPv6 reply": opening(local, end(client, 6), UDP, 547, 546),
        "router advertisement": opening(local, ALL_NODES, ICMPV6, 134),
    }


@pytest.mark.kernel
@pytest.mark.parametrize("rules", ["no rules", "any traffic"])
def test_a_guest_can_join_the_network_but_forge_nothing(cloud, rules):
    network = cloud.network("10.0.0.0/24", "fd00::/64")
    guest = cloud.guest(network, **{"security_groups": []} if rules == "no rules" else {})
    witness = cloud.guest(network, on="hv2", port_security_enabled=False)
    mac, four, six, local = guest.mac, end(guest), end(guest, 6), (guest.mac, link_local(guest.mac))
    honest = {
        "ARP": announcement(mac, mac, guest.ip),
        "ARP probe": announcement(mac, mac, "0.0.0.0"),
        "DHCP discover": opening((mac, "0.0.0.0"), EVERY_HOST, UDP, 68, 67),
        "DHCP rebinding": opening(four, EVERY_HOST, UDP, 68, 67),
        "DHCPv6 solicit": opening(local, DHCPV6_SERVERS, UDP, 546, 547),
        "router solicitation": opening(local, ALL_NODES, ICMPV6, 133),
        "duplicate address detection": asks((mac, "::"), six[1]),
        "solicitation": asks(six, "fd00::99", mac),
        "advertisement": tells(local, six[1], mac),
        "bare advertisement": tells(six, six[1]),
        "MLD": opening(local, LISTENERS, ICMPV6, 143, hop_limit=1),
        "early MLD": opening((mac, "::"), LISTENERS, ICMPV6, 143, hop_limit=1),
    }
    forged = server_frames(guest, witness) | {
        "MAC": opening((OTHER_MAC, guest.ip), end(witness), UDP, 9, 9),
        "IPv4": opening((mac, "10.0.0.99"), end(witness), UDP, 9, 9),
        "IPv6": opening((mac, "fd00::99"), end(witness, 6), UDP, 9, 9),
        "own IPv4 as IPv6": opening((mac, f"::ffff:{guest.ip}"), end(witness, 6), UDP, 9, 9),
        "link-local": opening((mac, "fe80::99"), end(witness, 6), UDP, 9, 9),
        "no IPv4 source": opening((mac, "0.0.0.0"), EVERY_HOST, UDP, 9, 9),
        "no IPv6 source": opening((mac, "::"), ALL_NODES, UDP, 9, 9),
        "ARP's address": announcement(mac, mac, "10.0.0.99"),
        "ARP's MAC": announcement(mac, OTHER_MAC, guest.ip),
        "ARP's frame": announcement(OTHER_MAC, mac, guest.ip),
        "ARP probe's MAC": announcement(mac, OTHER_MAC, "0.0.0.0"),
        "DHCP's MAC": opening((OTHER_MAC, "0.0.0.0"), EVERY_HOST, UDP, 68, 67),
        "DHCP's address": opening((mac, "10.0.0.99"), EVERY_HOST, UDP, 68, 67),
        "DHCPv6's address": opening((mac, "fe80::99"), DHCPV6_SERVERS, UDP, 546, 547),
        "DHCP offer from another port": opening(four, EVERY_HOST, UDP, 9, 68),
        "solicitation's address": asks((mac, "fd00::99"), six[1], mac),
        "solicitation's MAC": asks(six, "fd00::99", OTHER_MAC),
        "advertisement's target": tells(six, "fd00::99", mac),
        "bare advertisement's target": tells(six, "fd00::99"),
        "advertisement's MAC": tells(six, six[1], OTHER_MAC),
        "advertisement's source": tells((mac, "fd00::99"), six[1], mac),
        "MLD's address": opening((mac, "fe80::99"), LISTENERS, ICMPV6, 143, hop_limit=1),
        "redirect": opening(local, end(witness, 6), ICMPV6, 137),
        "not IP": build(ethernet.ethernet(src=mac, dst=witness.mac, ethertype=0x88B5), marker(64)),
    }

    assert arrivals(guest, witness, honest | forged) == set(honest)
    cloud.update(guest.port, security_groups=[], port_security_enabled=False)
    assert arrivals(guest, witness, forged) == set(forged)


def test_a_guest_with_no_rules_hears_trusted_servers_and_its_neighbours_discovery(cloud):
    network = cloud.network("10.0.0.0/24", "fd00::/64")
    server = cloud.guest(network, on="hv2", device_owner="network:probe")
    guest = cloud.guest(network, security_groups=[])
    six = end(server, 6)
    needed = server_frames(server, guest) | {
        "solicitation": asks(six, end(guest, 6)[1], server.mac),
        "advertisement": tells(six, six[1], server.mac),
        "MLD query": opening((server.mac, link_local(server.mac)), ALL_NODES, ICMPV6, 130),
    }
    other = {"from DHCP's port": opening(end(server), end(guest), UDP, 67, 22)}

    assert arrivals(server, guest, needed | other) == set(needed)


def test_allowed_pairs_are_further_sources_and_each_port_counts_its_drops(cloud):
    network = cloud.network("10.0.0.0/24", "fd00::/64")
    pairs = [
        {"ip_address": "192.0.2.0/25"},
        {"ip_address": "10.0.0.99", "mac_address": OTHER_MAC},
        {"ip_address": "::/0"},
    ]
    guest, peer = cloud.guest(network, allowed_address_pairs=pairs), cloud.guest(network, on="hv2")
    to_pair = {
        port: opening(end(peer), (mac, "10.0.0.99"), UDP, 9, port)
        for port, mac in enumerate((OTHER_MAC, "02:00:00:00:00:67"), 1)
    }
    allowed = {(guest.mac, "192.0.2.127"), (OTHER_MAC, "10.0.0.99"), (guest.mac, "2001:db8::1")}
    forged = {(guest.mac, "192.0.2.128"), (guest.mac, "10.0.0.99"), (OTHER_MAC, guest.ip)}
    frames = {
        each: opening(each, end(peer, 6 if ":" in each[1] else 4), UDP, 9, 9) for each in allowed | forged
    }

    def drops():
        flows = cloud.node("hv1").ovs.ofctl("dump-flows", "br-int", f"table={tables.DENIED.number}")
        return [int(count) for count in re.findall(r"n_packets=(\d+).*priority=1000", flows)]

    assert arrivals(peer, guest, to_pair) == {1}
    assert arrivals(guest, peer, frames) == allowed
    wait_until(lambda: max(drops()) == len(forged), "the forged frames to be counted", timeout=10)


def test_an_address_that_two_guests_share_follows_its_holder(cloud):
    inside, far, public = cloud.network("10.0.0.0/24"), cloud.network("10.1.0.0/24"), cloud.public()
    cloud.router(inside, far, gateway=public)
    shared = cloud.port(inside, "10.0.0.99")
    pair = [{"ip_address": "10.0.0.99"}]
    first, second = (cloud.guest(inside, on=node, allowed_address_pairs=pair) for node in ("hv2", "hv3"))
    neighbour, routed, outside = cloud.guest(inside), cloud.guest(far), cloud.outside
    floating = cloud.floating_ip(public, shared)

    for holder in (first, second):
        holder.add_address("10.0.0.99/32")
        holder.send(announcement(holder.mac, holder.mac, "10.0.0.99"))
        for client, address in ((neighbour, "10.0.0.99"), (routed, "10.0.0.99"), (outside, floating.ip)):
            wait_until(partial(client.tcp, holder, address=address), f"{client} to reach {holder}", 10)
        holder.run("ip", "address", "del", "10.0.0.99/32", "dev", "eth0")


def test_a_ports_own_address_is_answered_by_its_holder_once_it_is_a_pair(cloud):
    network = cloud.network("10.0.0.0/24")
    owner, client = cloud.guest(network), cloud.guest(network, on="hv2")
    heir = cloud.guest(network, on="hv3")
    owner.run("ip", "address", "flush", "dev", "eth0")
    heir.add_address(f"{owner.ip}/32")
    assert not client.pings(owner.ip)

    cloud.update(heir.port, allowed_address_pairs=[{"ip_address": owner.ip}])
    client.forget_neighbours()

    assert client.tcp(heir, address=owner.ip)


def test_a_port_that_the_cloud_comes_to_own_keeps_its_groups(cloud):
    network, group = cloud.network("10.0.0.0/24"), cloud.security_group()
    appliance, client = cloud.guest(network, security_groups=[group.id]), cloud.guest(network)

    cloud.update(appliance.port, device_owner="network:appliance")

    assert not client.pings(appliance.ip)
    assert trace(cloud, client.port.id, appliance.port.id)["reason"] == "no_ingress_rule"
    cloud.rule(group, protocol="icmp")
    assert client.pings(appliance.ip)
    cloud.update(appliance.port, security_groups=[])
    assert not client.pings(appliance.ip)
    cloud.update(appliance.port, port_security_enabled=False)
    assert client.pings(appliance.ip)
