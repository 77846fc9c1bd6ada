"""The bridges and ports that a node should have, and how far its switch has come with them."""

from dataclasses import dataclass, field
from operator import attrgetter

from controller.model.network import TUNNEL_TYPES
from controller.model.node import Node
from controller.model.reports import Interface, Link, Patch, Switch, TunnelPort
from controller.pipeline.values import PASS_PORT, SYNC_PORT
from controller.settings import Settings
from controller.southbound.ovsdb import bfd
from controller.southbound.ovsdb.replica import Replica
from controller.southbound.ovsdb.schema import Row

_TUNNEL_NAME, _MARKING_NAME = "baryon-{}", "baryon-q-{}"
_SYNC_NAME = "snat-sync"
_SCHEMA_OF_3_3 = (8, 5, 0)


@dataclass(frozen=True, slots=True)
class WantedPort:
    bridge: str
    name: str
    type: str
    options: dict[str, str]
    port_id: str | None = None
    # Further columns of its interface.
    columns: dict[str, object] = field(default_factory=dict)


def datapath_of(bridge: Row) -> str:
    return str(bridge.datapath_type or "system")


class Layout:
    """Worked out afresh whenever the node, a bridge or one of Baryon's own ports changes."""

    def __init__(
        self, node: Node, settings: Settings, replica: Replica, root: Row, watch: bfd.BfdConfig
    ) -> None:
        self.node = node
        self.settings = settings
        self.replica = replica
        self.root = root
        self.integration: str = settings.integration_bridge
        self.tunnel: str = settings.tunnel_bridge
        self.datapath_type = node.datapath_type or self._usual_datapath_type()
        self.providers: dict[str, str] = {}  # the usable mappings
        self._mapping_problems: list[str] = []
        for mapping in node.bridge_mappings:
            if fault := self._provider_fault(mapping.bridge):
                self._mapping_problems.append(
                    f"bridge {mapping.bridge} is mapped to '{mapping.physical_network}' but {fault}"
                )
            else:
                self.providers[mapping.physical_network] = mapping.bridge
        self.down_links = frozenset(
            name for name, bridge in self.providers.items() if self._is_cut_off(bridge)
        )
        self.smallest_links = self._smallest_links()
        self.sessions = bfd.sessions(replica, watch.peers)
        self.ports = [*self._wanted_ports(), *self._bfd_ports(watch)]

    def obstacle(self) -> str | None:
        """Why nothing can be set up, if that is so."""
        offered = self.root.datapath_types
        if not offered:
            return "ovs-vswitchd has never run with this database. Start it."
        if self.datapath_type not in offered:
            return (
                f"its Open vSwitch has no '{self.datapath_type}' datapath, only {', '.join(offered)}. "
                f"Choose one with: baryon node set {self.node.name} --datapath-type TYPE"
            )
        for name in (self.integration, self.tunnel):
            if name not in self.replica.bridges and name in self.replica.interfaces:
                return _name_taken(name)
        return None

    def datapath_has_failed(self) -> bool:
        """A switch offers `system` even with no kernel module, and then silently skips its bridges."""
        own_port = self.replica.interfaces.get(self.integration)
        return own_port is not None and not own_port.ofport and self.root.cur_cfg >= self.root.next_cfg

    def is_taken(self, name: str) -> bool:
        """Whether someone else's port or interface has the name of one of ours."""
        exists = name in self.replica.ports or name in self.replica.interfaces
        return exists and name not in self.replica.made_ports

    def problems(self) -> list[str]:
        problems = list(self._mapping_problems)
        for port in self.ports:
            interface = self.replica.interfaces.get(port.name)
            if self.is_taken(port.name):
                problems.append(_name_taken(port.name))
            # A patch port can keep its error after its peer has come back, and work all the same.
            elif interface is not None and interface.error and not _ofport(interface):
                problems.append(
                    f"Open vSwitch cannot make port {port.name} on {port.bridge}: "
                    f"{interface.error[0].rstrip('.')}. See the log of ovs-vswitchd there."
                )
        return problems

    def switch(self) -> Switch | None:
        """None until the patch to the tunnel bridge is numbered. Other ports that failed are left out."""
        tunnel_patch = self._patch(self.tunnel)
        datapath = self.root.datapaths.get(self.datapath_type)
        if tunnel_patch is None or datapath is None:
            return None
        return Switch(
            id=self.node.id,
            tunnel_patch=tunnel_patch,
            tunnel_ports=self._tunnel_ports(_TUNNEL_NAME),
            marking_ports=self._tunnel_ports(_MARKING_NAME),
            provider_patches=tuple(
                (physical_network, patch)
                for physical_network, bridge in sorted(self.providers.items())
                if (patch := self._patch(bridge))
            ),
            capabilities=frozenset(name for name, value in datapath.capabilities.items() if value == "true"),
            datapath_type=self.datapath_type,
            most_recirculations=self._most_recirculations(),
            has_null_snat=self.datapath_type == "system" or self._schema_version() >= _SCHEMA_OF_3_3,
        )

    def _most_recirculations(self) -> int | None:
        if self.datapath_type == "system":
            return None
        return 8 if self._schema_version() > _SCHEMA_OF_3_3 else 6

    def _schema_version(self) -> tuple[int, ...]:
        return tuple(map(int, self.replica.schema.json["version"].split(".")))

    def plugged(self, name: str) -> Interface | None:
        """The interface of that name, if it is a guest's, numbered and on the integration bridge."""
        row = self.replica.interfaces.get(name)
        if row is None or not self.replica.is_on(self.integration, name):
            return None
        port_id, ofport = row.external_ids.get("iface-id", "").strip().lower(), _ofport(row)
        if not port_id or not ofport:
            return None
        node_id = self.node.id
        return Interface(id=f"{node_id}/{name}", node_id=node_id, name=name, port_id=port_id, ofport=ofport)

    def _usual_datapath_type(self) -> str:
        bridges = self.replica.bridges
        mapped = [mapping.bridge for mapping in self.node.bridge_mappings]
        for name in (self.integration, *mapped, *sorted(bridges)):
            if name in bridges:
                return datapath_of(bridges[name])
        return "system" if "system" in self.root.datapath_types else "netdev"

    def _provider_fault(self, name: str) -> str | None:
        bridge = self.replica.bridges.get(name)
        set_type = f"set bridge {name} datapath_type={self.datapath_type}"
        if name in (self.integration, self.tunnel):
            return "is one of Baryon's own. Map a bridge that holds the uplink."
        if bridge is None:
            suffix = "" if self.datapath_type == "system" else f" -- {set_type}"
            return f"does not exist. Create it with: ovs-vsctl add-br {name}{suffix}"
        if datapath_of(bridge) != self.datapath_type:
            return (
                f"is on the {datapath_of(bridge)} datapath, which a patch port from {self.integration} "
                f"cannot reach. Move it with: ovs-vsctl {set_type}"
            )
        return None

    def _is_cut_off(self, bridge: str) -> bool:
        """Whether it has links to a physical network, and each is down."""
        states = [interface.link_state for interface in self._links(bridge)]
        return bool(states) and all("down" in each for each in states)

    def _links(self, bridge: str) -> list[Row]:
        return [
            interface
            for port in self.replica.bridges[bridge].ports
            for interface in port.interfaces
            if port.name not in self.replica.made_ports and interface.type != "internal"
        ]

    def _smallest_links(self) -> dict[str | None, Link]:
        """A userspace datapath ends tunnels at a bridge, but its database does not say at which.

        One that is not mapped is likelier. Of several, the one that carries most counts.
        """
        by_mtu = attrgetter("mtu")
        smallest = {
            name: min(links, key=by_mtu)
            for name, bridge in self.replica.bridges.items()
            if name not in (self.integration, self.tunnel) and datapath_of(bridge) == self.datapath_type
            if (links := [Link(name=each.name, mtu=each.mtu[0]) for each in self._links(name) if each.mtu])
        }
        found: dict[str | None, Link] = {
            wire: smallest[bridge] for wire, bridge in self.providers.items() if bridge in smallest
        }
        unmapped = [link for name, link in smallest.items() if name not in self.providers.values()]
        if smallest and self.datapath_type != "system":
            found[None] = max(unmapped or smallest.values(), key=by_mtu)
        return found

    def _wanted_ports(self) -> list[WantedPort]:
        ports = []
        for bridge in dict.fromkeys((self.tunnel, *self.providers.values())):
            near, far = self._patch_names(bridge)
            ports.append(WantedPort(self.integration, near, "patch", {"peer": far}))
            ports.append(WantedPort(bridge, far, "patch", {"peer": near}))
        for kind in TUNNEL_TYPES:
            ports.append(WantedPort(self.tunnel, _TUNNEL_NAME.format(kind), kind, self._tunnel_options(kind)))
            # A flow cannot set the outer header's DSCP, but it can choose a port that copies the packet's.
            # Two ports must differ in what they receive, and no header has room for this key.
            options = self._tunnel_options(kind)
            options.update(in_key=str(1 << 32), out_key=options.pop("key"), tos="inherit")
            ports.append(WantedPort(self.tunnel, _MARKING_NAME.format(kind), kind, options))
        return ports

    def _tunnel_ports(self, name: str) -> tuple[TunnelPort, ...]:
        return tuple(
            TunnelPort(network_type=kind, name=name.format(kind), ofport=ofport)
            for kind in TUNNEL_TYPES
            if (ofport := self._own_ofport(name.format(kind)))
        )

    def _tunnel_options(self, kind: str, remote_ip: str = "flow", key: str = "flow") -> dict[str, str]:
        options = {"remote_ip": remote_ip, "key": key}
        if self.datapath_type != "dummy":  # a source needs a kernel's local route, and a sandbox has none
            options["local_ip"] = self.node.tunnel_ip
        if kind == "vxlan":
            options["dst_port"] = str(self.settings.vxlan_port)
        return options

    def _bfd_ports(self, watch: bfd.BfdConfig) -> list[WantedPort]:
        """They are on the integration bridge, because a flow can ask only about its own bridge's ports."""

        def port(name: str, remote_ip: str, number: int, **columns: object) -> WantedPort:
            # No network has the key 0, so these take none of the networks' packets.
            options = self._tunnel_options("vxlan", remote_ip, key="0")
            columns["ofport_request"] = [number]
            return WantedPort(self.integration, name, "vxlan", options, columns=columns)

        ports = [
            port(bfd.port_name(peer), peer, number, bfd=bfd.timers(self.settings.gateway_timeout))
            for peer, number in bfd.port_numbers(self.replica, watch.peers).items()
        ]
        if self.node.gateway and watch.peers:
            # It only sends. Beside the pass, it must differ in what it would receive.
            options = self._tunnel_options("vxlan", key="0")
            options.update(in_key=str(2 << 32), out_key=options.pop("key"))
            columns: dict[str, object] = {"ofport_request": [SYNC_PORT]}
            ports.append(WantedPort(self.integration, _SYNC_NAME, "vxlan", options, columns=columns))
        if self.node.gateway and (watch.survivor or not self.sessions):
            ports.append(port(bfd.PASS_NAME, "flow", PASS_PORT))
        return ports

    def _patch_names(self, bridge: str) -> tuple[str, str]:
        return f"{self.integration}-to-{bridge}", f"{bridge}-to-{self.integration}"

    def _patch(self, bridge: str) -> Patch | None:
        near, far = self._patch_names(bridge)
        near_ofport, far_ofport = self._own_ofport(near), self._own_ofport(far)
        if not near_ofport or not far_ofport:
            return None
        return Patch(
            bridge=bridge,
            integration_name=near,
            integration_ofport=near_ofport,
            far_name=far,
            far_ofport=far_ofport,
        )

    def _own_ofport(self, name: str) -> int | None:
        interface = self.replica.interfaces.get(name)
        return _ofport(interface) if interface is not None and name in self.replica.made_ports else None


def _ofport(interface: Row) -> int | None:
    return next((int(number) for number in interface.ofport if number > 0), None)


def _name_taken(name: str) -> str:
    return f"Baryon needs the name {name}, which another port has. Free it with: ovs-vsctl del-port {name}"
