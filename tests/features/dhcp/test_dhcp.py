import pytest

from controller.lab.errors import LabError
from controller.lab.plan import METADATA_ADDRESS
from controller.lab.waiting import wait_until
from tests.support.client import addresses


def test_a_guest_gets_its_settings_and_resolves_its_neighbours(cloud, services):
    network = cloud.network(dns_domain="Red.Example.", mtu=1400)
    routes = [{"destination": "10.9.0.0/16", "nexthop": "10.0.0.9"}]
    subnet = cloud.subnet(network, "10.0.0.0/24", enable_dhcp=True, host_routes=routes)
    cloud.converge()
    web = cloud.guest(network, "10.0.0.5", on="hv3", dhcp=True, dns_name="Web", security_groups=[])
    db = cloud.guest(network, "10.0.0.6", on="hv1", dhcp=True)

    lease = web.host.dhcp.lease()
    assert (lease["ip"], lease["mask"], lease["router"]) == ("10.0.0.5", "24", "10.0.0.1")
    assert (lease["hostname"], lease["domain"], lease["mtu"]) == ("web", "red.example", "1400")
    assert sorted(lease["dns"].split()) == ["10.0.0.2", "10.0.0.3"]
    assert "10.9.0.0/16 via 10.0.0.9" in web.run("ip", "route")
    assert "default via 10.0.0.1" in web.run("ip", "route")
    assert f"{METADATA_ADDRESS} via {lease['serverid']}" in web.run("ip", "route")
    assert services.resolve(db, "web") == services.resolve(db, "web.red.example") == {"10.0.0.5"}
    assert services.resolve(db, "host-10-0-0-6") == {"10.0.0.6"}

    pids = [services.pids(port) for port in services.servers(network).values()]
    cloud.update(web.port, dns_name="www")
    cloud.update(subnet, dns_nameservers=["10.0.0.53"], gateway_ip=None)
    assert services.resolve(db, "www") == {"10.0.0.5"}
    assert not services.resolve(db, "web")
    lease = services.renew(web)
    assert (lease["hostname"], lease["dns"], lease.get("router")) == ("www", "10.0.0.53", None)
    assert [services.pids(port) for port in services.servers(network).values()] == pids


def test_a_name_of_several_labels_resolves_and_only_the_networks_project_takes_outside_names(cloud, services):
    network = services.network("10.0.0.0/24", shared=True)
    web = cloud.guest(network, "10.0.0.5", dhcp=True, dns_name="web.example.com")
    cloud.port(network, "10.0.0.6", dns_name="web", dns_domain="example.net.")
    cloud.port(network, "10.0.0.7", dns_name="db.eu.openstacklocal.")
    cloud.port(network, "10.0.0.8", dns_name="bank.example.com", project_id="blue", security_groups=[])
    cloud.port(network, dns_name="bank", dns_domain="example.com.", project_id="blue", security_groups=[])
    cloud.converge()

    assert web.host.dhcp.lease()["hostname"] == "web"
    for name, found in {
        "web.example.com.": {"10.0.0.5"},
        "web.example.com.openstacklocal.": {"10.0.0.5"},
        "web": {"10.0.0.6"},
        "web.example.net.": {"10.0.0.6"},
        "db.eu.openstacklocal.": {"10.0.0.7"},
        "bank.example.com.openstacklocal.": {"10.0.0.8"},
        "bank.example.com.": set(),
    }.items():
        assert (name, services.resolve(web, name)) == (name, found)


def test_only_known_ports_get_a_lease(cloud, services):
    network = services.network("10.0.0.0/24", port_security_enabled=False)
    guest = cloud.guest(network, "10.0.0.5")

    guest.run("ip", "link", "set", "eth0", "address", "02:00:00:00:00:99")
    with pytest.raises(LabError, match="no lease"):
        guest.host.dhcp.ask_ipv4(tries=1)
    guest.run("ip", "link", "set", "eth0", "address", guest.mac)
    guest.host.dhcp.ask_ipv4()
    assert guest.host.dhcp.lease()["ip"] == "10.0.0.5"


def test_a_ports_own_options_boot_it_and_stay_text(cloud, services):
    network = services.network("10.0.0.0/24")
    awkward = 'a,b "c" \\n #d,tag:x,3,10.0.0.66'
    options = {
        "bootfile-name": "pxelinux.0",
        "tag:ipxe,67": "boot.ipxe",
        "tftp-server": "10.0.0.20",
        "server-ip-address": "10.0.0.20",
        "dns-server": "10.0.0.53, 10.0.0.54",
        "wpad": awkward,
        "client-id": "ff:00:00:00:00:00:02",
    }
    asked = [{"opt_name": name, "opt_value": value} for name, value in options.items()]
    name = "x\ndhcp-option=3,10.0.0.66"
    pxe = cloud.guest(network, dhcp=True, extra_dhcp_opts=asked, name=name)
    plain = cloud.guest(network, dhcp=True)

    lease = pxe.host.dhcp.lease()
    assert (lease["bootfile"], lease["tftp"], lease["siaddr"]) == ("pxelinux.0", "10.0.0.20", "10.0.0.20")
    assert (lease["dns"], lease["router"], lease["wpad"]) == ("10.0.0.53 10.0.0.54", "10.0.0.1", awkward)
    assert "bootfile" not in plain.host.dhcp.lease()

    cloud.update(pxe.port, extra_dhcp_opts=[{"opt_name": "bootfile-name", "opt_value": None}])
    lease = services.renew(pxe)
    assert (lease.get("bootfile"), lease["tftp"]) == (None, "10.0.0.20")


