"""A hypervisor of the lab: Open vSwitch, cabled as an operator would before `baryon node add`."""

import json
from collections.abc import Iterable
from typing import Any

from controller.lab.errors import LabError
from controller.lab.host import Host
from controller.lab.openvswitch import Datapath, OpenVSwitch
from controller.lab.plan import (
    GATEWAYS,
    MANAGEMENT,
    MANAGEMENT_SUBNET,
    PROVIDER_BRIDGES,
    PUBLIC,
    UNDERLAY,
    UNDERLAY_SUBNET,
    Plan,
    Site,
    address_in,
)
from controller.lab.waiting import wait_until
from controller.lab.wires import SILENT, Wires, add_address

INTEGRATION_BRIDGE = "br-int"
UNDERLAY_BRIDGE = "br-phy"
OVSDB_PORT = 6640
# The lowest that Open vSwitch takes. Its conntrack calls a shorter fragment invalid.
SMALLEST_FRAGMENTS = {"v4": 400, "v6": 1280}


class Node(Host):
    """Its end of each wire is an interface with the wire's name."""

    def __init__(self, site: Site, plan: Plan, number: int) -> None:
        super().__init__(site, plan, f"hv{number}")
        self.number = number
        self.gateway = number <= GATEWAYS
        self.management_address = address_in(MANAGEMENT_SUBNET, 100 + number)
        self.tunnel_address = address_in(UNDERLAY_SUBNET, number)
        self.tunnel_ip = str(self.tunnel_address.ip)
        self.tunnel_mac = f"02:00:c6:13:{number >> 8:02x}:{number & 0xFF:02x}"
        self.bridge_mappings = {
            wire: bridge
            for wire, bridge in PROVIDER_BRIDGES.items()
            if wire != PUBLIC or self.gateway or not plan.sandbox
        }
        listen = (
            ("127.0.0.1", plan.ports[f"{self.name}/ovsdb"])
            if plan.sandbox
            else (str(self.management_address.ip), OVSDB_PORT)
        )
        self.ovs = OpenVSwitch(self.folder / "ovs", plan.datapath, self.namespace, listen)
        self.variables = self.ovs.environment

    def build(self, wires: Wires, peers: Iterable["Node"]) -> None:
        self.create()
        bridges = dict(self.bridge_mappings)
        if self.namespace:
            self.namespace.sysctl(SILENT)
            wires.connect(self, MANAGEMENT, MANAGEMENT, str(self.management_address))
            for wire in (UNDERLAY, *bridges):
                wires.connect(self, wire, wire)
        self.ovs.start()
        if self.plan.datapath is Datapath.SYSTEM:
            self.netns.ip(add_address(str(self.tunnel_address), UNDERLAY))
        else:
            # The userspace datapath ends tunnels only at a bridge's own port.
            self._add_bridge(UNDERLAY_BRIDGE, f"other_config:hwaddr={json.dumps(self.tunnel_mac)}")
            self._add_uplink(wires, UNDERLAY, UNDERLAY_BRIDGE)
        for wire, bridge in bridges.items():
            self._add_bridge(bridge)
            self._add_uplink(wires, wire, bridge)
        self._prepare_datapath(peers)

    def start_switch(self, peers: Iterable["Node"]) -> None:
        self.ovs.start()
        self._prepare_datapath(peers)

    def reload_switch(self, peers: Iterable["Node"]) -> None:
        self.ovs.reload()
        self._prepare_datapath(peers)

    def power_off(self) -> None:
        """A dead machine is silent: its kernel neither refuses connections nor forwards."""
        self.processes.kill()
        if self.namespace:
            self.cut(*self._wires)

    def power_on(self, peers: Iterable["Node"]) -> None:
        self.processes.thaw()
        if self.namespace:
            self.mend(*self._wires)
        self.start_switch(peers)

    def cut(self, *wires: str) -> None:
        self.netns.ip(*(f"link set dev {wire} down" for wire in wires))

    def mend(self, *wires: str) -> None:
        self.netns.ip(*(f"link set dev {wire} up" for wire in wires))

    def add_interface(self, name: str, port_id: str, mac: str, *settings: str) -> None:
        """Put an interface on the integration bridge, labelled as Nova labels it."""
        labels = {"iface-id": port_id, "attached-mac": mac, "iface-status": "active"}
        self.ovs.vsctl(
            *("add-port", self._integration_bridge, name, "--", "set", "Interface", name, *settings),
            *(f"external_ids:{key}={json.dumps(value)}" for key, value in labels.items()),
        )

    def registration(self) -> dict[str, Any]:
        """The node as the API takes it."""
        return {
            "name": self.name,
            "ovsdb": self.ovs.ovsdb,
            "tunnel_ip": self.tunnel_ip,
            "gateway": self.gateway,
            "bridge_mappings": [
                {"physical_network": wire, "bridge": bridge} for wire, bridge in self.bridge_mappings.items()
            ],
        }

    def status(self) -> dict[str, str | None]:
        return super().status() | {
            "ovs_rundir": str(self.ovs.folder),
            "ovsdb": self.ovs.ovsdb,
            "tunnel_ip": self.tunnel_ip,
        }

    @property
    def _wires(self) -> tuple[str, ...]:
        return (MANAGEMENT, UNDERLAY, *self.bridge_mappings)

    @property
    def _integration_bridge(self) -> str:
        return self.plan.environment.get("BARYON_INTEGRATION_BRIDGE", INTEGRATION_BRIDGE)

    def _add_bridge(self, name: str, *settings: str) -> None:
        # By this a controller knows a sandbox, whose tunnels cannot be given a source address.
        self.ovs.add_bridge(name, f"datapath_type={self.plan.datapath}", *settings)

    def _add_uplink(self, wires: Wires, wire: str, bridge: str) -> None:
        command = ["add-port", bridge, wire]
        if self.plan.sandbox:
            command += ["--", "set", "Interface", wire, *wires.connect_dummy(self, wire)]
        self.ovs.vsctl(*command)
        if not self.ovs.vsctl("get", "Interface", wire, "ofport").isdecimal():
            needs = "the openvswitch module" if self.plan.datapath is Datapath.SYSTEM else "/dev/net/tun"
            raise LabError(
                f"{self.name}: Open vSwitch could not make {bridge}. The {self.plan.datapath} datapath needs "
                f"{needs} from the kernel. Provide it, or choose another --datapath."
            )

    def _prepare_datapath(self, peers: Iterable["Node"]) -> None:
        """Tell the userspace datapath what it forgets at each start."""
        if self.plan.datapath is Datapath.SYSTEM:
            return
        address = str(self.tunnel_address)
        if self.plan.sandbox:
            self.ovs.appctl("netdev-dummy/ip4addr", UNDERLAY_BRIDGE, address)
            self.ovs.appctl("ovs/route/add", address, UNDERLAY_BRIDGE)
        else:
            self.netns.ip(add_address(address, UNDERLAY_BRIDGE), f"link set dev {UNDERLAY_BRIDGE} up")
        wait_until(self._routes_the_underlay, f"the switch of {self.name} to see its tunnel address")
        # It would drop the first packet to each peer while it asked for the peer's MAC.
        self.ovs.appctl("tnl/neigh/aging", "3600")
        for peer in peers:
            self.ovs.appctl("tnl/neigh/set", UNDERLAY_BRIDGE, peer.tunnel_ip, peer.tunnel_mac)
        for family, size in SMALLEST_FRAGMENTS.items():
            self.ovs.appctl("dpctl/ipf-set-min-frag", family, str(size))

    def _routes_the_underlay(self) -> bool:
        try:
            return UNDERLAY_BRIDGE in self.ovs.appctl("ovs/route/lookup", str(UNDERLAY_SUBNET[-2]))
        except LabError:
            return False
