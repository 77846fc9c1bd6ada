"""An instance's start and end."""

import pwd
from ipaddress import ip_address, ip_network
from pathlib import Path

from controller.lab.waiting import wait_until
from tests.system.openstack.instances import SECONDS, Instance, eventually, flows, plugged_on


def test_nova_compute_is_not_root_and_no_host_has_a_route_out(cloud):
    for node in cloud.computes.values():
        process = Path(f"/proc/{(node.processes / 'nova-compute').server_pid()}")
        assert pwd.getpwuid(process.stat().st_uid).pw_name == "nova"
    for host in (cloud.mgmt, cloud.controller, *cloud.computes.values()):
        routes = [line.split()[0] for line in host.run("ip", "route").stdout.splitlines()]
        assert "198.18.0.0/22" in routes
        assert set(routes) <= {"198.18.0.0/22", "198.19.0.0/22", "203.0.113.0/24"}


def test_boot_by_network_with_dhcp_dns_and_metadata(web, peer, front):
    (port,), lease = web.ports, web.lease()

    assert (port.network_id, port.dns_name) == (front.id, "web")
    assert (lease["ip"], lease["router"]) == (port.fixed_ips[0]["ip_address"], "10.0.0.1")
    assert (lease["mtu"], lease["hostname"]) == ("1450", "web")

    assert f"({web.address})" in peer.run("ping -c 1 -W 10 web")
    assert "bad address" in peer.try_to("ping -c 1 nobody")[0]

    assert (web.metadata()["name"], peer.metadata()["name"]) == ("web", "peer")
    (link,) = web.metadata("network_data.json")["links"]
    assert link["ethernet_mac_address"] == port.mac_address


def test_boot_by_port_with_a_dotted_host_name_and_the_port_outlives_it(
    cloud, member, create, cleanup, front, group, peer
):
    api = member.network
    port = api.create_port(
        network_id=front.id, fixed_ips=[{"ip_address": "10.0.0.200"}], security_groups=[group.id]
    )
    cleanup.callback(api.delete_port, port)

    web = create(cleanup, "web", networks=[{"port": port.id}], hostname="web.example.com").finish_booting(
        peer
    )
    assert web.lease()["ip"] == "10.0.0.200"

    web.delete()
    eventually(lambda: api.get_port(port).status == "DOWN", "the port to be DOWN")
    left = cloud.admin.network.get_port(port)
    assert (left.device_id, left.binding_host_id, left.dns_name) == ("", "", "")


def test_boot_by_auto_makes_a_network_for_a_project_that_has_none(cloud, newcomer, cleanup):
    api = newcomer.network
    cleanup.callback(api.delete_auto_allocated_topology, newcomer.current_project_id)
    web = Instance(cloud, newcomer, "web", networks="auto")
    cleanup.callback(web.delete)

    web.finish_booting()

    assert ip_address(web.lease()["ip"]) in ip_network("10.128.0.0/16")
    assert api.get_network(web.ports[0].network_id).name == "auto_allocated_network"


def test_a_boot_outlasts_a_restart_of_the_controller(cloud, create, cleanup, peer):
    web = create(cleanup, "web")

    def bound():
        return next((port for port in web.ports if port.binding_host_id), None)

    # With the switch held, the port cannot come up before the controller is dead.
    port = wait_until(bound, "Nova to bind the port", SECONDS)
    node = cloud.computes[port.binding_host_id]
    node.ovs.switch.freeze()
    try:
        wait_until(lambda: plugged_on(cloud, port), "os-vif to plug the port", SECONDS)
        cloud.kill_controller()
    finally:
        node.ovs.switch.thaw()
    try:
        eventually(
            lambda: web.id in node.run("virsh", "list", "--uuid", "--state-paused").stdout, "Nova to wait"
        )
        peer.wait_until_it_answers()
    finally:
        cloud.start_controller()

    web.finish_booting(peer)


def test_deletion_leaves_no_port_interface_or_flow(cloud, member, create, cleanup, peer):
    def tables():
        cloud.baryon("wait", "--all")
        return {node.name: flows(node) for node in cloud.computes.values()}

    create(cleanup, "web").finish_booting(peer).delete()  # routers keep the neighbours that they have met
    before = tables()
    web = create(cleanup, "web").finish_booting(peer)
    (port,), node = web.ports, web.node
    tap = f"tap{port.id[:11]}"
    in_register = port.mac_address.replace(":", "")[-8:]
    assert any(in_register in flow for flow in tables()[node.name])
    assert tap in node.run("ip", "link").stdout

    web.delete()

    assert member.network.find_port(port.id) is None
    assert plugged_on(cloud, port) == []
    assert tap not in node.run("ip", "link").stdout
    assert tables() == before
    peer.check()
