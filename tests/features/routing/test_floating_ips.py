import pytest

from tests.support.client import addresses, path, refused
from tests.support.databases import on_both_databases


class Site:
    def __init__(self, api):
        self.api = api
        self.public, self.red = api.public(), api.subnet("10.0.0.0/24")
        self.router = api.router(self.red, gateway=self.public)
        self.web, self.db = api.port(self.red, "10.0.0.5"), api.port(self.red, "10.0.0.6")

    def floating_ip(self, **fields):
        return self.api.create("floatingip", **{"floating_network_id": self.public["network_id"]} | fields)

    def forward(self, floating_ip, port, external=8080, internal=80, **fields):
        target = {"internal_port_id": port["id"], "internal_ip_address": addresses(port)[0]}
        body = target | {"external_port": external, "internal_port": internal} | fields
        return self.api.call("POST", forwardings(floating_ip), {"port_forwarding": body})["port_forwarding"]


@pytest.fixture
def site(api):
    return Site(api)


def forwardings(floating_ip):
    return f"{path('floatingip', floating_ip)}/port_forwardings"


def target(floating_ip):
    return floating_ip["router_id"], floating_ip["port_id"], floating_ip["fixed_ip_address"]


@on_both_databases
def test_a_floating_ip_is_pointed_repointed_and_released(api, site):
    api.subnet("2001:db8::/64", {"id": site.public["network_id"]}, ipv6_address_mode="slaac")
    floating_ip = site.floating_ip(port_id=site.web["id"])
    assert target(floating_ip) == (site.router["id"], site.web["id"], "10.0.0.5")
    assert floating_ip["port_details"]["mac_address"] == site.web["mac_address"]
    [own] = api.list("port", f"device_id={floating_ip['id']}")
    assert addresses(own) == [floating_ip["floating_ip_address"]]
    assert target(api.update("floatingip", floating_ip, description="web")) == target(floating_ip)

    blue = api.subnet("10.0.1.0/24")
    other_router, port = api.router(blue, gateway=site.public), api.port(blue, "10.0.1.5")
    moved = api.update("floatingip", floating_ip, port_id=port["id"])
    assert target(moved) == (other_router["id"], port["id"], "10.0.1.5")
    api.remove("port", port)
    assert target(api.show("floatingip", floating_ip)) == (None, None, None)
    api.remove("floatingip", floating_ip)
    assert api.list("port", f"device_id={floating_ip['id']}") == []


def test_a_floating_ip_that_could_not_work_is_refused(api, site):
    site.floating_ip(port_id=site.web["id"], floating_ip_address="203.0.113.50")
    unrouted = api.subnet("10.0.2.0/24")
    api.router(unrouted)
    for fields, error in [
        ({"floating_network_id": site.red["network_id"]}, "400 .*not a valid external network"),
        ({"floating_network_id": api.public("2001:db8::/64")["network_id"]}, "400 .*any IPv4 subnet"),
        ({"floating_ip_address": "203.0.113.50"}, "409 IpAddressAlreadyAllocated"),
        ({"floating_ip_address": "203.0.113.1"}, "400 .*gateway"),
        ({"subnet_id": site.red["id"]}, "400 .*not an IPv4 subnet of"),
        ({"port_id": site.web["id"]}, "409 FloatingIPPortAlreadyAssociated"),
        ({"port_id": api.port(unrouted)["id"]}, "404 ExternalGatewayForFloatingIPNotFound"),
        ({"port_id": api.port(site.red, "10.0.0.7", "10.0.0.8")["id"]}, "400 .*several IPv4"),
        ({"port_id": site.db["id"], "fixed_ip_address": "10.0.0.7"}, "400 .*does not have"),
        ({"fixed_ip_address": "10.0.0.6"}, "400 .*without a port_id"),
        ({"router_id": site.router["id"]}, "400 .*router_id.*without a port_id"),
        ({"port_id": api.port(site.red, device_owner="network:dhcp")["id"]}, "400 .*DHCP"),
    ]:
        with refused(error):
            site.floating_ip(**fields)
    assert len(api.list("port", "device_owner=network:floatingip")) == 1


