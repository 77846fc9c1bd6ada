"""Hosts that are only a packet socket each, and what really becomes of the packets that they send.

They route, ask for neighbours and reply, but send nothing else, so no reset or timer blurs a result.
"""

import itertools
import selectors
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network

from controller.lab.waiting import wait_until
from tests.support.capture import Capture
from tests.support.frames import mac_bytes, tagged, vlan_of
from tests.system.debug import raw_frames as raw
from tests.system.debug.raw_frames import Discovery, Marked

# A switch takes up to 32 frames from each of its ports in one pass, and a lap makes every switch pass.
_LAPS = 8
# Each router on the way may first have to learn its next hop.
_ROUNDS = 3


@dataclass(eq=False)
class RawHost:
    # That of its port. For all the hosts on a physical network, the network's.
    id: str
    name: str
    # The addresses that it answers for, with their MACs. Its own come first.
    held: dict
    # Prefixes with their next hops, which is None on the link.
    routes: list
    # No node: it is on a physical network, and answers for whatever lies beyond that too.
    node: str | None = None
    vlan: int | None = None
    # Of a subport: the host whose interface it shares.
    parent: "RawHost | None" = None
    link: Capture | None = None
    neighbours: dict = field(default_factory=dict)

    def send(self, frame):
        self.link.send(tagged(frame, self.vlan) if self.vlan else frame)

    def own(self, source):
        """The address that it asks by, and the MAC that it sends from."""
        address = source if source in self.held else next(a for a in self.held if a.version == source.version)
        return address, self.held[address]

    def group_mac(self, address):
        if address.is_multicast:
            return raw.multicast_mac(address)
        everyone = [
            prefix.broadcast_address for prefix, via in self.routes if not via and prefix.version == 4
        ]
        return raw.BROADCAST if address in (*everyone, ip_address("255.255.255.255")) else None

    def next_hop(self, address):
        fitting = [(prefix, via or address) for prefix, via in self.routes if address in prefix]
        return max(fitting, key=lambda route: route[0].prefixlen)[1] if fitting else None

    def mac_for(self, address):
        return self.group_mac(address) or self.neighbours.get(self.next_hop(address))

    def ends(self, packet):
        """Or else it is only the packet's next hop."""
        return packet.destination in self.held or not self.node


@dataclass
class Fate:
    # The hosts that got the packet, and those that got its reply, each with what it got.
    request: dict = field(default_factory=dict)
    reply: dict = field(default_factory=dict)
    sent_to: set = field(default_factory=set)


def host_of(port, subnets, node):
    """An instance as DHCP would configure it."""
    mac, routes = mac_bytes(port["mac_address"]), []
    for subnet in subnets:
        routes.append((prefix := ip_network(subnet["cidr"]), None))
        routes += [
            (ip_network(each["destination"]), ip_address(each["nexthop"])) for each in subnet["host_routes"]
        ]
        routes.append((prefix.supernet(new_prefix=0), ip_address(subnet["gateway_ip"])))
    held = {ip_address(each["ip_address"]): mac for each in port["fixed_ips"]}
    return RawHost(port["id"], port["name"], held, routes, node)


