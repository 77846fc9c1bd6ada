"""What Nova does on a compute node, with real packets."""

import json
import socket
import sys
import uuid
from pathlib import Path

import pytest

from controller.lab.waiting import wait_until
from controller.lab.wires import add_address, add_cable
from tests.support.frames import mac_bytes

NOVA = {"device_owner": "compute:nova", "device_id": str(uuid.uuid4())}


def os_vif(cloud, verb, port, node):
    node = cloud.node(node)
    words = verb, node.ovs.ovsdb, json.dumps(cloud.api.get("port", port.id)), "1450"
    node.run(sys.executable, str(Path(__file__).with_name("plug.py")), *words)
    cloud.converge()


def test_os_vif_plugs_a_port_straight_into_the_integration_bridge(cloud):
    network = cloud.network("10.0.0.0/24")
    peer, port = cloud.guest(network, on="hv2"), cloud.port(network, on="hv3", **NOVA)
    guest, switch = cloud.attach(port, "hv3"), cloud.node("hv3").ovs
    switch.delete_port(guest.host.tap)  # which leaves the device, as libvirt makes it
    cloud.converge()
    assert cloud.status(port) == "DOWN"

    os_vif(cloud, "plug", port, "hv3")
    assert switch.vsctl("get", "Bridge", "br-int", "datapath_type") == "netdev"
    assert cloud.status(port) == "ACTIVE"
    assert peer.pings(guest.ip)

    os_vif(cloud, "unplug", port, "hv3")
    assert cloud.status(port) == "DOWN"
    assert not peer.pings(guest.ip)


def test_a_tap_that_the_switch_has_left_down_as_it_took_it_comes_up(cloud):
    network = cloud.network("10.0.0.0/24")
    peer, port = cloud.guest(network, on="hv2"), cloud.port(network, on="hv3", **NOVA)
    tap, node = cloud.attach(port, "hv3").host.tap, cloud.node("hv3")
    node.ovs.delete_port(tap)
    node.netns.ip(f"link set dev {tap} down")

    node.add_interface(tap, port.id, port["mac_address"])

    ip = port["fixed_ips"][0]["ip_address"]
    wait_until(lambda: peer.pings(ip), "the instance to answer")

    # Nor does it lose its port to the empty hybrid plug of a Nova that has yet to hear of its move.
    cloud.cleanup.callback(node.ovs.delete_port, "qvo-stale")
    node.add_interface("qvo-stale", port.id, port["mac_address"], "type=internal")
    cloud.converge()
    assert peer.pings(ip)


def test_status_names_a_guest_whose_offloaded_checksums_the_datapath_cannot_finish(cloud):
    network = cloud.network("10.0.0.0/24")
    guest, peer = cloud.guest(network, on="hv3", **NOVA), cloud.guest(network, on="hv2", **NOVA)

    def complaints():
        return [
            line for line in cloud.api.call("GET", "/baryon/v1/overview")["mistakes"] if "ethtool" in line
        ]

    assert guest.tcp(peer) and not complaints()
    guest.run("ethtool", "--offload", "eth0", "tx", "on")
    assert guest.pings(peer.ip) and not guest.tcp(peer)
    (complaint,) = wait_until(complaints, "the port to be named")
    assert complaint.startswith(f"hv3: the instance on port {guest.port.id} has no TCP")
    guest.run("ethtool", "--offload", "eth0", "tx", "off")
    assert guest.tcp(peer)
    cloud.unplug(guest)
    wait_until(lambda: not complaints(), "the complaint to go with the guest")


