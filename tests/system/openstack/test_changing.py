"""What a member does to a running instance's network, and to the instance on its node."""

import re
import socket
from contextlib import suppress

from controller.lab.ping import pings
from stack.layout import SHELL_ADDRESS
from tests.system.openstack.instances import (
    GROUP,
    SECONDS,
    TELNET,
    WEB,
    accepts,
    eventually,
    nova,
    plugged_on,
)


def test_a_floating_ip_comes_and_goes_and_nova_hears_of_it(cloud, member, web, peer):
    def in_nova():
        addresses = nova(member, "GET", web.path)["server"]["addresses"]["front"]
        return [each["addr"] for each in addresses if each["OS-EXT-IPS:type"] == "floating"]

    def source_seen_outside():
        with socket.create_server((SHELL_ADDRESS, 0)) as server:
            server.settimeout(SECONDS)
            script = f"nc -w 10 {SHELL_ADDRESS} {server.getsockname()[1]} </dev/null >/dev/null 2>&1 &"
            peer.run(f"wget -qO- --post-data '{script}' http://web/cgi-bin/sh")
            connection, (address, _) = server.accept()
            connection.close()
            return address

    api, (port,) = member.network, web.ports
    eventually(lambda: in_nova() == [web.public_address], "Nova to show the floating IP")
    assert source_seen_outside() == web.public_address

    api.update_ip(web.floating_ip.id, port_id=None)
    eventually(lambda: in_nova() == [], "Nova to drop the floating IP")
    eventually(lambda: not accepts(web.public_address, WEB), "the floating IP to close")
    (gateway,) = api.find_router("edge").external_gateway_info["external_fixed_ips"]
    assert source_seen_outside() == gateway["ip_address"]

    api.update_ip(web.floating_ip.id, port_id=port.id)
    web.check(peer)


def test_a_change_of_security_groups_through_nova_reaches_the_packets(cloud, member, web, peer, cleanup):
    api = member.network
    shell = api.create_security_group(name="shell")
    api.create_security_group_rule(
        security_group_id=shell.id,
        direction="ingress",
        protocol="tcp",
        port_range_min=TELNET,
        port_range_max=TELNET,
    )

    web.act("addSecurityGroup", {"name": "shell"})
    eventually(lambda: accepts(web.public_address, TELNET), "the new group to let telnet in")
    assert not accepts(peer.public_address, TELNET)

    web.act("removeSecurityGroup", {"name": GROUP})
    eventually(lambda: not accepts(web.public_address, WEB), "the old group's rules to go")
    assert not pings(cloud.mgmt, web.public_address)
    assert accepts(web.public_address, TELNET)


def test_attach_and_detach(cloud, member, create, cleanup, peer, group):
    api = member.network
    back = api.create_network(name="back")
    cleanup.callback(api.delete_network, back)
    api.create_subnet(network_id=back.id, ip_version=4, cidr="10.0.1.0/24", gateway_ip=None)
    own = api.create_port(network_id=back.id, security_groups=[group.id])
    cleanup.callback(api.delete_port, own)
    web = create(cleanup, "web").finish_booting(peer)

    def attach(instance, **what):
        made = nova(member, "POST", f"{instance.path}/os-interface", {"interfaceAttachment": what})
        port = api.get_port(made["interfaceAttachment"]["port_id"])
        assert instance.lease("eth1")["ip"] == port.fixed_ips[0]["ip_address"]
        return port

    def detach(instance, port):
        nova(member, "DELETE", f"{instance.path}/os-interface/{port.id}")
        eventually(lambda: len(instance.ports) == 1, "the port to be detached")
        assert plugged_on(cloud, port) == []
        assert not instance.try_to("ip link show eth1")[1]

    attach(web, port_id=own.id)
    made = attach(peer, net_id=back.id)
    try:
        assert peer.pings(own.fixed_ips[0]["ip_address"])
        web.check(peer)

        detach(web, own)
        assert not peer.pings(own.fixed_ips[0]["ip_address"])
        assert api.get_port(own).device_id == ""
    finally:
        detach(peer, made)
    assert api.find_port(made.id) is None
    web.check(peer)


def test_hard_reboot(web, peer):
    before = web.boot_id

    web.act("reboot", {"type": "HARD"})

    web.check(peer)
    assert web.boot_id != before


def test_suspend_and_resume(web, peer):
    before = web.boot_id

    web.act("suspend", until="SUSPENDED")
    assert not peer.pings(web.address)

    web.act("resume")
    web.check(peer)
    assert web.boot_id == before


def test_shelve_and_unshelve(cloud, web, peer):
    (port,) = web.ports

    web.act("shelve", until="SHELVED_OFFLOADED")
    eventually(lambda: web.ports[0].status == "DOWN", "the port to be DOWN")
    assert (web.ports[0].binding_host_id, plugged_on(cloud, port)) == ("", [])
    assert not peer.pings(web.address)

    web.act("unshelve")
    web.check(peer)
    assert web.lease()["ip"] == port.fixed_ips[0]["ip_address"]


def test_status_names_an_instance_that_leaves_checksums_to_the_userspace_datapath(cloud, web):
    (port,) = web.ports
    assert "checksum" not in cloud.baryon("status")

    stock = "rmmod virtio_net; insmod /modules/virtio_net.ko"
    web.run(
        f"(sleep 1; {stock}; for try in $(seq 240); do nc -w 1 10.0.0.1 80; sleep 1; done) >/dev/null 2>&1 &"
    )

    line = eventually(lambda: re.search(".*checksum.*", cloud.baryon("status")), "status to name the fault")[
        0
    ]
    assert port.id[:8] in line
    assert pings(cloud.mgmt, web.public_address, tries=50)


def test_an_instance_cannot_reach_its_node_through_its_tap(cloud, member, web):
    (port,), node = web.ports, web.node
    tap = f"tap{port.id[:11]}"
    mac = node.run("cat", f"/sys/class/net/{tap}/address").stdout.strip()
    web.run(f"ip route add {node.address} dev eth0 && arp -s {node.address} {mac}")

    def node_hears_it():
        with node.entered():
            server = socket.socket(type=socket.SOCK_DGRAM)
        with server, suppress(TimeoutError):
            server.bind((node.address, 53))
            server.settimeout(1)
            web.try_to(f"timeout 3 nslookup node {node.address}")
            return bool(server.recv(512))
        return False

    assert not node_hears_it()
    assert node.run("ip", "-6", "address", "show", tap).stdout == ""

    node.netns.sysctl({f"ipv4/conf/{tap}/rp_filter": 0})  # as without deploy/userspace-sysctl.conf
    assert node_hears_it()