def test_a_floating_ip_holds_what_it_needs(api, site):
    floating_ip = site.floating_ip(port_id=site.web["id"])
    [own] = api.list("port", f"device_id={floating_ip['id']}")
    with refused("409 RouterInterfaceInUseByFloatingIP"):
        api.detach(site.router, subnet_id=site.red["id"])
    with refused("409 RouterExternalGatewayInUseByFloatingIp"):
        api.update("router", site.router, external_gateway_info=None)
    with refused("400 .*disassociate it first"):
        api.update("port", site.web, fixed_ips=[{"ip_address": "10.0.0.50"}])
    with refused("409 ServicePortInUse"):
        api.remove("port", own)
    with refused("409 NetworkInUse"):
        api.remove("network", {"id": site.public["network_id"]})

    api.update("floatingip", floating_ip, port_id=None)
    api.update("router", site.router, external_gateway_info=None)
    api.remove("network", {"id": site.public["network_id"]})
    assert api.list("floatingip") == []


@on_both_databases
def test_port_forwardings_share_a_floating_ip(api, site):
    floating_ip = site.floating_ip()
    web = site.forward(floating_ip, site.web, description="web")
    site.forward(floating_ip, site.db, protocol="UDP")
    shown = api.show("floatingip", floating_ip)
    assert target(shown) == (site.router["id"], None, None)
    assert [each["protocol"] for each in shown["port_forwardings"]] == ["tcp", "udp"]
    assert "external_port_range" not in shown["port_forwardings"][0]

    blue = api.subnet("10.0.1.0/24")
    api.router(blue, gateway=site.public)
    taken = api.port(site.red, "10.0.0.9")
    pointed = site.floating_ip(port_id=taken["id"])
    for arguments, error in [
        ((floating_ip, site.db, 8080, 81), "400 .*duplicate"),
        ((floating_ip, site.web, 8081, 80), "400 .*duplicate"),
        ((floating_ip, site.web, 65536, 81), "400 .*external_port"),
        ((floating_ip, api.port(blue), 1, 1), "400 .*is behind router"),
        ((floating_ip, api.port(api.subnet("10.0.2.0/24")), 1, 1), "400 .*not reachable"),
        ((floating_ip, taken, 1, 1), "409 PortHasBindingFloatingIP"),
        ((pointed, site.web, 1, 1), "409 FloatingIPPortAlreadyAssociated"),
    ]:
        with refused(error):
            site.forward(*arguments)
    with refused("409 FipInUseByPortForwarding"):
        api.update("floatingip", floating_ip, port_id=site.web["id"])
    with refused("409 PortHasPortForwarding"):
        api.update("floatingip", pointed, port_id=site.web["id"])
    api.remove("floatingip", pointed)
    with refused("409 RouterInterfaceInUseByFloatingIP"):
        api.detach(site.router, subnet_id=site.red["id"])

    api.call("PUT", f"{forwardings(floating_ip)}/{web['id']}", {"port_forwarding": {"external_port": 443}})
    api.remove("port", site.db)
    assert [
        each["external_port"] for each in api.call("GET", forwardings(floating_ip))["port_forwardings"]
    ] == [443]
    api.update("port", site.web, fixed_ips=[{"ip_address": "10.0.0.50"}])
    assert target(api.show("floatingip", floating_ip)) == (None, None, None)
    last = site.forward(floating_ip, taken)
    with refused("409 FipInUseByPortForwarding"):
        api.remove("floatingip", floating_ip)
    api.call("DELETE", f"{forwardings(floating_ip)}/{last['id']}")
    api.remove("floatingip", floating_ip)
    api.detach(site.router, subnet_id=site.red["id"])


def test_an_update_with_no_fields_releases_the_port(api, site):
    floating_ip = site.floating_ip(port_id=site.web["id"])
    assert target(api.update("floatingip", floating_ip, description="")) == target(floating_ip)
    assert target(api.update("floatingip", floating_ip)) == (None, None, None)


