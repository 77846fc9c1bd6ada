"""What security groups mean, in plain Python. It reads the API's JSON and shares no code with the apps."""

from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network

PROTOCOLS = {"icmp": 1, "tcp": 6, "udp": 17, "gre": 47, "ipv6-icmp": 58, "sctp": 132}
ICMP = (1, 58)


@dataclass(frozen=True)
class Packet:
    source: str
    destination: str
    protocol: int
    # The source and destination ports, or ICMP's type and code.
    first: int
    second: int

    def reply(self):
        return Packet(self.destination, self.source, self.protocol, self.second, self.first)


@dataclass
class Meaning:
    ports: dict = field(default_factory=dict)
    groups: dict = field(default_factory=dict)
    address_groups: dict = field(default_factory=dict)
    # By port and first packet, the direction in which each connection was opened.
    connections: dict = field(default_factory=dict)

    def delivers(self, sender_id, receiver_id, packet, flooded=False):
        return self._passes(sender_id, "egress", packet, flooded) and self._passes(
            receiver_id, "ingress", packet, flooded
        )

    def _passes(self, port_id, direction, packet, flooded):
        """A packet of a known connection passes if that connection could be opened now."""
        groups = [self.groups[group_id] for group_id in self.ports[port_id]["security_groups"]]
        stateful = not flooded and any(group["stateful"] for group in groups)
        if stateful and (port_id, packet.reply()) in self.connections:
            packet = packet.reply()
            direction = self.connections[port_id, packet]
        rules = [rule for group in groups for rule in group["security_group_rules"]]
        allowed = any(self._allows(rule, direction, packet) for rule in rules)
        if allowed and stateful and packet.protocol not in ICMP:
            self.connections[port_id, packet] = direction
        return allowed

    def _allows(self, rule, direction, packet):
        peer = ip_address(packet.source if direction == "ingress" else packet.destination)
        return (
            rule["direction"] == direction
            and rule["ethertype"] == f"IPv{peer.version}"
            and _is_service(rule, packet)
            and any(peer in ip_network(prefix, strict=False) for prefix in self._remote(rule))
        )

    def _remote(self, rule):
        if rule["remote_group_id"]:
            members = [p for p in self.ports.values() if rule["remote_group_id"] in p["security_groups"]]
            return [
                each["ip_address"] for p in members for each in p["fixed_ips"] + p["allowed_address_pairs"]
            ]
        if rule["remote_address_group_id"]:
            return self.address_groups[rule["remote_address_group_id"]]["addresses"]
        return [rule["remote_ip_prefix"]] if rule["remote_ip_prefix"] else ["0.0.0.0/0", "::/0"]


def _is_service(rule, packet):
    protocol, low, high = rule["protocol"], rule["port_range_min"], rule["port_range_max"]
    if protocol is None:
        return True
    if int(PROTOCOLS.get(protocol, protocol)) != packet.protocol:
        return False
    if packet.protocol in ICMP:
        return low in (None, packet.first) and high in (None, packet.second)
    return low is None or low <= packet.second <= high
