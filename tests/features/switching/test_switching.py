"""Where a frame goes, and where it does not."""

import re
from collections import Counter

from controller.lab.frames import BROADCAST, datagram
from controller.lab.waiting import wait_until
from tests.support.frames import arp_request, mac_bytes, marker

LEARNING_BOUND = 1024


def destinations(cloud, underlay, mark):
    """The node that each copy of a frame was sent to."""
    names = {mac_bytes(node.tunnel_mac): name for name, node in cloud.lab.nodes.items()}
    return sorted(names[frame[:6]] for frame in underlay.matching(mark))


def test_unicast_goes_to_the_owners_node_alone(cloud):
    network = cloud.network("10.0.0.0/24")
    web, db, bystander, neighbour = (cloud.guest(network, on=node) for node in ("hv1", "hv2", "hv3", "hv2"))
    underlay, at_db, at_bystander, at_neighbour = (
        cloud.capture("underlay"),
        *(guest.capture() for guest in (db, bystander, neighbour)),
    )

    mark = web.send_to(db)

    at_db.wait_for(mark)
    at_bystander.wait_for(web.send_to(bystander))
    assert at_neighbour.never_sees(mark)
    assert destinations(cloud, underlay, mark) == ["hv2"]


def test_broadcast_and_multicast_go_only_to_nodes_with_a_port(cloud):
    network = cloud.network("10.0.0.0/24")
    web, db = cloud.guest(network, on="hv1"), cloud.guest(network, on="hv2")
    cloud.guest(cloud.network("10.0.0.0/24"), on="hv3")
    underlay, at_db = cloud.capture("underlay"), db.capture()

    def reached():
        marks = marker(), marker()
        for mark, group in zip(
            marks, ((BROADCAST, "10.0.0.255"), ("01:00:5e:01:01:01", "239.1.1.1")), strict=True
        ):
            web.send(datagram((web.mac, web.ip), group, mark))
        at_db.wait_for(web.send_to(db))  # by now hv1 has sent every copy
        assert [len(at_db.matching(mark)) for mark in marks] == [1, 1]
        return [destinations(cloud, underlay, mark) for mark in marks]

    assert reached() == [["hv2"]] * 2
    late = cloud.guest(network, on="hv3")
    assert reached() == [["hv2", "hv3"]] * 2
    cloud.delete(late.port)
    assert reached() == [["hv2"]] * 2


def test_arp_is_answered_on_the_askers_node(cloud):
    network = cloud.network("10.0.0.0/24")
    web, db = cloud.guest(network, on="hv1"), cloud.guest(network, on="hv2")
    at_web, at_db = web.capture(), db.capture()
    known, unknown = arp_request(web, db.ip), arp_request(web, "10.0.0.200")

    web.send(known, unknown)

    reply = at_web.wait_for(lambda frame: frame[12:14] == b"\x08\x06" and frame[21] == 2)
    assert reply[22:28] == mac_bytes(db.mac)
    at_db.wait_for(unknown[:42])
    assert not at_db.matching(known[:42])


def test_a_mac_that_no_port_has_is_learned_by_the_switch(cloud):
    network = cloud.network("10.0.0.0/24", port_security_enabled=False)
    web, nested, _ = (cloud.guest(network, on=node) for node in ("hv1", "hv2", "hv3"))
    container = ("02:00:00:00:00:77", "10.0.0.77")
    underlay, at_web, at_nested = cloud.capture("underlay"), web.capture(), nested.capture()
    cloud.kill("controller1")

    def way_to_container():
        mark = marker()
        web.send(datagram((web.mac, web.ip), container, mark))
        at_nested.wait_for(web.send_to(nested))
        assert at_nested.matching(mark)
        return destinations(cloud, underlay, mark)

    assert way_to_container() == ["hv2", "hv3"]
    greeting = marker()
    nested.send(datagram(container, (web.mac, web.ip), greeting))
    at_web.wait_for(greeting)
    wait_until(lambda: way_to_container() == ["hv2"], "hv1 to learn where the container is", timeout=10)


def test_learning_is_bounded_for_each_network(sandbox):
    noisy, quiet = (sandbox.network("10.0.0.0/24", port_security_enabled=False) for _ in range(2))

    def speak_from(network, macs):
        sender, receiver = sandbox.guest(network, on="hv2"), sandbox.guest(network, on="hv1")
        seen = receiver.capture()
        for number in range(macs):
            source = (f"02:00:00:00:{number >> 8:02x}:{number & 0xFF:02x}", sender.ip)
            sender.send(datagram(source, (receiver.mac, receiver.ip), mark := marker()))
            if number % 50 == 0:  # the sandbox's wire queues only a hundred frames
                seen.wait_for(mark)
        seen.wait_for(mark)
        return len(sandbox.learned_flows("hv1"))

    before = len(sandbox.learned_flows("hv1"))
    assert speak_from(noisy, LEARNING_BOUND + 100) - before == LEARNING_BOUND
    assert speak_from(quiet, 1) - before == LEARNING_BOUND + 1


def test_a_broadcast_reaches_each_of_500_ports_on_a_node_once(sandbox):
    network = sandbox.network("10.0.0.0/22")
    near, far = sandbox.guest(network, on="hv1"), sandbox.guest(network, on="hv2")
    ovs, plug, unplug = sandbox.node("hv1").ovs, [], []
    for number, port in enumerate(sandbox.ports(network, 500, on="hv1")):
        name = f"crowd{number}"
        plug += ["--", "add-port", "br-int", name]
        plug += ["--", "set", "Interface", name, "type=dummy", f"external_ids:iface-id={port.id}"]
        unplug += ["--", "del-port", name]
    ovs.vsctl(*plug)
    sandbox.cleanup.callback(ovs.vsctl, *unplug)
    # The switch takes a while to tell the controller of so many.
    wait_until(lambda: not sandbox.api.list("port", network_id=network.id, status="DOWN"), "the ports")
    sandbox.converge()

    def received():
        counters = ovs.ofctl("--names", "dump-ports", "br-int")
        return [int(count) for count in re.findall(r"crowd\d+.*\n\s*tx pkts=(\d+)", counters)]

    for total, (sender, witness) in enumerate([(near, far), (far, near)], start=1):
        seen = witness.capture()
        seen.wait_for(sender.broadcast())
        assert Counter(received()) == {total: 500}
