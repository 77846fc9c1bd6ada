"""A guest: what a virtual machine looks like to the network."""

import json
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from controller.lab.dhcp import DhcpClient
from controller.lab.host import Machine
from controller.lab.node import Node
from controller.lab.wires import add_address, add_cable

RECORD = "guest.json"

_PCAP_HEADER = 24
_PCAP_RECORD = struct.Struct("=8xI4x")


class Guest(Machine):
    """Its `eth0` is cabled to the node's `tap`. In a sandbox there is only the tap, a dummy."""

    def __init__(self, name: str, node: Node, port_id: str) -> None:
        super().__init__(node.site, node.plan, name)
        self.node = node
        self.port_id = port_id
        self.dhcp = DhcpClient(self)
        self.tap = f"tap{port_id[:11]}"

    @classmethod
    def load(cls, record: Path, nodes: Mapping[str, Node]) -> "Guest":
        saved = json.loads(record.read_text())
        return cls(record.parent.name, nodes[saved["node"]], saved["port_id"])

    def plug(self, mac: str, mtu: int) -> None:
        self.folder.mkdir()
        (self.folder / RECORD).write_text(json.dumps({"node": self.node.name, "port_id": self.port_id}))
        self.create()
        if self.plan.sandbox:
            capture = f"options:tx_pcap={json.dumps(str(self._capture))}"
            self.node.add_interface(self.tap, self.port_id, mac, "type=dummy", capture)
            return
        add_cable(self.netns, "eth0", self.node.netns, self.tap, f"address {mac} mtu {mtu}")
        self.node.netns.ip(f"link set dev {self.tap} mtu {mtu} up")
        self.node.add_interface(self.tap, self.port_id, mac)

    def configure(self, addresses: Sequence[tuple[str, Mapping[str, Any]]]) -> None:
        """Set what DHCP would, from each address and its subnet."""
        if self.plan.sandbox:
            return
        commands = [add_address(f"{ip}/{subnet['cidr'].split('/')[1]}", "eth0") for ip, subnet in addresses]
        subnets = [subnet for _, subnet in addresses]
        routes: dict[str, str] = {}
        for subnet in subnets:
            for route in subnet["host_routes"]:
                routes.setdefault(route["destination"], route["nexthop"])
            if subnet["gateway_ip"]:
                routes.setdefault("0.0.0.0/0" if subnet["ip_version"] == 4 else "::/0", subnet["gateway_ip"])
        # Linux refuses these as next hops. Like DHCP clients, take them to mean on the link.
        direct = {"0.0.0.0", "::", *(ip for ip, _ in addresses)}
        for to, via in routes.items():
            commands.append(f"route replace {to} dev eth0" + ("" if via in direct else f" via {via} onlink"))
        self.netns.ip(*commands)
        self.resolve_with(list(dict.fromkeys(ip for subnet in subnets for ip in subnet["dns_nameservers"])))

    def ask_dhcp(self, subnets: Sequence[Mapping[str, Any]]) -> None:
        """Over IPv6, routes and self-made addresses come from a router's advertisements."""
        if any(subnet["ip_version"] == 4 for subnet in subnets):
            self.dhcp.ask_ipv4()
        modes = {s["ipv6_address_mode"] or s["ipv6_ra_mode"] for s in subnets if s["ip_version"] == 6}
        if modes := modes - {"slaac"}:
            self.dhcp.ask_ipv6(stateless=modes == {"dhcpv6-stateless"})

    def unplug(self) -> None:
        """Undo as much of `plug` as was done."""
        self.node.ovs.delete_port(self.tap)
        self.remove()

    def inject(self, frame: bytes) -> None:
        """Send a frame from a guest in a sandbox."""
        self.node.ovs.appctl("netdev-dummy/receive", self.tap, frame.hex())

    def delivered(self) -> list[bytes]:
        """Every frame that has reached a guest in a sandbox."""
        pcap, frames = self._capture.read_bytes(), []
        offset = _PCAP_HEADER
        while offset + _PCAP_RECORD.size <= len(pcap):
            (length,) = _PCAP_RECORD.unpack_from(pcap, offset)
            start = offset + _PCAP_RECORD.size
            frames.append(pcap[start : start + length])
            offset = start + length
        return frames

    def status(self) -> dict[str, str | None]:
        return super().status() | {"node": self.node.name, "port_id": self.port_id, "interface": self.tap}

    @property
    def _capture(self) -> Path:
        return self.folder / "delivered.pcap"
