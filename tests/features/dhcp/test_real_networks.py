"""What instances do that a tidy set-up does not: several subnets, no DHCP, rebuilds, idle connections."""

import socket
import struct
from contextlib import suppress
from ipaddress import ip_address

from controller.lab.plan import METADATA_ADDRESS
from controller.lab.waiting import wait_until
from controller.model.dhcp import CLASSLESS_ROUTES
from tests.support.asking import trace
from tests.support.dhcp import ask_ipv4, lease_ipv6


def test_subnets_of_one_network_reach_each_other_without_a_router(cloud, services):
    network = services.network("10.44.0.0/24", "10.45.0.0/24")
    web = cloud.guest(network, "10.44.0.5", dhcp=True)
    db = cloud.guest(network, "10.45.0.5", on="hv3", dhcp=True)

    assert (web.tcp(db), db.pings(web.ip)) == (web.ip, True)
    assert trace(cloud, web.port.id, db.port.id)["delivered"]

    # More subnets than a lease has room for cost it neither its gateway nor its way to metadata.
    for number in range(30):
        cloud.subnet(network, f"10.46.{number}.0/24")
    late = cloud.guest(network, "10.44.0.6")
    _, options = ask_ipv4(late.host, late.mac, [CLASSLESS_ROUTES])
    routes = options[CLASSLESS_ROUTES]
    assert routes.startswith(b"\x20" + socket.inet_aton(METADATA_ADDRESS))
    assert bytes([24, 10, 45, 0, 0, 0, 0, 0]) in routes
    assert routes.endswith(bytes([0, 10, 44, 0, 1]))


def test_a_routed_network_without_dhcp_has_metadata_and_gives_no_address_for_it(cloud, services):
    network = cloud.network("10.0.0.0/24")
    web = cloud.guest(network, "10.0.0.2", on="hv3", device_id="web")
    assert not services.servers(network)

    router = cloud.router(network)
    assert [port["fixed_ips"] for port in services.servers(network).values()] == [[], []]
    assert services.metadata(web)["uuid"] == "web"
    assert trace(cloud, web.port.id, METADATA_ADDRESS, "tcp/80")["verdict"].endswith("the reply comes back.")

    # Nor does it depend on the subnet that has DHCP, where one has.
    served = cloud.subnet(network, "10.0.1.0/24", enable_dhcp=True)
    cloud.converge()
    assert services.metadata(web)["uuid"] == "web"
    cloud.delete(served)
    assert services.metadata(web)["uuid"] == "web"

    cloud.act(router, "remove_router_interface", subnet_id=web.port["fixed_ips"][0]["subnet_id"])
    assert not services.servers(network)


def test_an_instance_gets_its_ipv6_address_under_each_new_duid(cloud, services):
    network = services.network("2001:db8::/64")
    web, db = (cloud.guest(network, f"2001:db8::{number}") for number in (5, 6))
    assert lease_ipv6(db.host, b"\0\4" + bytes(16)) == db.ip

    for rebuild in range(1, 5):
        assert lease_ipv6(web.host, b"\0\4" + bytes([rebuild]) * 16) == web.ip

    # dnsmasq empties the file and writes it again just after each answer.
    files = [services.folder(port) / "leases" for port in services.servers(network).values()]
    wait_until(lambda: any(f" {db.ip} " in file.read_text() for file in files), "the other's lease to stay")


def test_a_few_instances_idle_connections_leave_dns_over_tcp_to_the_others(cloud, services):
    network = services.network("10.0.0.0/24")
    greedy, quiet = [cloud.guest(network) for _ in range(5)], cloud.guest(network, dns_name="quiet")
    server = min(services.addresses(network))
    query = struct.pack("!6H", 1, 0x100, 1, 0, 0, 0) + b"\5quiet\0" + struct.pack("!2H", 1, 1)

    def resolves(guest):
        with guest.socket(socket.SOCK_STREAM) as client, suppress(TimeoutError):
            client.connect((server, 53))
            client.sendall(len(query).to_bytes(2) + query)
            return client.recv(512).endswith(ip_address(quiet.ip).packed)
        return False

    held = [each.socket(socket.SOCK_STREAM) for each in greedy for _ in range(25)]
    for connection in held:
        connection.setblocking(False)
        connection.connect_ex((server, 53))
    wait_until(lambda: not any(map(resolves, greedy[:2])), "the shares to be used up")
    for _ in range(5):
        wait_until(lambda: resolves(quiet), "an answer over TCP")

    for connection in held:
        connection.close()
    wait_until(lambda: resolves(greedy[0]), "the closed connections to count no more")
