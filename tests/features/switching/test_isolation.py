"""What does not belong is dropped."""

import socket
import uuid

import pytest
from os_ken.lib.packet.ether_types import ETH_TYPE_8021AD, ETH_TYPE_8021Q

from controller.lab.frames import BROADCAST, datagram
from controller.model.network import Network
from controller.model.port import Port
from controller.model.subnet import Subnet
from tests.support.database import delete_while_down
from tests.support.frames import marker, tagged, vxlan

SEGMENTS = {
    "vxlan": {"type": "vxlan", "segment": 77},
    "vlan": {"type": "vlan", "physnet": "physnet1", "segment": 177},
}


def assert_cut_off(outsider, member, witness):
    """Nothing passes between `outsider` and the network, in which `member` reaches `witness`."""
    at_outsider, at_witness = outsider.capture(), witness.capture()
    inward = outsider.send_to(witness), outsider.broadcast()
    outward = member.send_to(outsider), member.broadcast()
    at_witness.wait_for(outward[-1])
    assert at_outsider.never_sees(lambda frame: any(mark in frame for mark in outward))
    assert not any(at_witness.matching(mark) for mark in inward)


def test_an_interface_with_an_unknown_id_sends_and_receives_nothing(cloud):
    network = cloud.network("10.0.0.0/24")
    web, db = cloud.guest(network, on="hv1"), cloud.guest(network, on="hv2")
    intruder = cloud.attach(cloud.port(network), on="hv1", iface_id=str(uuid.uuid4()))
    cloud.converge()

    assert_cut_off(intruder, web, db)
    assert_cut_off(intruder, db, web)


def test_an_interface_on_the_wrong_node_sends_and_receives_nothing(cloud):
    network = cloud.network("10.0.0.0/24")
    web, db = cloud.guest(network, on="hv1"), cloud.guest(network, on="hv2")
    intruder = cloud.attach(cloud.port(network, on="hv3"), on="hv1")
    cloud.converge()

    assert_cut_off(intruder, web, db)
    assert_cut_off(intruder, db, web)
    assert cloud.status(intruder.port) == "DOWN"


@pytest.mark.parametrize("type", SEGMENTS)
def test_a_guests_tagged_frames_are_dropped(cloud, type):
    red, blue = cloud.network("10.0.0.0/24", **SEGMENTS[type]), cloud.network("10.0.0.0/24")
    web, db = cloud.guest(red, on="hv1"), cloud.guest(red, on="hv2")
    at_db = db.capture()
    everywhere = [at_db, cloud.capture("underlay"), cloud.capture("physnet1")]
    everywhere += [cloud.guest(network, on="hv1").capture() for network in (red, blue)]
    mark = marker()

    for mac in (BROADCAST, db.mac):
        frame = datagram((web.mac, web.ip), (mac, db.ip), mark)
        for tag_type in (ETH_TYPE_8021Q, ETH_TYPE_8021AD):
            web.send(*(tagged(frame, vlan, tag_type) for vlan in (1, 2, 3, 177)))
            web.send(tagged(tagged(frame, 2), 0, tag_type))

    at_db.wait_for(web.broadcast())
    assert not any(seen.matching(mark) for seen in everywhere)


def test_tunnel_packets_from_a_stranger_are_dropped(cloud):
    network = cloud.network("10.0.0.0/24", **SEGMENTS["vxlan"])
    web, db = cloud.guest(network, on="hv1"), cloud.guest(network, on="hv2")
    stranger = cloud.stranger("underlay", "198.19.3.200/22")
    hv1, at_web = cloud.node("hv1").tunnel_ip, web.capture()
    assert stranger.pings(hv1)

    def tunnel_from(host):
        mark = marker()
        with host.entered(), socket.socket(type=socket.SOCK_DGRAM) as sender:
            sender.sendto(vxlan(77, datagram((db.mac, db.ip), (web.mac, web.ip), mark)), (hv1, 4789))
        return mark

    forged = tunnel_from(stranger.host)
    at_web.wait_for(tunnel_from(cloud.node("hv2")))
    assert at_web.never_sees(forged)


@pytest.mark.parametrize("type", SEGMENTS)
@pytest.mark.parametrize("restart", [False, True], ids=["running", "across a restart"])
def test_a_network_inherits_nothing_with_a_deleted_ones_segment(cloud, type, restart):
    old = cloud.network(**SEGMENTS[type])
    subnet = cloud.subnet(old, "10.0.0.0/24")
    ghosts = cloud.guest(old, "10.0.0.5", on="hv1"), cloud.guest(old, "10.0.0.6", on="hv2")
    assert ghosts[0].pings("10.0.0.6")

    if restart:
        cloud.kill("controller1")
        delete_while_down(cloud, Port, *(ghost.port for ghost in ghosts))
        delete_while_down(cloud, Subnet, subnet)
        delete_while_down(cloud, Network, old)
        cloud.start("controller1")
    else:
        cloud.delete(*(ghost.port for ghost in ghosts), old)
    new = cloud.network("10.0.0.0/24", **SEGMENTS[type])
    web, db = cloud.guest(new, "10.0.0.5", on="hv1"), cloud.guest(new, "10.0.0.6", on="hv2")

    for ghost in ghosts:
        assert_cut_off(ghost, web, db)
        assert_cut_off(ghost, db, web)


def test_a_node_that_missed_a_deletion_cannot_reach_the_tunnel_keys_next_owner(cloud):
    old = cloud.network("10.0.0.0/24", **SEGMENTS["vxlan"])
    gone, ghost = cloud.guest(old, on="hv1"), cloud.guest(old, on="hv3")
    assert ghost.pings(gone.ip)

    cloud.cut("hv3")
    cloud.delete(gone.port, ghost.port, old)
    new = cloud.network("10.0.0.0/24", **SEGMENTS["vxlan"])
    web, db = cloud.guest(new, on="hv1"), cloud.guest(new, on="hv2")

    cloud.capture("underlay", at="hv1").wait_for(ghost.broadcast())
    assert_cut_off(ghost, db, web)
