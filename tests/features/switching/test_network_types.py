"""Each kind of network, with real packets."""

import pytest

from tests.support.frames import tunnel_of, vlan_of

TWO_NETWORKS = {
    "local": ({}, {}),
    "flat": ({"physnet": "public"}, {"physnet": "physnet1"}),
    "vlan": ({"physnet": "physnet1"}, {"physnet": "physnet1"}),
    "vxlan": ({}, {}),
    "gre": ({}, {}),
    "geneve": ({}, {}),
}


@pytest.mark.parametrize("type", TWO_NETWORKS)
def test_tenants_with_the_same_addresses_talk_at_full_mtu_and_never_meet(cloud, type):
    red, blue = (cloud.network("10.0.0.0/24", "fd00::/64", type=type, **each) for each in TWO_NETWORKS[type])
    far = "hv1" if type == "local" else "hv2"
    red_web, blue_web = (cloud.guest(net, "10.0.0.5", "fd00::5", on="hv1") for net in (red, blue))
    red_db, blue_db = (cloud.guest(net, "10.0.0.6", "fd00::6", on=far) for net in (red, blue))
    cloud.guest(blue, "10.0.0.7", on=far)
    at_red_db, at_blue = red_db.capture(), [blue_web.capture(), blue_db.capture()]

    for web, db in ((red_web, red_db), (blue_web, blue_db)):
        assert web.pings("10.0.0.6", size=red["mtu"])
        assert web.pings("fd00::6", size=red["mtu"])
        assert web.tcp(db) == "10.0.0.5"
        assert db.udp(web, size=4000) == "10.0.0.6"
    marks = [red_web.send_to(blue_db), red_web.send_to(blue_web), red_web.broadcast()]
    at_red_db.wait_for(marks[-1])
    assert blue_web.pings("10.0.0.7")
    assert not red_web.pings("10.0.0.7")
    assert not [frame for seen in at_blue for mark in marks for frame in seen.matching(mark)]


@pytest.mark.kernel
def test_each_encapsulation_keeps_the_same_key_to_itself(cloud):
    pairs = {}
    for type in ("vxlan", "gre", "geneve"):
        network = cloud.network("10.0.0.0/24", type=type, segment=4242)
        pairs[type] = cloud.guest(network, on="hv1"), cloud.guest(network, on="hv2").capture()
    underlay = cloud.capture("underlay")

    marks = {type: sender.broadcast() for type, (sender, _) in pairs.items()}

    for type, (_, seen) in pairs.items():
        assert tunnel_of(underlay.wait_for(marks[type])) == (type, 4242)
        seen.wait_for(marks[type])
    for type, (_, seen) in pairs.items():
        assert [sent for sent, mark in marks.items() if seen.matching(mark)] == [type]


@pytest.mark.kernel
def test_a_vlan_network_is_tagged_on_the_wire_and_a_flat_one_beside_it_is_not(cloud):
    vlan = cloud.network("10.0.0.0/24", type="vlan", physnet="physnet1", segment=150)
    flat = cloud.network("10.0.0.0/24", type="flat", physnet="physnet1")
    on_vlan, on_flat = cloud.guest(vlan, "10.0.0.5"), cloud.guest(flat, "10.0.0.6")
    untagged_host = cloud.stranger("physnet1", "10.0.0.200/24")
    wire = cloud.capture("physnet1")

    assert vlan_of(wire.wait_for(on_vlan.broadcast())) == 150
    assert vlan_of(wire.wait_for(on_flat.broadcast())) is None
    assert untagged_host.pings(on_flat.ip)
    assert not untagged_host.pings(on_vlan.ip)


def test_a_network_moves_to_another_vlan_and_its_old_one_goes_to_the_next(cloud):
    moved = cloud.network("10.0.0.0/24", type="vlan", physnet="physnet1", segment=150)
    web, db = cloud.guest(moved, "10.0.0.5", on="hv1"), cloud.guest(moved, "10.0.0.6", on="hv2")
    wire = cloud.capture("physnet1")

    cloud.cut("hv2")
    cloud.update(moved, **{"provider:segmentation_id": 151})
    heir = cloud.network("10.0.0.0/24", type="vlan", physnet="physnet1", segment=150)
    port = cloud.port(heir, "10.0.0.7", on="hv1")
    newcomer = cloud.attach(port, "hv1")
    cloud.guest(cloud.network("10.0.0.0/24", type="local"), on="hv1")  # it came later, and is ACTIVE
    assert cloud.status(port) != "ACTIVE"  # hv2 still speaks the old VLAN
    cloud.mend("hv2")

    assert vlan_of(wire.wait_for(web.broadcast())) == 151
    assert vlan_of(wire.wait_for(newcomer.broadcast())) == 150
    assert web.pings(db.ip)
    assert not newcomer.pings(db.ip)


def test_a_flat_network_reaches_the_hosts_on_its_wire(cloud):
    public = cloud.network("203.0.113.0/24", "2001:db8:ff::/64", type="flat", physnet="public")
    guest = cloud.guest(public, "203.0.113.50", "2001:db8:ff::50", on="hv3")

    assert guest.pings("203.0.113.1", size=1500)
    assert guest.pings("2001:db8:ff::1", size=1500)
    assert cloud.outside.tcp(guest) == "203.0.113.1"


def test_a_local_network_stays_on_its_node(cloud):
    network = cloud.network("10.0.0.0/24", type="local")
    web, near, far = (cloud.guest(network, on=node) for node in ("hv1", "hv1", "hv2"))

    assert web.pings(near.ip)
    assert not web.pings(far.ip)