class Migration:
    """The guest keeps running, with its connections, while its cable changes nodes."""

    def __init__(self, cloud, guest, source, destination):
        self.cloud, self.guest = cloud, guest
        self.source, self.destination = cloud.node(source), cloud.node(destination)
        self.bindings = f"/v2.0/ports/{guest.port.id}/bindings"

    def plug(self):
        host, node, mac = self.guest.host, self.destination, self.guest.mac
        add_cable(host.netns, "next", node.netns, host.tap, f"address {mac} mtu 1450")
        host.netns.ip("link set dev next down")
        node.netns.ip(f"link set dev {host.tap} mtu 1450 up")
        node.add_interface(host.tap, host.port_id, mac)
        self.cloud.cleanup.callback(node.ovs.delete_port, host.tap)

    def switch_over(self, ping):
        self.guest.host.netns.ip(
            "link set dev eth0 down",
            "address flush dev eth0",
            "link set dev eth0 name former",
            "link set dev next name eth0",
            "link set dev eth0 up",
            add_address(f"{self.guest.ip}/24", "eth0"),
            "route replace default via 10.0.0.1",
        )
        # As QEMU does, it announces itself at once, and then after 50, 150, 250 and 350 ms.
        mac = mac_bytes(self.guest.mac)
        rarp = b"\xff" * 6 + mac + bytes.fromhex("8035 0001 0800 0604 0003") + (mac + bytes(4)) * 2
        for pings in (5, 15, 25, 35, 1):
            self.guest.send(rarp)
            ping.carry_on(pings)

    def finish(self):
        self.cloud.api.call("PUT", f"{self.bindings}/{self.destination.name}/activate")
        self.cloud.api.call("DELETE", f"{self.bindings}/{self.source.name}")
        self.source.ovs.delete_port(self.guest.host.tap)
        self.guest.host.netns.ip("link delete dev former")
        self.cloud.converge()


@pytest.mark.parametrize("kind", ["vxlan", "vlan"])
def test_a_guest_moves_between_nodes_under_a_running_ping(cloud, kind):
    network = cloud.network("10.0.0.0/24", type=kind)
    guest, peer = cloud.guest(network, on="hv1", **NOVA), cloud.guest(network, on="hv3")
    with guest.socket(socket.SOCK_STREAM, port=80) as listener:
        listener.listen()
        client = peer.socket(socket.SOCK_STREAM)
        client.connect((guest.ip, 80))
        server = cloud.cleanup.enter_context(listener.accept()[0])

    lost = []
    for source, destination in ("hv1", "hv2"), ("hv2", "hv1"), ("hv1", "hv2"):
        move = Migration(cloud, guest, source, destination)
        with peer.keeps_pinging(guest.ip) as ping:
            cloud.api.call("POST", move.bindings, {"binding": {"host": destination}})
            cloud.update(guest.port, **{"binding:profile": {"migrating_to": destination}})
            move.plug()
            cloud.converge()
            ping.carry_on()
        assert ping.lost == 0, "the port stays on its source until the guest speaks elsewhere"

        with peer.keeps_pinging(guest.ip) as ping:
            move.switch_over(ping)
            wait_until(lambda: guest.pings(peer.ip), "the guest to be reached before Nova says anything")
            move.finish()
            ping.carry_on()
        lost.append(ping.lost)
        assert cloud.status(guest.port) == "ACTIVE"

    client.send(b"still there")
    server.settimeout(10)
    assert server.recv(100) == b"still there"
    print(f"Pings lost, at 100 a second: {lost}")
    assert min(lost) < 50  # the best of three, since other tests share the processors


def test_only_a_named_destination_takes_a_port_and_it_can_be_called_off(cloud):
    network = cloud.network("10.0.0.0/24")
    guest, peer = cloud.guest(network, on="hv1", **NOVA), cloud.guest(network, on="hv1")
    stray, twin = cloud.attach(guest.port, "hv3"), cloud.attach(guest.port, "hv2")
    twin.host.netns.ip("link set dev eth0 down")
    cloud.update(guest.port, **{"binding:profile": {"migrating_to": "HV2"}})
    assert not stray.pings(peer.ip)
    assert guest.pings(peer.ip)

    twin.host.netns.ip("link set dev eth0 up")
    wait_until(lambda: twin.pings(peer.ip), "the destination to go live")
    cloud.kill("controller1")
    cloud.start("controller1")
    assert twin.pings(peer.ip)
    assert not guest.pings(peer.ip)

    cloud.update(guest.port, **{"binding:profile": {}})
    assert guest.pings(peer.ip)
    assert not twin.pings(peer.ip)
