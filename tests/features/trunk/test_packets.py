"""Subports with real packets."""

import socket

import pytest

from controller.lab.frames import BROADCAST, datagram
from controller.lab.ping import pings
from controller.lab.waiting import wait_until
from tests.features.firewall.support import allow, firewall, reject
from tests.features.qos.support import policy
from tests.features.trunk.support import act, vlans
from tests.support.asking import ask, trace
from tests.support.frames import marker, tagged, vlan_of
from tests.support.vlans import VlanInstance

OUT = {"direction": "egress"}


def test_each_subport_is_a_port_of_its_own(cloud, services):
    front, back = (
        cloud.network("10.0.0.0/24", project_id="p"),
        services.network("10.0.1.0/24", project_id="p"),
    )
    cloud.router(front, back, gateway=(public := cloud.public()))
    web_only = cloud.security_group(
        OUT, {"direction": "ingress", "protocol": "tcp", "port_range_min": 80, "port_range_max": 80}
    )
    parent = cloud.port(front, "10.0.0.5", name="parent", device_id="vm")
    ports = {
        10: cloud.port(back, "10.0.1.10", name="twin", mac_address=parent["mac_address"]),
        11: cloud.port(back, "10.0.1.11", name="web", security_groups=[web_only.id]),
        12: cloud.port(front, "10.0.0.12", name="open", port_security_enabled=False),
    }
    trunk = cloud.create("trunk", port_id=parent.id, sub_ports=vlans(ports))
    instance, far = VlanInstance(cloud, parent, "hv2"), cloud.guest(back, "10.0.1.99", on="hv3", name="far")
    for each in (trunk, *ports.values()):
        wait_until(lambda each=each: cloud.status(each) == "ACTIVE", f"{each.id} to be ACTIVE")
    own, twin = instance.interface(parent), instance.interface(ports[10], 10, dhcp=True)
    web, unsecured = instance.interface(ports[11], 11), instance.interface(ports[12], 12)

    assert twin.host.dhcp.lease()["ip"] == "10.0.1.10"
    assert services.metadata(twin) == {"uuid": trunk.id, "project_id": "p", "address": twin.ip}
    assert twin.pings(far.ip, size=back["mtu"]) and twin.udp(far, size=4000) and far.udp(twin, size=4000)
    # By the interface that they came from: switched, and routed.
    for client, server in ((twin, web), (own, unsecured), (unsecured, own), (own, twin), (far, web)):
        assert client.tcp(server) == client.ip, (client, server)
    assert not twin.tcp(web, 81) and web.tcp(twin, 81)
    assert "Delivered to port twin on hv2" in trace(cloud, "parent", "twin", "tcp/80")["verdict"]
    assert "Delivered to port twin on hv2" in trace(cloud, "web", "twin", "tcp/81")["verdict"]
    assert trace(cloud, "twin", "web", "tcp/81")["reason"] == "no_ingress_rule"

    floating_ip = cloud.floating_ip(public, web)
    assert cloud.outside.tcp(web, address=floating_ip.ip) and web.tcp(cloud.outside) == floating_ip.ip

    cloud.update(ports[10], qos_policy_id=policy(cloud.api, {"dscp_mark": 26}))
    seen = far.capture()
    assert [seen.wait_for(each.send_to(far))[15] >> 2 for each in (twin, web)] == [26, 0]

    rules = [reject("tcp", "82"), allow()]
    firewall(cloud, [ports[10].id], ingress=rules, egress=rules)
    assert twin.tcp(far) and far.tcp(twin)
    for client, server in ((twin, far), (far, twin)):
        with server.socket(socket.SOCK_STREAM, port=82) as listener, pytest.raises(ConnectionRefusedError):
            listener.listen()
            client.socket(socket.SOCK_STREAM).connect((server.ip, 82))

    # The others lose nothing while one comes and goes.
    with web.keeps_pinging(twin.ip) as ping:
        for _ in range(2):
            act(cloud.api, trunk, "remove", [{"port_id": ports[12].id}])
            wait_until(lambda: not pings(unsecured.host, own.ip, tries=2), "the subport to close")
            act(cloud.api, trunk, "add", vlans({12: ports[12]}))
            wait_until(lambda: unsecured.pings(own.ip), "the subport to open")
    assert ping.sent and not ping.lost


def test_floods_and_the_tags_that_are_refused(sandbox):
    cloud, network = sandbox, sandbox.network("10.0.0.0/24")
    parent, near, far = (
        cloud.guest(network, on=node, name=name)
        for node, name in (("hv1", "parent"), ("hv1", "near"), ("hv2", "far"))
    )
    closed = cloud.security_group(OUT)
    ports = {
        10: cloud.port(network),
        11: cloud.port(network, port_security_enabled=False),
        12: cloud.port(network, security_groups=[closed.id]),
        13: cloud.port(network, admin_state_up=False, name="off"),
    }
    cloud.create("trunk", port_id=parent.port.id, sub_ports=vlans(ports))
    cloud.converge()
    here, beside, beyond = parent.capture(), near.capture(), far.capture()

    def send(vlan, to=(BROADCAST, "255.255.255.255"), posing_as=None, inner=None):
        port, mark = ports.get(posing_as or vlan, parent.port), marker()
        frame = datagram((port["mac_address"], port["fixed_ips"][0]["ip_address"]), to, mark)
        frame = tagged(frame, inner) if inner else frame
        parent.send(tagged(frame, vlan) if vlan else frame)
        return mark

    def copies(mark, wanted):
        wait_until(lambda: len(here.matching(mark)) >= len(wanted), "the copies")
        return sorted(vlan_of(each) or 0 for each in here.matching(mark)) == wanted

    for vlan, others in ((0, [10, 11]), (10, [0, 11]), (11, [0, 10])):
        mark = send(vlan)
        assert [vlan_of(each.wait_for(mark)) for each in (beside, beyond)] == [None, None]
        assert copies(mark, others)
    assert copies(far.broadcast(), [0, 10, 11]) and copies(near.broadcast(), [0, 10, 11])

    refused = [send(99), send(13), send(10, posing_as=12), send(11, inner=10)]
    refused.append(send(11, to=(ports[11]["mac_address"], "10.0.0.1")))
    beside.wait_for(send(12))
    assert not [mark for mark in refused if here.matching(mark) or beside.matching(mark)]

    def reasons():
        cloud.node("hv1").ovs.appctl("revalidator/purge")
        return {row["reason"] for row in ask(cloud, "drops")["drops"] if row["packets"]}

    wanted = {"unknown_tag", "port_closed", "forged_source", "tagged_frame"}
    wait_until(lambda: reasons() >= wanted, f"the drops {wanted}")
    assert "port off is disabled" in trace(cloud, "off", "far", "icmp")["verdict"]