def test_a_deleted_ports_addresses_go_to_a_new_port_at_once(cloud, services):
    network = services.network("10.0.0.0/24", "2001:db8::/64")
    old = cloud.guest(network, "10.0.0.5", "2001:db8::5", dhcp=True, dns_name="old")
    other = cloud.guest(network, "10.0.0.6", dhcp=True)
    cloud.unplug(old)
    cloud.delete(old.port)

    new = cloud.guest(network, "10.0.0.5", "2001:db8::5", on="hv3")
    new.host.dhcp.ask_ipv4(tries=2)
    new.host.dhcp.ask_ipv6()

    assert new.host.dhcp.lease()["ip"] == "10.0.0.5"
    assert new.host.dhcp.lease(6)["new_ip6_address"] == "2001:db8::5"
    assert services.renew(other)["ip"] == "10.0.0.6"
    assert not services.resolve(other, "old")


def test_stateless_dhcpv6_gives_name_servers_beside_an_ipv4_lease(cloud, services):
    network = services.network("10.0.0.0/24")
    modes = dict.fromkeys(("ipv6_address_mode", "ipv6_ra_mode"), "dhcpv6-stateless")
    cloud.subnet(network, "2001:db8::/64", enable_dhcp=True, dns_nameservers=["2001:db8::53"], **modes)
    cloud.converge()

    guest = cloud.guest(network, dhcp=True)

    assert guest.host.dhcp.lease()["ip"] == guest.ip
    lease = guest.host.dhcp.lease(6)
    assert lease["new_dhcp6_name_servers"] == "2001:db8::53"
    assert lease["new_dhcp6_domain_search"] == "openstacklocal."
    assert "new_ip6_address" not in lease


def test_ports_made_together_reach_dnsmasq_together(cloud, services):
    network = services.network("10.0.0.0/24")
    folder = services.folder(services.servers(network)["hv1"])
    macs, counts = {port["mac_address"] for port in cloud.ports(network, 100)}, set()

    def knows_all():
        hosts = (folder / "hosts").read_text()
        counts.add(sum(mac in hosts for mac in macs))
        return len(macs) in counts

    wait_until(knows_all, "dnsmasq to know every port")
    assert counts <= {0, 100}


def test_a_port_is_active_only_once_it_can_get_its_lease(cloud, services):
    cloud.reconfigure(node_timeout=120)  # or on a slow machine what is frozen would be given up too soon
    network, plain = services.network("10.0.0.0/24"), cloud.network("10.0.0.0/24")
    cloud.freeze("hv1-shim")
    cloud.freeze("hv2-shim")
    port = cloud.port(network, on="hv3")
    guest = cloud.attach(port, "hv3")
    cloud.guest(plain, on="hv3")  # it came later, and is ACTIVE

    assert cloud.status(port) == "DOWN"
    late = cloud.api.http.get("/baryon/v1/converged", params={"timeout": 0})
    assert {"hv1-shim", "hv2-shim"} <= set(late.json()["lagging"])
    cloud.thaw("hv2-shim")
    wait_until(lambda: cloud.status(port) == "ACTIVE", "the port to be ACTIVE")
    guest.host.dhcp.ask_ipv4(tries=2)
    assert [guest.host.dhcp.lease()["ip"]] == addresses(port)


def test_servers_follow_the_subnets_and_block_no_deletion(cloud, services):
    network = cloud.network()
    first = cloud.subnet(network, "10.0.0.0/24", enable_dhcp=True)
    second = cloud.subnet(network, "10.0.1.0/24", enable_dhcp=True)
    cloud.converge()
    servers = services.servers(network)
    assert [(len(addresses(port)), port["status"]) for port in servers.values()] == [(2, "ACTIVE")] * 2
    pids = {int(pid) for pid in services.pids(servers["hv1"]).values()}

    cloud.delete(first)
    guest = cloud.guest(network, "10.0.1.5", dhcp=True)
    assert not guest.pings(addresses(servers["hv1"])[0])
    assert guest.pings(addresses(servers["hv1"])[1])

    cloud.update(second, enable_dhcp=False)
    assert not services.servers(network)
    assert not services.folder(servers["hv1"]).exists()
    assert not pids & set(cloud.node("hv1").processes.pids())
    assert "shim" not in cloud.node("hv1").run("ip", "link").stdout + cloud.node("hv1").ovs.vsctl("show")
