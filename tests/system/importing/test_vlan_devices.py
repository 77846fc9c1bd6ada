"""A Linux Bridge host's move on the kernel's datapath, where an interface can have only one master."""

import pytest

from controller.lab.host import Machine
from controller.lab.lab import Lab
from controller.lab.openvswitch import Datapath
from controller.lab.ping import pings
from controller.lab.plan import PHYSNET1, UNDERLAY, UNDERLAY_SUBNET
from tests.system.importing.linux_bridge import LinuxBridgeHost, address
from tests.system.importing.moves import layout, links, move, reaches

SEGMENT = 77
# By network type: what the API is told, and the unmoved host's device.
NETWORKS = {
    "vlan": (
        {"physical_network": PHYSNET1, "segmentation_id": SEGMENT},
        f"link {PHYSNET1} type vlan id {SEGMENT}",
    ),
    "flat": ({"physical_network": PHYSNET1}, None),
    "vxlan": (
        {"segmentation_id": SEGMENT},
        f"type vxlan id {SEGMENT} dev {UNDERLAY} dstport 8472 group 224.0.0.1",
    ),
}


@pytest.mark.kernel
def test_a_moved_host_reaches_an_unmoved_one_over_vlan_and_vxlan(root, tmp_path):
    with Lab.up(tmp_path, nodes=1, datapath=Datapath.SYSTEM) as lab:
        api, hv1 = lab.api, lab.nodes["hv1"]
        lab.kill("hv1-shim")
        api.update("node", "hv1", gateway=False)
        hv1.ovs.delete_port(PHYSNET1)
        unmoved = Machine(lab.site, lab.plan, "unmoved")
        unmoved.create()
        lab.wires.connect(unmoved, PHYSNET1, PHYSNET1)
        lab.wires.connect(unmoved, UNDERLAY, UNDERLAY, f"{UNDERLAY_SUBNET[99]}/{UNDERLAY_SUBNET.prefixlen}")
        unmoved.netns.sysctl({"ipv4/conf/all/arp_ignore": 1})  # so that each address is on one segment only

        ports, peers = {}, {}
        for number, (kind, (segment, device)) in enumerate(NETWORKS.items()):
            provider = {f"provider:{name}": value for name, value in segment.items()}
            network = api.create("network", **provider, **{"provider:network_type": kind})
            api.create("subnet", network_id=network["id"], ip_version=4, cidr=f"10.{number}.0.0/24")
            ports[kind] = api.create(
                "port", name=kind, network_id=network["id"], **{"binding:host_id": "hv1"}
            )
            peers[kind] = f"10.{number}.0.1"
            if device:
                unmoved.netns.ip(f"link add name old{number} up {device}")
            unmoved.netns.ip(f"address add {peers[kind]}/24 dev {f'old{number}' if device else PHYSNET1}")
        old = LinuxBridgeHost(hv1, api, populated=())
        guests = {kind: old.guest(port, lets_in=[]) for kind, port in ports.items()}

        def all_is_well(kinds=NETWORKS):
            unmoved.netns.ip("neighbour flush all")
            for kind in kinds:
                guests[kind].netns.ip("neighbour flush all")
                reaches(guests[kind], peers[kind])
                assert not pings(unmoved, address(ports[kind]), tries=2)

        all_is_well()
        before = layout(hv1)
        move(lab, hv1)
        assert {links(hv1)[guest.tap]["master"] for guest in guests.values()} == {"ovs-system"}
        all_is_well()

        move(lab, hv1, "--undo")
        assert layout(hv1) == before
        all_is_well()

        move(lab, hv1)
        move(lab, hv1, "--finish", "--gateway")
        assert links(hv1)[PHYSNET1]["master"] == "ovs-system"
        assert not [name for name in links(hv1) if name.startswith(("brq", "vxlan-", f"{PHYSNET1}."))]
        all_is_well(["vlan", "flat"])
        assert not pings(guests["vxlan"], peers["vxlan"], tries=2)
