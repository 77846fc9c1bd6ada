"""The links between hosts: management, the underlay, and one for each provider network."""

import json

from controller.lab.host import Host
from controller.lab.namespace import Namespace
from controller.lab.openvswitch import OpenVSwitch
from controller.lab.plan import MANAGEMENT, PROVIDER_BRIDGES, UNDERLAY, Plan, Site
from controller.lab.processes import run

# For a namespace that only carries others' frames: its own stack adds none, and answers for no
# address but on the interface that has it.
SILENT = {
    "ipv6/conf/default/disable_ipv6": 1,
    "ipv4/conf/all/arp_ignore": 1,
    "ipv4/conf/all/rp_filter": 1,
    "ipv4/ip_forward": 0,
}


def add_cable(near: Namespace, near_end: str, far: Namespace, far_end: str, *near_options: str) -> None:
    """Join two namespaces. The far end is left down."""
    near.ip(
        f"link add name {near_end} {' '.join(near_options)} type veth peer name {far_end} netns {far.name}",
        f"link set dev {near_end} up",
    )
    # The userspace datapath would forward a checksum that the kernel left for a card to fill in.
    run(*near.prefix, "ethtool", "--offload", near_end, "tx", "off")


class Wires(Host):
    """A switch for each link, under the link's name: Linux bridges, or in a sandbox one more Open vSwitch."""

    def __init__(self, site: Site, plan: Plan) -> None:
        super().__init__(site, plan, "wires")
        self._hub = OpenVSwitch(self.folder / "ovs")

    def create(self) -> None:
        super().create()
        if self.plan.sandbox:
            self._hub.start()
            for wire in (UNDERLAY, *PROVIDER_BRIDGES):
                self._hub.add_bridge(wire)
            return
        self.netns.sysctl(SILENT)
        for wire in (MANAGEMENT, UNDERLAY, *PROVIDER_BRIDGES):
            # Promiscuous, so that a capture on the bridge sees all that crosses the wire.
            self.netns.ip(
                f"link add name {wire} type bridge mcast_snooping 0", f"link set dev {wire} promisc on up"
            )

    def connect(self, host: Host, wire: str, interface: str, *addresses: str) -> None:
        """Give a host in a namespace an interface on the wire."""
        socket = socket_name(host, wire)
        add_cable(host.netns, interface, self.netns, socket)
        self.netns.ip(f"link set dev {socket} master {wire} up")
        host.netns.ip(*(add_address(address, interface) for address in addresses))

    def connect_dummy(self, host: Host, wire: str) -> list[str]:
        """The settings of a dummy interface that is on the wire."""
        socket = socket_name(host, wire)
        path = self._hub.folder / socket
        self._hub.vsctl(
            *("add-port", wire, socket, "--", "set", "Interface", socket),
            *("type=dummy", f"options:pstream={json.dumps(f'punix:{path}')}"),
        )
        return ["type=dummy", f"options:stream={json.dumps(f'unix:{path}')}"]


def add_address(address: str, interface: str) -> str:
    """The `ip` command for an address that can be used at once."""
    return f"address replace {address} dev {interface}" + (" nodad" if ":" in address else "")


def socket_name(host: Host, wire: str) -> str:
    return f"{host.name}-{wire[:3]}"  # an interface's name ends at 15 characters
