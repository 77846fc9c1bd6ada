"""An instance changes its node. Nova lets a member resize, and only an admin migrate or evacuate."""

import socket

from controller.lab.ping import RunningPing
from controller.lab.plan import PHYSNET1
from stack.cloud import FLAVOR, LARGER_FLAVOR
from tests.system.openstack.instances import ECHO, SECONDS, TELNET, accepts, eventually, nova

LIVE = {"host": None, "block_migration": "auto"}


def resize(member, web, peer):
    source = web.node
    web.act("resize", {"flavorRef": member.compute.find_flavor(LARGER_FLAVOR).id}, until="VERIFY_RESIZE")
    assert web.node is not source
    web.wait_until_it_answers()
    assert web.pings(peer.address)
    return source


def live_migrate(cloud, web):
    """How it ended."""
    web.act("os-migrateLive", LIVE, by=cloud.admin)

    def ended():
        migrations = nova(cloud.admin, "GET", f"/os-migrations?instance_uuid={web.id}")["migrations"]
        status = max(migrations, key=lambda each: each["id"])["status"]
        return status in ("completed", "error", "failed") and status

    return eventually(ended, "the migration to end")


def echoes(connection, word):
    connection.sendall(word)
    return connection.recv(len(word), socket.MSG_WAITALL) == word


def test_resize_and_confirm(member, web, peer):
    source = resize(member, web, peer)

    web.act("confirmResize")

    web.check(peer)
    assert web.node is not source
    assert web.show()["flavor"]["original_name"] == LARGER_FLAVOR


def test_resize_and_revert(member, web, peer):
    source = resize(member, web, peer)

    web.act("revertResize")

    web.check(peer)
    assert web.node is source
    assert web.show()["flavor"]["original_name"] == FLAVOR


def test_cold_migration(cloud, web, peer):
    web.act("migrate", until="VERIFY_RESIZE", by=cloud.admin)
    web.wait_until_it_answers()
    assert web.pings(peer.address)

    web.act("confirmResize")

    web.check(peer)
    assert web.node is peer.node


def test_live_migration_there_and_back_keeps_a_connection(cloud, web, peer):
    web.run(f"nc -ll -p {ECHO} -e cat >/dev/null 2>&1 &")
    eventually(lambda: accepts(web.public_address, ECHO), "the echo server")
    with socket.create_connection((web.public_address, ECHO), SECONDS) as connection:
        for destination in (peer.node, web.node):
            assert echoes(connection, b"before")
            with RunningPing(cloud.mgmt, web.public_address) as ping:
                assert live_migrate(cloud, web) == "completed"
            print(f"Pings lost on the way to {destination}, at 100 a second: {ping.lost}")

            assert web.node is destination
            assert echoes(connection, b"after")
            web.check(peer)


def test_subports_follow_their_parent_through_a_live_migration(cloud, member, group, web, peer, cleanup):
    api, (parent,), router = member.network, web.ports, member.network.find_router("edge")
    back = api.create_network(name="back")
    cleanup.callback(api.delete_network, back)
    subnet = api.create_subnet(network_id=back.id, ip_version=4, cidr="10.0.3.0/24")
    api.add_interface_to_router(router, subnet=subnet.id)
    cleanup.callback(api.remove_interface_from_router, router, subnet=subnet.id)
    subport = api.create_port(network_id=back.id, mac_address=parent.mac_address, security_groups=[group.id])
    cleanup.callback(api.delete_port, subport)
    tag = {"port_id": subport.id, "segmentation_type": "vlan", "segmentation_id": 100}
    trunk = api.create_trunk(port_id=parent.id, sub_ports=[tag])
    cleanup.callback(api.delete_trunk, trunk)
    floating_ip = api.create_ip(floating_network_id=api.find_network("public").id, port_id=subport.id)
    cleanup.callback(api.delete_ip, floating_ip)
    address, public = floating_ip.fixed_ip_address, floating_ip.floating_ip_address

    def is_on(node):
        now = cloud.admin.network.get_port(subport)
        return (now.binding_host_id, now.status, api.get_trunk(trunk).status) == (
            node.name,
            "ACTIVE",
            "ACTIVE",
        )

    # Debian 12's QEMU empties a virtio card's VLAN filter in a migration. A promiscuous card ignores that.
    web.run("ip link set eth0 promisc on && ip link add link eth0 name eth1 type vlan id 100")
    assert web.lease("eth1")["ip"] == address
    web.run(f"ip route add default via {subnet.gateway_ip} table 1 && ip rule add from {address} table 1")
    web.run(f"nc -ll -p {ECHO} -e cat >/dev/null 2>&1 &")
    eventually(lambda: accepts(public, ECHO), "the echo server")
    with socket.create_connection((public, ECHO), SECONDS) as connection:
        assert echoes(connection, b"before")
        with RunningPing(cloud.mgmt, public) as ping:
            assert live_migrate(cloud, web) == "completed"
        print(f"Pings to the subport lost, at 100 a second: {ping.lost}")

        eventually(lambda: is_on(peer.node), "the subport to follow")
        assert echoes(connection, b"after")
    assert peer.pings(address) and not accepts(public, TELNET)
    web.check(peer)


