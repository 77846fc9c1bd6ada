"""A host as Neutron's Linux Bridge and L3 agents leave it when they are stopped. It goes on forwarding."""

from controller.lab.guest import Guest
from controller.lab.host import Host
from controller.lab.node import UNDERLAY_BRIDGE
from controller.lab.openvswitch import Datapath
from controller.lab.plan import UNDERLAY
from controller.lab.wires import add_address, add_cable


def address(port):
    return port["fixed_ips"][0]["ip_address"]


def iptables(host, table, *lines):
    file = host.folder / "iptables"
    file.write_text("\n".join([f"*{table}", *lines, "COMMIT\n"]))
    host.run("iptables-restore", "--noflush", str(file))


class LinuxBridgeHost:
    """`populated` are the networks with l2population and its ARP responder. The others use multicast."""

    def __init__(self, node, cloud, populated):
        self.node, self._populated, self._bridges = node, populated, set()
        self._networks = {each["id"]: each for each in cloud.list("network")}
        self._subnets = {each["id"]: each for each in cloud.list("subnet")}
        self._ports = cloud.list("port")
        # As on a host that also runs Docker, what no rule accepts is dropped.
        iptables(
            *(node, "filter", ":FORWARD DROP"),
            *(f":neutron-linuxbri-{chain} -" for chain in ("FORWARD", "sg-chain")),
            "-A FORWARD -j neutron-linuxbri-FORWARD",
            "-A neutron-linuxbri-sg-chain -j ACCEPT",
        )

    def populate(self, hosts):
        """`hosts` has the tunnel address of each port that is plugged, by the port's id."""
        for port in self._ports:
            network, peer = self._networks[port["network_id"]], hosts.get(port["id"], self.node.tunnel_ip)
            if network["id"] in self._populated and peer != self.node.tunnel_ip:
                device, mac = f"vxlan-{network['provider:segmentation_id']}", port["mac_address"]
                self.node.run("bridge", "fdb", "append", "00:00:00:00:00:00", "dev", device, "dst", peer)
                self.node.run("bridge", "fdb", "replace", mac, "dev", device, "dst", peer)
                self.node.netns.ip(f"neighbour replace {address(port)} lladdr {mac} dev {device}")

    def guest(self, port, lets_in):
        guest = Guest(port["name"], self.node, port["id"])
        guest.create()
        self._plug(guest, "eth0", port)
        guest.configure(
            [(each["ip_address"], self._subnets[each["subnet_id"]]) for each in port["fixed_ips"]]
        )
        bridge, tap = f"brq{port['network_id'][:11]}", guest.tap
        zone = f"-j CT --zone {4097 + sorted(self._networks).index(port['network_id'])}"
        iptables(
            self.node,
            "raw",
            *(f"-A PREROUTING {each} {zone}" for each in (f"-i {bridge}", f"-m physdev --physdev-in {tap}")),
        )
        rules = {
            "out": [
                "-m state --state RELATED,ESTABLISHED -j RETURN",
                *(f"{each} -j RETURN" for each in lets_in),
                "-j DROP",
            ],
            "in": [f"! -s {address(port)} -j DROP"],
        }
        for way, letter in (("out", "i"), ("in", "o")):
            chain, match = (
                f"neutron-linuxbri-{letter}{tap[3:13]}",
                f"-m physdev --physdev-{way} {tap} --physdev-is-bridged",
            )
            iptables(
                *(self.node, "filter", f":{chain} -"),
                f"-I neutron-linuxbri-FORWARD {match} -j neutron-linuxbri-sg-chain",
                f"-I neutron-linuxbri-sg-chain {match} -j {chain}",
                *(f"-A {chain} {rule}" for rule in rules[way]),
            )
        return guest

    def router(self, ports, floating):
        router = Host(self.node.site, self.node.plan, "qrouter")
        router.create()
        router.netns.sysctl({"ipv4/ip_forward": 1})
        for port in ports:
            outer = port["device_owner"].endswith("gateway")
            leg, tap = ("qg-" if outer else "qr-") + port["id"][:11], f"tap{port['id'][:11]}"
            self._plug(router, leg, port)
            [ip] = [each["ip_address"] for each in port["fixed_ips"] if "." in each["ip_address"]]
            router.netns.ip(add_address(f"{ip}/24", leg))
            trusted = (f"-m physdev --physdev-{way} {tap} --physdev-is-bridged" for way in ("in", "out"))
            iptables(
                self.node, "filter", *(f"-A neutron-linuxbri-FORWARD {each} -j ACCEPT" for each in trusted)
            )
            if outer:
                public, fixed = floating["floating_ip_address"], floating["fixed_ip_address"]
                router.netns.ip(add_address(f"{public}/32", leg))
                iptables(
                    *(router, "nat", f"-A PREROUTING -d {public} -j DNAT --to-destination {fixed}"),
                    f"-A POSTROUTING -o {leg} -s {fixed} -j SNAT --to-source {public}",
                    f"-A POSTROUTING -o {leg} -j SNAT --to-source {ip}",
                )

    def _plug(self, host, interface, port):
        network, tap = self._networks[port["network_id"]], f"tap{port['id'][:11]}"
        add_cable(
            host.netns, interface, self.node.netns, tap, f"address {port['mac_address']} mtu {network['mtu']}"
        )
        self.node.netns.ip(f"link set dev {tap} mtu {network['mtu']} master {self._bridge(network)} up")

    def _bridge(self, network):
        name, ip = f"brq{network['id'][:11]}", self.node.netns.ip
        if name in self._bridges:
            return name
        self._bridges.add(name)
        segment, uplink = network["provider:segmentation_id"], network["provider:physical_network"]
        if network["provider:network_type"] == "vxlan":
            local = UNDERLAY if self.node.plan.datapath is Datapath.SYSTEM else UNDERLAY_BRIDGE
            mode = (
                f"proxy local {self.node.tunnel_ip}"
                if network["id"] in self._populated
                else "group 224.0.0.1"
            )
            uplink = f"vxlan-{segment}"
            tunnel = f"vxlan id {segment} dev {local} dstport 8472 {mode}"
            ip(f"link add {uplink} mtu {network['mtu']} type {tunnel}")
        elif segment:
            ip(f"link add {uplink}.{segment} link {uplink} type vlan id {segment}")
            uplink += f".{segment}"
        ip(
            f"link add {name} type bridge forward_delay 0",
            f"link set dev {uplink} master {name} up",
            f"link set dev {name} up",
        )
        return name