class RawHosts:
    """A thread answers for them all, also while nothing is sent: gateways probe their upstream router."""

    def __init__(self, cloud):
        self._cloud, self._selector, self._numbers = cloud, selectors.EpollSelector(), itertools.count(1)
        self._fates, self._macs, self._questions = defaultdict(Fate), set(), set()
        self._sentinel, self._laps, self._is_back = 0, 0, threading.Event()
        self._ring = []
        self._ending = threading.Event()
        self._thread = threading.Thread(target=self._listen)
        self._thread.start()
        self._add_ring()

    def close(self):
        self._ending.set()
        self._thread.join()
        self._selector.close()

    def new_mark(self):
        return next(self._numbers)

    def plug(self, hosts):
        for name, node in self._cloud.lab.nodes.items():
            if not (
                here := {
                    f"raw{self.new_mark()}": host for host in hosts if host.node == name and not host.parent
                }
            ):
                continue
            adding, removing = [], []
            for interface, host in here.items():
                adding += ["--", "add-port", "br-int", interface, "--", "set", "Interface", interface]
                adding += ["type=internal", "mtu_request=1500", f"external_ids:iface-id={host.id}"]
                removing += ["--", "--if-exists", "del-port", interface]
            self._cloud.cleanup.callback(node.ovs.vsctl, *removing)
            node.ovs.vsctl(*adding)
            node.netns.ip(*(f"link set dev {interface} up" for interface in here))
            for interface, host in here.items():
                for each in (host, *(each for each in hosts if each.parent is host)):
                    self._watch(each, Capture(node, interface, arriving_only=True))

    def connect(self, host, wire):
        self._watch(host, Capture(self._cloud.lab.wires, wire, arriving_only=True))

    def fates(self, sendings):
        """Of each host's packet, and of the replies to it. Those without ports must differ in protocol."""
        for node in self._cloud.lab.nodes.values():
            node.ovs.appctl("dpctl/flush-conntrack")
        self._send_all(sendings, lambda fate: fate.request or fate.reply)
        replies = [
            (receiver, got.reply())
            for sender, packet in sendings
            for receiver, got in list(self._fates[packet.mark].request.items())
            if receiver.ends(got) and not sender.group_mac(packet.destination)
        ]
        self._send_all(replies, lambda fate: fate.reply)
        return [self._fates.pop(packet.mark) for _, packet in sendings]

    def _send_all(self, sendings, has_arrived):
        """What has not arrived is sent again, as its sender would, and so is a question with no answer."""
        rounds = _ROUNDS
        while rounds:
            if not (sendings := [each for each in sendings if not has_arrived(self._fates[each[1].mark])]):
                return
            questions = len(self._questions)
            self._ask_for_neighbours(sendings)
            # The userspace datapath loses the rest of a burst after a frame that is too long for its link.
            for number, size in enumerate(sorted({packet.size for _, packet in sendings})):
                if number:
                    self._go_round()
                for host, packet in sendings:
                    if packet.size == size and (mac := host.mac_for(packet.destination)):
                        self._fates[packet.mark].sent_to.add(mac.hex(":"))
                        host.send(packet.frame(host.own(packet.source)[1], mac))
            self._drain()
            self._cloud.converge()
            rounds -= questions == len(self._questions)

    def _ask_for_neighbours(self, sendings):
        unknown = {
            (host, *host.own(packet.source), hop)
            for host, packet in sendings
            if not host.mac_for(packet.destination) and (hop := host.next_hop(packet.destination))
        }
        for host, address, mac, hop in unknown:
            host.send(raw.question(mac, address, hop))
        if unknown:
            self._go_round()

    # The sentinel

    def _add_ring(self):
        cloud = self._cloud
        network = cloud.network("10.99.0.0/24", name="sentinels", port_security_enabled=False)
        cloud.router(network)
        subnets = cloud.api.list("subnet", network_id=network.id)
        ring = [host_of(cloud.port(network, on=node), subnets, node) for node in cloud.lab.nodes]
        self.plug(ring)
        cloud.converge()
        self._ring, self._router = ring, ip_address(subnets[0]["gateway_ip"])
        [interface] = cloud.api.list("port", network_id=network.id, device_owner="network:router_interface")
        self._router_mac = mac_bytes(interface["mac_address"])

    def _drain(self):
        """Return once the switches and the controller have dealt with all that was sent before.

        A sentinel goes round the nodes, then from each to the controller and back, and then round again.
        """
        self._go_round()
        for host in self._ring:
            self._await_sentinel(lambda host=host: self._pass_on(host, self._router, self._router_mac))
        self._go_round()

    def _go_round(self):
        def start():
            self._laps = _LAPS
            self._relay(self._ring[0])

        self._await_sentinel(start)

    def _await_sentinel(self, send):
        def is_back():
            self._sentinel = self.new_mark()
            self._is_back.clear()
            send()
            return self._is_back.wait(2)  # a meter may have taken it

        wait_until(is_back, "the sentinel")

    def _relay(self, host):
        following = self._ring[(self._ring.index(host) + 1) % len(self._ring)]
        self._pass_on(host, *next(iter(following.held.items())))

    def _pass_on(self, host, address, mac):
        source, own_mac = host.own(address)
        host.send(Marked(source, address, raw.UDP, 9, 9, 60, self._sentinel).frame(own_mac, mac))

    def _hear_sentinel(self, host, heard):
        if isinstance(heard, Marked) and heard.mark == self._sentinel:
            self._laps -= host is self._ring[0]
            self._relay(host) if self._laps > 0 else self._is_back.set()
        elif heard == self._sentinel:  # the router has no such port
            self._is_back.set()

    # In the thread

    def _watch(self, host, capture):
        host.link = self._cloud.cleanup.enter_context(capture)
        self._macs |= set(host.held.values())
        self._selector.register(capture, selectors.EVENT_READ, host)

    def _listen(self):
        while not self._ending.is_set():
            for key, _ in self._selector.select(0.1):
                for frame in key.fileobj.take():
                    if vlan_of(frame) == key.data.vlan:
                        self._hear(key.data, frame[:12] + frame[16:] if key.data.vlan else frame)

    def _hear(self, host, frame):
        if not (frame[0] & 1 or frame[:6] in host.held.values()):
            return
        heard = raw.read(frame)
        if host in self._ring:
            self._hear_sentinel(host, heard)
        elif isinstance(heard, Marked):
            fate = self._fates[heard.mark]
            (fate.reply if heard.is_reply else fate.request)[host] = heard
        elif isinstance(heard, Discovery) and heard.wanted is None:
            host.neighbours[heard.address] = heard.mac
        elif isinstance(heard, Discovery) and heard.wanted in host.held:
            host.send(raw.answer(host.held[heard.wanted], heard))
            if heard.mac not in self._macs:
                self._questions.add((heard.wanted, heard.address))
