"""A Mininet topology in place of a lab's underlay wire."""

import os

from mininet.topo import Topo

from controller.lab.errors import LabError
from controller.lab.lab import Lab
from controller.lab.mininet.network import Network
from controller.lab.mininet.parts import UnderlaySwitch
from controller.lab.node import UNDERLAY_BRIDGE
from controller.lab.openvswitch import Datapath, OpenVSwitch
from controller.lab.plan import UNDERLAY
from controller.lab.waiting import wait_until


def check(topo: Topo) -> None:
    ends = [end for link in topo.links() for end in link]
    for host in topo.hosts():
        if ends.count(host) != 1:
            raise LabError(f"A hypervisor has one link to the underlay, but {host} has {ends.count(host)}.")
    if unknown := set(ends) - {*topo.hosts(), *topo.switches()}:
        raise LabError(f"The underlay has a link to {min(unknown)}, which is none of its hosts or switches.")


def lay(topo: Topo, lab: Lab, net: Network) -> None:
    """The topology's hosts, in the order of their names, are the hypervisors."""
    ovs = OpenVSwitch(lab.wires.folder / UNDERLAY, Datapath.NETDEV, lab.wires.netns)
    ovs.start()
    os.environ.update(ovs.environment)  # Mininet's switches run plain `ovs-vsctl`
    lab.wires.netns.ip(f"link delete dev {UNDERLAY}")
    for node in lab.nodes.values():
        node.ovs.delete_port(UNDERLAY)
        node.netns.ip(f"link delete dev {UNDERLAY}")

    for name in topo.switches():
        if name in net:
            raise LabError(f"The cloud has a node named {name}. Give the switch another name.")
        net.addSwitch(name, **topo.nodeInfo(name))
    hypervisors = dict(zip(topo.hosts(), lab.nodes, strict=True))
    for *_, described in topo.links(sort=True, withInfo=True):
        link = dict(described)
        for end in "12":
            if name := hypervisors.get(link[f"node{end}"]):
                link |= {f"node{end}": name, f"port{end}": None, f"intfName{end}": UNDERLAY}
        net.addLink(**link)

    for name, node in lab.nodes.items():
        node.ovs.vsctl("add-port", UNDERLAY_BRIDGE, UNDERLAY)
        UnderlaySwitch.TCReapply(net[name].intf(UNDERLAY))  # Open vSwitch clears a new port's shaping
    for switch in net.switches:
        switch.start([])
        if not ovs.vsctl("get", "Interface", switch.name, "ofport").isdecimal():
            raise LabError(f"Open vSwitch could not make the switch {switch}. Leave its class to the cloud.")
    wait_until(lambda: all(switch.connected() for switch in net.switches), "the underlay's spanning tree")