def test_a_named_router_leads_to_a_port_that_it_is_not_connected_to(login):
    admin, red = login("ops", "admin"), login("red")
    public, near = admin.public(), red.subnet("10.0.0.0/24")
    outer, second = red.router(near, gateway=public), red.router(gateway=public)
    far, twin = (red.port(red.subnet("10.0.1.0/24"), "10.0.1.5") for _ in range(2))

    def point(port, router):
        fields = {"floating_network_id": public["network_id"], "port_id": port["id"]}
        return red.create("floatingip", **fields, router_id=router["id"])

    floating_ip = point(far, outer)
    assert target(floating_ip) == (outer["id"], far["id"], "10.0.1.5")
    assert target(red.update("floatingip", floating_ip, description="far")) == target(floating_ip)
    for port, router, error in [
        (twin, outer, "409 FloatingIPPortAlreadyAssociated"),
        (twin, red.router(), "409 .*no external gateway"),
        (twin, admin.router(gateway=public), "404 RouterNotFound"),
        (red.port(red.subnet("10.0.0.0/24")), outer, f"400 .*to its subnet {near['id']}"),
    ]:
        with refused(error):
            point(port, router)
    with refused("404 ExternalGatewayForFloatingIPNotFound"):
        red.update("floatingip", floating_ip, router_id=None)
    assert red.update("floatingip", floating_ip, router_id=second["id"])["router_id"] == second["id"]


def test_a_forwarding_follows_a_new_port_and_revises_its_floating_ip(api, site):
    floating_ip = site.floating_ip()
    web = site.forward(floating_ip, site.web)
    revision = api.show("floatingip", floating_ip)["revision_number"]
    body = {"port_forwarding": {"internal_port_id": site.db["id"]}}
    moved = api.call("PUT", f"{forwardings(floating_ip)}/{web['id']}", body)["port_forwarding"]
    assert (moved["internal_ip_address"], moved.pop("floatingip_id")) == ("10.0.0.6", floating_ip["id"])
    assert api.call("GET", forwardings(floating_ip))["port_forwardings"] == [moved]
    assert api.show("floatingip", floating_ip)["revision_number"] > revision
    assert target(api.update("floatingip", floating_ip)) == (site.router["id"], None, None)


@on_both_databases
def test_port_ranges_are_one_to_one_or_many_to_one_and_never_overlap(api, site):
    floating_ip = site.floating_ip()

    def forward(port, external, internal, **fields):
        ranges = {"external_port_range": external, "internal_port_range": internal}
        return site.forward(floating_ip, port, **{"external": None, "internal": None} | ranges | fields)

    def ports(forwarding):
        return [
            forwarding[f"{side}_port{part}"] for side in ("external", "internal") for part in ("", "_range")
        ]

    def update(forwarding, **fields):
        where = f"{forwardings(floating_ip)}/{forwarding['id']}"
        return ports(api.call("PUT", where, {"port_forwarding": fields})["port_forwarding"])

    shifted, single = (
        forward(site.web, " 100 : 110 ", "200:210"),
        site.forward(floating_ip, site.web, 111, 22),
    )
    assert (ports(shifted), ports(single)) == (
        [None, "100:110", None, "200:210"],
        [111, "111:111", 22, "22:22"],
    )
    assert ports(forward(site.db, "120:129", 80)) == [None, "120:129", 80, "80:80"]
    forward(site.db, "1:65535", "1:65535", protocol="udp")
    for arguments, error in [
        ((site.db, "90:100", "90:100"), "duplicate.*external_port_range 100:110"),
        ((site.db, "111:112", "300:301"), "duplicate.*111:111"),
        ((site.web, "300", "205"), "duplicate.*internal_port_range 200:210"),
        ((site.db, "300:302", "300:301"), "one port, or as many"),
        ((site.db, "300", "300:301"), "one port, or as many"),
        ((site.db, "301:300", "300"), "no range of ports"),
        ((site.db, "0:5", "300"), "no range of ports"),
        ((site.db, "300", None), "internal_port.*give it"),
        ((site.db, "10000:14090", "20000:24090"), "at most 4096 ports"),
    ]:
        with refused(f"400 .*{error}"):
            forward(*arguments)
    with refused("400 .*disagrees"):
        forward(site.db, "300:301", "300", external_port=400)

    assert update(single, external_port=111, external_port_range="111:115") == [None, "111:115", 22, "22:22"]
    assert update(shifted, external_port=99, internal_port=98) == [99, "99:99", 98, "98:98"]
