"""Captures with real packets."""

import socket

from os_ken.lib.packet import ethernet, ipv4, tcp

from controller.apps.capture.flows import RATE
from controller.lab.frames import build, datagram
from controller.lab.waiting import wait_until
from controller.pipeline.values import TCP
from tests.features.capture.support import PATH, Listener, tcpdump
from tests.features.firewall.support import allow, deny, firewall
from tests.support.asking import ask, trace
from tests.support.frames import marker

IN, OUT = "ingress", "egress"


def knock(client, address, port):
    sender = client.socket(socket.SOCK_DGRAM)
    sender.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    sender.sendto(mark := marker(), (address, port))
    return mark


def test_each_frame_shows_once_with_its_fate(cloud, tmp_path):
    network, http = cloud.network("10.0.0.0/24"), cloud.api.http
    low_ports = {"direction": IN, "protocol": "udp", "port_range_min": 1, "port_range_max": 99}
    group = cloud.security_group(low_ports, {"direction": IN, "protocol": "icmp"}, {"direction": OUT})
    web = cloud.guest(network, "10.0.0.5", name="web", security_groups=[group.id])
    walled = cloud.guest(network, "10.0.0.6", security_groups=[group.id])
    bare = cloud.guest(network, "10.0.0.7", port_security_enabled=False)
    far = cloud.guest(network, "10.0.0.8", on="hv2")
    firewall(cloud, [walled.port.id], ingress=[deny("udp", "53", name="no-dns"), allow()], egress=[allow()])
    assert all(far.pings(each.ip) for each in (web, walled, bare))
    cloud.update(walled.port, device_id="first")
    before = cloud.tables("hv1")

    with (
        Listener(http, "web") as at_web,
        Listener(http, walled.port.id) as at_wall,
        Listener(http, bare.port.id) as at_bare,
    ):
        cloud.converge()
        web.forget_neighbours()
        assert web.pings(far.ip)
        refused, let_in = knock(far, web.ip, 161), knock(far, web.ip, 9)
        denied, to_bare = knock(far, walled.ip, 53), knock(far, bare.ip, 9)
        floods = {port: knock(far, "10.0.0.255", port) for port in (9, 53, 161)}
        own_flood, forged, strangers = web.broadcast(), marker(), marker()
        web.send(datagram((web.mac, "10.0.0.66"), (far.mac, far.ip), forged))
        ends = ethernet.ethernet(src=web.mac, dst=far.mac), ipv4.ipv4(src=web.ip, dst=far.ip, proto=TCP)
        unfit = {"not_ip": marker(), "invalid_connection": marker()}
        web.send(build(ethernet.ethernet(src=web.mac, dst=far.mac, ethertype=0x88B5), unfit["not_ip"]))
        web.send(build(*ends, tcp.tcp(bits=tcp.TCP_SYN | tcp.TCP_FIN), unfit["invalid_connection"]))
        unfit["rogue_server"] = knock(web, far.ip, 68)
        arrivals = bare.capture()
        far.send(datagram((far.mac, far.ip), ("02:00:00:00:00:01", "10.0.0.99"), strangers))
        arrivals.wait_for(strangers)
        at_web.wait_for(forged), at_wall.wait_for(own_flood), at_bare.wait_for(own_flood)
        for reason, mark in unfit.items():
            at_web.wait_for(mark, reason=reason, direction=OUT)
        at_web.wait_for(let_in), at_web.wait_for(refused), at_wall.wait_for(denied), at_bare.wait_for(to_bare)
        last = far.broadcast()
        for each in (at_web, at_wall, at_bare):
            each.wait_for(last)

        assert at_web.having(direction=OUT, detail="echo request") and at_web.having(
            direction=IN, detail="echo reply"
        )
        assert at_web.having(direction=IN, protocol="arp", detail="reply", source=far.ip)
        assert [at_web.fates(each) for each in (let_in, refused, forged, own_flood, to_bare)] == [
            [(IN, None)], [(IN, "no_ingress_rule")], [(OUT, "forged_source")], [(OUT, None)], []
        ]  # fmt: skip
        assert (
            at_wall.fates(denied) == [(IN, "firewall_denied")]
            and "no-dns" in at_wall.having(denied)[0]["because"]
        )
        assert at_bare.fates(to_bare) == [(IN, None)] and not at_bare.having(strangers)
        assert {
            port: [each.fates(mark) for each in (at_web, at_wall, at_bare)] for port, mark in floods.items()
        } == {
            9: [[(IN, None)]] * 3,
            53: [[(IN, None)], [(IN, "firewall_denied")], [(IN, None)]],
            161: [[(IN, "no_ingress_rule")], [(IN, "no_ingress_rule")], [(IN, None)]],
        }
        assert (
            trace(cloud, far.port.id, "web")["delivered"] and trace(cloud, "web", bare.port.id)["delivered"]
        )
        assert trace(cloud, far.port.id, walled.port.id, "udp/53")["reason"] == "firewall_denied"
        assert ask(cloud, "diff")["in_step"]

        # The meter stops only copies.
        at_bare.packets.clear()
        mark, sent = marker(), 3 * RATE
        listener = bare.socket(socket.SOCK_DGRAM, port=7000)
        listener.settimeout(60)
        sender = far.socket(socket.SOCK_DGRAM)
        for _ in range(sent // 50):
            for _ in range(50):
                sender.sendto(mark, (bare.ip, 7000))
            assert [listener.recv(100) for _ in range(50)] == [mark] * 50
        at_bare.until(lambda: len(at_bare.having(mark)) + at_bare.left_out >= sent)

        cloud.api.update("port", walled.port.id, device_id="second")
        assert at_wall.until(lambda: at_wall.end)["cause"] == "port"
    wait_until(lambda: cloud.tables("hv1") == before, "the captures' flows to go with their clients")

    file = tmp_path / "web.pcap"
    with far.keeps_pinging(web.ip):
        cloud.baryon("capture", "web", "--count", "8", "--write", str(file))
        pcapng = http.post(PATH, params={"port": "web", "count": 8, "format": "pcapng"}).content
    for lines in (tcpdump(file.read_bytes()), tcpdump(pcapng)):
        assert len(lines) == 8 and any("10.0.0.8 > 10.0.0.5: ICMP echo request" in line for line in lines)
        assert any("10.0.0.5 > 10.0.0.8: ICMP echo reply" in line for line in lines)
