"""A VLAN-transparent network carries its instances' tags."""

from controller.lab.frames import datagram
from tests.support.client import provider, refused
from tests.support.frames import marker, tagged, vlan_of
from tests.support.vlans import VlanInstance


def test_it_leaves_room_for_the_tag_and_stays_off_physical_networks(api):
    plain, transparent = api.create("network"), api.create("network", vlan_transparent=True)
    assert (plain["vlan_transparent"], transparent["mtu"]) == (False, plain["mtu"] - 4)
    with refused("400 .*VLAN-transparent vxlan"):
        api.update("network", transparent, mtu=plain["mtu"])
    with refused("400 .*a flat network cannot carry"):
        api.create("network", vlan_transparent=True, **provider("flat", "public"))


def test_tagged_packets_cross_nodes_under_the_ports_rules_and_reach_no_router(cloud):
    network, other = cloud.network("10.0.0.0/24", vlan_transparent=True), cloud.network("10.0.1.0/24")
    router = cloud.router(network, other)
    web_only = cloud.security_group(
        {"direction": "ingress", "protocol": "tcp", "port_range_min": 80, "port_range_max": 80}
    )
    ports = cloud.port(network), cloud.port(network, security_groups=[web_only.id])
    instances = VlanInstance(cloud, ports[0], "hv1"), VlanInstance(cloud, ports[1], "hv2")
    client, server = (each.interface(port, 100) for each, port in zip(instances, ports, strict=True))
    unsecured, routed = cloud.guest(network, port_security_enabled=False), cloud.guest(other, on="hv1")
    arriving, beyond = instances[1].capture(), routed.capture()

    assert client.tcp(server) == client.ip and not client.tcp(server, 81)
    assert {vlan_of(each) for each in arriving.matching(bytes.fromhex(client.mac.replace(":", "")))} == {100}

    [interface] = cloud.api.list("port", device_id=router.id, network_id=network.id)
    marks = {vlan: marker() for vlan in (100, 0, None)}
    for vlan, mark in marks.items():
        frame = datagram((unsecured.mac, unsecured.ip), (interface["mac_address"], routed.ip), mark)
        unsecured.send(frame if vlan is None else tagged(frame, vlan))
    beyond.wait_for(marks[None])
    assert not beyond.matching(marks[100]) and not beyond.matching(marks[0])