def test_a_live_migration_that_fails_half_way_leaves_the_instance_working(cloud, web, peer):
    source, destination, before = web.node, peer.node, web.boot_id

    # Nova binds and plugs the port at the destination, and only then does libvirt find no way there.
    source.netns.ip(f"route add prohibit {destination.address}")
    try:
        nova(cloud.admin, "POST", f"{web.path}/action", {"os-migrateLive": LIVE})
        # Nova rolls back, and then marks the running instance for an admin to look at.
        eventually(lambda: web.show()["status"] == "ERROR", "the migration to fail")
    finally:
        source.netns.ip(f"route delete prohibit {destination.address}")

    web.check(peer)
    assert (web.node, web.boot_id) == (source, before)
    web.act("os-resetState", {"state": "active"}, by=cloud.admin)
    assert live_migrate(cloud, web) == "completed"
    web.check(peer)


def test_no_live_migration_to_a_node_that_lacks_the_physical_network(cloud, member, create, cleanup, peer):
    api, destination = cloud.admin.network, peer.node
    wired = api.create_network(
        project_id=member.current_project_id, provider_network_type="flat", provider_physical_network=PHYSNET1
    )
    cleanup.callback(api.delete_network, wired)
    api.create_subnet(
        network_id=wired.id, ip_version=4, cidr="10.0.2.0/24", gateway_ip=None, is_dhcp_enabled=False
    )
    web = create(cleanup, "web").finish_booting(peer)
    nova(member, "POST", f"{web.path}/os-interface", {"interfaceAttachment": {"net_id": wired.id}})
    source = web.node

    def set_destination(option):
        cloud.baryon("node", "set", destination.name, option)
        cloud.baryon("wait", "--all")

    set_destination(f"--no-bridge-mapping={PHYSNET1}")
    try:
        assert live_migrate(cloud, web) == "error"
        web.check(peer)
        assert web.node is source
    finally:
        set_destination(f"--bridge-mapping={PHYSNET1}:{destination.bridge_mappings[PHYSNET1]}")

    assert live_migrate(cloud, web) == "completed"
    web.check(peer)


def test_evacuation_from_a_dead_node_which_then_returns(cloud, web, peer):
    dead, address = web.node, web.address
    (service,) = nova(cloud.admin, "GET", f"/os-services?binary=nova-compute&host={dead}")["services"]

    def force_down(down):
        nova(cloud.admin, "PUT", f"/os-services/{service['id']}", {"forced_down": down})

    def cleaned_up():
        (migration,) = nova(cloud.admin, "GET", f"/os-migrations?instance_uuid={web.id}")["migrations"]
        return migration["status"] == "completed"

    dead.power_off()
    try:
        force_down(True)
        assert not peer.pings(address)

        web.act("evacuate", {}, by=cloud.admin)

        web.check(peer)
        assert (web.node, web.lease()["ip"]) == (peer.node, address)
    finally:
        dead.power_on(cloud.computes.values())
        eventually(cleaned_up, f"{dead} to drop what it had of the instance")
        force_down(False)

    web.check(peer)
    assert live_migrate(cloud, web) == "completed"
    web.check(peer)
    assert web.node is dead
