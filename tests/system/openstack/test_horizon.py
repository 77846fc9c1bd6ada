"""Horizon's network pages. It hides many a failed call behind an empty table, so each must show something."""

import pytest

from tests.system.openstack.browser import Browser
from tests.system.openstack.instances import GROUP, TELNET, WEB, Instance, accepts, eventually


@pytest.fixture
def browser(tmp_path):
    browser = Browser(tmp_path)
    yield browser
    browser.driver.quit()


def test_a_member_builds_a_network_that_carries_packets_and_takes_it_down(cloud, newcomer, browser, cleanup):
    api = newcomer.network
    browser.sign_in(newcomer.auth["username"])

    browser.open("/project/networks/create")
    browser.fill(net_name="shop")
    browser.click(".button-next")
    browser.fill(subnet_name="floor", cidr="10.7.0.0/24")
    browser.click(".button-next")
    browser.submit(".button-final")
    browser.shows("shop", "10.7.0.0/24")
    network = api.find_network("shop")

    browser.open("/project/routers/create/")
    browser.submit(name="door", external_network="public")
    router = api.find_router("door")
    browser.open(f"/project/routers/{router.id}/addinterface")
    browser.submit(subnet_id="10.7.0.0/24")

    web = Instance(cloud, newcomer, "web", networks=[{"uuid": network.id}])
    cleanup.callback(web.delete)
    web.wait_for("ACTIVE")
    browser.open("/project/floating_ips/allocate/")
    browser.submit()
    (web.floating_ip,) = api.ips()
    browser.open("/project/floating_ips/associate/")
    browser.submit(ip_id=web.public_address, port_id="web")
    web.check()

    group = api.find_security_group(GROUP)
    browser.open(f"/project/security_groups/{group.id}/add_rule/")
    browser.submit(port=str(TELNET))
    eventually(lambda: accepts(web.public_address, TELNET), "the new rule to let telnet in")

    browser.open("/project/floating_ips/", web.public_address)
    browser.act_on_row("floating_ips", web.floating_ip.id, "release")
    eventually(lambda: not accepts(web.public_address, WEB), "the floating IP to close")
    web.delete()
    browser.open("/project/routers/", "door")
    browser.act_on_row("routers", router.id, "delete")
    browser.open("/project/networks/", "shop")
    browser.act_on_row("networks", network.id, "delete")
    assert ([each.name for each in api.networks()], list(api.routers())) == (["public"], [])


def test_a_members_pages_show_what_the_project_has(member, browser, peer, front, group):
    (port,), router = peer.ports, member.network.find_router("edge")
    browser.sign_in(member.auth["username"])

    for path, *texts in (
        ("networks/", "front", "10.0.0.0/24", "public"),
        (f"networks/{front.id}/detail", front.id, "1450"),
        (f"networks/{front.id}/detail?tab=network_tabs__subnets_tab", "10.0.0.1"),
        (f"networks/{front.id}/detail?tab=network_tabs__ports_tab", port.mac_address, "compute:nova"),
        (f"networks/subnets/{port.fixed_ips[0]['subnet_id']}/detail", "10.0.0.254"),
        (f"networks/ports/{port.id}/detail", peer.address, GROUP, "Active"),
        ("routers/", "edge", "public"),
        (f"routers/{router.id}/?tab=router_details__interfaces", "10.0.0.1"),
        ("security_groups/", GROUP, "default"),
        (f"security_groups/{group.id}/", "IPv4 ICMP", f"IPv4 TCP {WEB}"),
        ("floating_ips/", peer.public_address, "peer"),
        ("instances/", peer.address, peer.public_address),
        (f"instances/{peer.id}/?tab=instance_details__interfaces", port.mac_address),
        ("network_topology/", "front", "edge", "peer"),
    ):
        browser.open(f"/project/{path}", *texts)


def test_an_admins_pages_show_segments_bindings_and_agents(browser, peer, front):
    (port,) = peer.ports
    browser.sign_in("admin")

    for path, *texts in (
        ("networks/", "front", "public"),
        (f"networks/{front.id}/detail", "vxlan"),
        (f"networks/{front.id}/detail?tab=network_tabs__agents_tab", "hv1", "hv2"),
        (f"networks/ports/{port.id}/detail", peer.node.name, "ovs_hybrid_plug", "br-int"),
        ("routers/", "edge"),
        ("floating_ips/", peer.public_address),
        ("rbac_policies/", "public"),
        ("info/?tab=system_info__network_agents", "DHCP agent", "hv1", "hv2"),
    ):
        browser.open(f"/admin/{path}", *texts)
