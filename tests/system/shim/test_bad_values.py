"""A value that a daemon finds odd costs at most its own resource."""

import os
import tempfile
from pathlib import Path

from baryon.v1.shim_pb2 import ShimDhcpOption, ShimGuest, ShimNamespace
from controller.lab.namespace import Namespace as SealedNamespace
from controller.lab.waiting import wait_until
from node_shim.daemons import dhcp as dnsmasq
from node_shim.namespace import Namespace
from tests.support.dhcp import ask_ipv6

OVERSIZED_REPORTS = """
import contextlib, grpc, sys
from baryon.v1.shim_pb2 import ShimReport
from baryon.v1.shim_pb2_grpc import ShimStub
reports = [ShimReport(node="hv2"), ShimReport(serial=1, namespaces=[{"problem": "x" * 5_000_000}])]
for _ in range(3):
    with grpc.insecure_channel(sys.argv[1], [("grpc.enable_http_proxy", False)]) as channel:
        with contextlib.suppress(grpc.RpcError):
            list(ShimStub(channel).Follow(iter(reports), timeout=30))
"""


def test_a_wide_ipv6_subnet_gives_leases_in_any_of_its_64s(cloud, services):
    network = services.network("10.0.0.0/24", "2001:db8::/56")
    many = [f"2001:db8:0:7:1111:2222:3333:{1000 + n}" for n in range(99)]

    for addresses in (["2001:db8::5"], ["2001:db8:0:ff::5"], many):
        guest = cloud.guest(network, f"10.0.0.{len(addresses[0])}", *addresses, on="hv3", dhcp=True)
        assert guest.host.dhcp.lease()["ip"] == guest.ip
        assert guest.host.dhcp.lease(6)["new_ip6_address"] in addresses
    assert services.errors() == []


def test_stateless_dhcpv6_beside_another_subnet_gives_its_own_name_servers(cloud, services):
    network = services.network("2001:db8:1::/64")
    modes = dict.fromkeys(("ipv6_address_mode", "ipv6_ra_mode"), "dhcpv6-stateless")
    cloud.subnet(network, "2001:db8::/64", enable_dhcp=True, dns_nameservers=["2001:db8::53"], **modes)
    cloud.converge()
    guest = cloud.guest(network)
    wait_until(lambda: guest.run("ip", "-6", "address", "show", "eth0", "scope", "link", "-tentative"), "DAD")

    assert ask_ipv6(guest.host, guest.mac, [23], stateless=True)[1][23].hex() == f"20010db8{0x53:024x}"


def test_on_link_routes_and_names_that_are_dnsmasqs_words(cloud, services):
    network = cloud.network()
    routes = [{"destination": "10.9.0.0/16", "nexthop": "0.0.0.0"}]
    cloud.subnet(network, "10.0.0.0/24", enable_dhcp=True, host_routes=routes)
    cloud.converge()

    for name in ("ignore", "101", "5m", "infinite"):
        guest = cloud.guest(network, dhcp=True, dns_name=name)
        lease = guest.host.dhcp.lease()
        assert (lease["hostname"], lease["lease"]) == (name, "86400")
    assert "10.9.0.0/16 dev eth0" in guest.run("ip", "route")
    assert services.resolve(guest, "ignore")


def test_what_ip_refuses_costs_only_its_subnets_ports(cloud, services):
    network = services.network("10.0.0.0/24")
    pools = [{"start": "ff05::10", "end": "ff05::20"}]  # no interface may have these
    bad = cloud.subnet(network, "8000::/1", enable_dhcp=True, allocation_pools=pools)
    cloud.converge()
    victim = cloud.port(network, "10.0.0.6", "8000::6")

    guest = cloud.guest(network, "10.0.0.5", dhcp=True, device_id="vm")

    assert (guest.host.dhcp.lease()["ip"], services.metadata(guest)["uuid"]) == ("10.0.0.5", "vm")
    [error] = services.errors()
    assert victim.id in error and bad.id in error and "ip refuses `address replace ff05::1" in error
    assert cloud.status(victim) == "ERROR"
    cloud.update(bad, enable_dhcp=False)
    assert (services.errors(), cloud.status(victim)) == ([], "DOWN")


def test_what_dnsmasq_refuses_is_left_out_and_asked_about_once(root, monkeypatch):
    subnets = [ShimNamespace.Subnet(id="good", cidr="10.0.0.0/24")]
    wanted = ShimNamespace(
        interface="outer",
        mac="02:00:00:00:01:00",
        mtu=1400,
        addresses=["10.0.0.2/24"],
        dhcp=ShimNamespace.Dhcp(subnets=subnets, domain="example", lease_seconds=600),
    )
    guests = [
        ShimGuest(
            id=f"port{n}",
            mac=f"02:00:00:00:00:{n}",
            addresses=[ShimGuest.Address(address=f"10.0.0.{n}", leased=True, hostname="a")],
            options=[ShimDhcpOption(ip_version=4, name="28" if n == 13 else "17", text="text")],
        )
        for n in range(10, 30)
    ]
    guests[7].addresses[0].hostname = "a/b"
    node = SealedNamespace(f"baryon-test-{os.getpid()}")
    node.create()
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, node.entered():
        Path(folder).chmod(0o755)
        namespace = Namespace(Path(folder, "port"))
        try:
            namespace.apply(wanted)
            server = dnsmasq.Dhcp(namespace, None)
            refused = server.apply(wanted, guests)
            monkeypatch.setattr(dnsmasq, "run", None)

            assert server.apply(wanted, guests) == refused
            assert refused.keys() == {"port13", "port17"}
            assert refused["port13"].endswith("bad IP address")
            assert server.daemon.pid
            assert (namespace.folder / "hosts").read_text().count("10.0.0.") == 19
        finally:
            namespace.remove()
            node.delete()


def test_a_shim_whose_stream_keeps_failing_shows_in_the_status(cloud, services):
    def is_shown():
        return "hv2: its shim keeps" in cloud.baryon("status", check=False).stdout

    cloud.kill("hv2-shim")
    [controller] = cloud.lab.shims["hv2"]._controllers
    cloud.node("hv2").run(cloud.lab.plan.python, "-c", OVERSIZED_REPORTS, controller)

    wait_until(is_shown, "the status to tell")
    cloud.start("hv2-shim")
    assert not is_shown()
