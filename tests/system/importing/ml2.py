"""A node's switch as Neutron's ML2/OVS agents leave it when they are stopped. It goes on forwarding."""

from ipaddress import ip_address

from controller.lab.guest import Guest
from controller.lab.host import Host
from controller.lab.wires import add_address, add_cable

_COOKIE = "cookie=0x9d3c5f0e8a1b2c47"
_AGENT = "tcp:127.0.0.1:6633"


class Ml2Node:
    def __init__(self, node, peers, resources):
        self.node, self._ovs = node, node.ovs
        self._networks = {each["id"]: each for each in resources["network"]}
        self._subnets = {each["id"]: each for each in resources["subnet"]}
        self._vlans = {}
        self._tunnels = {f"vxlan-{int(ip_address(peer.tunnel_ip)):08x}": peer.tunnel_ip for peer in peers}
        for bridge in ("br-int", "br-tun"):
            self._ovs.add_bridge(bridge)
        commands = []
        for bridge in ("br-int", "br-tun", "br-ex"):
            commands += [
                f"set-controller {bridge} {_AGENT}",
                f"set Bridge {bridge} fail_mode=secure protocols=OpenFlow10,OpenFlow13,OpenFlow14",
            ]
        for near, far, bridge in (("patch-tun", "patch-int", "br-tun"), ("int-br-ex", "phy-br-ex", "br-ex")):
            commands += [
                f"add-port br-int {near} -- set Interface {near} type=patch options:peer={far}",
                f"add-port {bridge} {far} -- set Interface {far} type=patch options:peer={near}",
            ]
        for name, peer in self._tunnels.items():
            options = f"local_ip={node.tunnel_ip} remote_ip={peer} in_key=flow out_key=flow df_default=true"
            settings = " ".join(f"options:{option}" for option in options.split())
            commands.append(f"add-port br-tun {name} -- set Interface {name} type=vxlan {settings}")
        self._ovs.vsctl(*" -- ".join(commands).split())
        self._flows(
            "br-int",
            "priority=2,in_port=int-br-ex,actions=drop",
            "priority=0,actions=goto_table:60",
            "table=60,priority=3,actions=NORMAL",
        )
        self._flows("br-ex", "priority=2,in_port=phy-br-ex,actions=drop", "priority=0,actions=NORMAL")
        learn = "table=20,hard_timeout=300,priority=1,vlan_tci[0..11],eth_dst=eth_src,load:0->vlan_tci"
        self._flows(
            "br-tun",
            "priority=1,in_port=patch-int,actions=goto_table:2",
            *(f"priority=1,in_port={name},actions=goto_table:4" for name in self._tunnels),
            "table=2,dl_dst=00:00:00:00:00:00/01:00:00:00:00:00,actions=goto_table:20",
            "table=2,dl_dst=01:00:00:00:00:00/01:00:00:00:00:00,actions=goto_table:22",
            f"table=10,actions=learn({learn},load:tun_id->tun_id,output:in_port),output:patch-int",
            "table=20,priority=0,actions=goto_table:22",
        )

    def guest(self, port, hybrid=False):
        guest = Guest(port["name"], self.node, port["id"])
        guest.plug(port["mac_address"], self._networks[port["network_id"]]["mtu"])
        guest.configure(
            [(each["ip_address"], self._subnets[each["subnet_id"]]) for each in port["fixed_ips"]]
        )
        plugged = guest.tap
        if hybrid:
            bridge, inner, plugged = (prefix + port["id"][:11] for prefix in ("qbr", "qvb", "qvo"))
            self._ovs.delete_port(guest.tap)
            add_cable(self.node.netns, inner, self.node.netns, plugged)
            self.node.netns.ip(
                f"link add name {bridge} type bridge",
                *(f"link set dev {each} master {bridge}" for each in (guest.tap, inner)),
                *(f"link set dev {each} up" for each in (bridge, plugged)),
            )
            self.node.add_interface(plugged, port["id"], port["mac_address"])
        self._tag(plugged, port)
        return guest

    def namespace(self, name, ports):
        """A router's or a DHCP server's. `ports` is by the name of each internal port."""
        host = Host(self.node.site, self.node.plan, name)
        host.create()
        host.netns.sysctl({"ipv4/ip_forward": 1})
        for interface, port in ports.items():
            self.node.add_interface(interface, port["id"], port["mac_address"], "type=internal")
            self._tag(interface, port)
            self.node.netns.ip(f"link set dev {interface} netns {host.netns.name}")
            lengths = {id_: subnet["cidr"].partition("/")[2] for id_, subnet in self._subnets.items()}
            host.netns.ip(
                f"link set dev {interface} address {port['mac_address']} up",
                *(
                    add_address(f"{ip['ip_address']}/{lengths[ip['subnet_id']]}", interface)
                    for ip in port["fixed_ips"]
                ),
            )

    def _tag(self, interface, port):
        network = self._networks[port["network_id"]]
        is_new = network["id"] not in self._vlans
        vlan = self._vlans.setdefault(network["id"], len(self._vlans) + 1)
        self._ovs.vsctl("set", "Port", interface, f"tag={vlan}", f"other_config:net_uuid={network['id']}")
        tag = f"push_vlan:0x8100,set_field:{4096 + vlan}->vlan_vid"
        if is_new and (key := network["provider:segmentation_id"]):
            flood = ",".join(f"output:{name}" for name in self._tunnels)
            self._flows(
                "br-tun",
                f"table=4,priority=1,tun_id={key},actions={tag},goto_table:10",
                f"table=22,priority=1,dl_vlan={vlan},actions=pop_vlan,set_field:{key}->tun_id,{flood}",
            )
        elif is_new:
            self._flows(
                "br-int", f"priority=3,in_port=int-br-ex,vlan_tci=0/0x1fff,actions={tag},goto_table:60"
            )
            self._flows("br-ex", f"priority=4,in_port=phy-br-ex,dl_vlan={vlan},actions=pop_vlan,NORMAL")

    def _flows(self, bridge, *flows):
        file = self.node.folder / "ml2.flows"
        file.write_text("".join(f"{_COOKIE},{flow}\n" for flow in flows))
        self.node.run("ovs-ofctl", "-O", "OpenFlow13", "add-flows", bridge, str(file))
