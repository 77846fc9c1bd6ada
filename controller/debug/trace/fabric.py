"""What lies between the bridges: patch ports, tunnels and the providers' wires."""

from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from ipaddress import IPv4Address

from controller.debug.trace.bridge import Egress, SimulatedBridge, Trail
from controller.debug.trace.conntrack import Conntrack
from controller.debug.trace.hosts import Host, next_hop, ports_with_mac, stranger, subnet_with
from controller.debug.trace.packet import DESTINATION, Packet
from controller.debug.trace.sources import FlowSource
from controller.debug.trace.tables import Presumed, Tables, Visit
from controller.debug.underlay import SmallLink, is_cut, small_link
from controller.engine.window import NodeSilent
from controller.model.gateway import UpstreamSilence
from controller.model.network import Network
from controller.model.node import Node
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.model.reports import Patch, Switch
from controller.pipeline import fields as f
from controller.pipeline.actions import NORMAL
from controller.pipeline.health import lost_uplink
from controller.pipeline.indexes import FLOW_MACS, NETWORK_ON_WIRE, NETWORKS_BY_KEY, NODE_AT
from controller.pipeline.ports import port_behind, way_in
from controller.pipeline.table import Bridge
from controller.pipeline.values import UNTAGGED, tagged

# More than a TTL allows, at three bridges a node.
_MOST_BRIDGES = 1000
_FIRST_RESERVED_PORT = 0xFFFFFF00


class Disposition(Enum):
    RECEIVED = auto()
    ON_WIRE = auto()
    FOR_CONTROLLER = auto()
    STOPPED = auto()
    LOOPED = auto()
    # It left by a port that leads to nothing that Baryon knows.
    ASTRAY = auto()
    NODE_SILENT = auto()
    UNDERLAY_CUT = auto()
    UPLINK_LOST = auto()
    TOO_BIG_FOR_LINK = auto()
    RECIRCULATED_TOO_OFTEN = auto()


@dataclass(slots=True)
class PathEnd:
    disposition: Disposition
    node: Node
    packet: Packet
    trail: Trail
    port: Port | None = None
    network: Network | None = None
    # The far end of a tunnel that loses it.
    peer: Node | None = None
    link: SmallLink | None = None


@dataclass(slots=True)
class _Arrival:
    node: Node
    role: str
    packet: Packet
    trail: Trail


class Fabric:
    def __init__(self, flows: FlowSource, tables: Tables | None = None) -> None:
        self._flows, self._view = flows, flows.view
        self.tables, self._conntrack = tables or Tables(flows), Conntrack()
        self._asked: dict[Hashable, tuple[list[PathEnd], tuple[Presumed, ...]]] = {}
        self._next_hops: dict[Hashable, str | None] = {}

    def start_over(self, way: int) -> None:
        """Forget the packets so far, and give each hash its outcome of that number."""
        self.tables.start_over(way)
        self._conntrack = Conntrack()

    async def resume(self, visit: Visit, packet: Packet) -> list[PathEnd]:
        """Where another packet would stop on that bridge, from that table on."""
        bridge = SimulatedBridge(self.tables, self._conntrack, visit.node, visit.role)
        result = await bridge.run(packet, [], visit.table)
        return [PathEnd(Disposition.STOPPED, visit.node, packet, each) for each in result.stopped]

    def node_of(self, port: Port | None) -> Node | None:
        attachment = self._view.get(Attachment, port.id) if port else None
        return self._view.get(Node, attachment.node_id) if attachment else None

    async def carry(self, sender: Host, packet: Packet, wanted: Sequence[Port] = ()) -> list[PathEnd]:
        """Where the copies of a packet end. A flood is followed only to the nodes of `wanted`."""
        pending: deque[_Arrival | PathEnd] = deque(self._start(sender, packet, wanted))
        ends: list[PathEnd] = []
        crossed = 0
        while pending:
            if isinstance(arrival := pending.popleft(), PathEnd):
                ends.append(arrival)
                continue
            try:
                pending += await self._cross(arrival, wanted)
            except NodeSilent:
                ends.append(PathEnd(Disposition.NODE_SILENT, arrival.node, arrival.packet, arrival.trail))
            if (crossed := crossed + 1) == _MOST_BRIDGES:
                return [PathEnd(Disposition.LOOPED, arrival.node, arrival.packet, arrival.trail)]
        return ends

    def next_hop(self, sender: Host, destination: str) -> str | None:
        key = (sender.port or sender.network).id, sender.towards, destination
        if key not in self._next_hops:
            self._next_hops[key] = next_hop(self._view, sender, destination)
        return self._next_hops[key]

    async def ask(self, sender: Host, question: Packet, wanted: Sequence[Port]) -> list[PathEnd]:
        """`carry`, for a question after a neighbour, which many packets have in common."""
        place = (sender.port or sender.network).id
        key = place, question.bits, self.tables.presumed, *(each.id for each in wanted)
        if key not in self._asked:
            self._asked[key] = await self.carry(sender, question, wanted), self.tables.presumed
        ends, self.tables.presumed = self._asked[key]
        return ends

    def _start(self, sender: Host, packet: Packet, wanted: Sequence[Port]) -> Iterator[_Arrival | PathEnd]:
        if sender.port is None:
            packet = packet.copy()
            packet[f.VLAN] = tagged(vlan) if (vlan := sender.network.segmentation_id) else UNTAGGED
            yield from self._off_wire(sender.network, packet, [], wanted, None)
        elif node := self.node_of(sender.port):
            if way := way_in(self._view, sender.port.id, node.id):
                packet = packet.arriving_at(way[0])
                packet[f.VLAN] = way[1]
                yield _Arrival(node, Bridge.INTEGRATION, packet, [])
            else:
                yield PathEnd(Disposition.NODE_SILENT, node, packet, [])

    async def _cross(self, arrival: _Arrival, wanted: Sequence[Port]) -> list[_Arrival | PathEnd]:
        node, role, packet = arrival.node, arrival.role, arrival.packet
        if not packet[f.IN_PORT]:
            packet[f.IN_PORT] = await self._uplink(node, role)
        bridge = SimulatedBridge(self.tables, self._conntrack, node, role)
        result = await bridge.run(packet.copy(), arrival.trail)
        if result.looped:
            return [PathEnd(Disposition.LOOPED, node, packet, arrival.trail)]
        onward: list[_Arrival | PathEnd] = []
        onward += [PathEnd(Disposition.STOPPED, node, packet, each) for each in result.stopped]
        for asked in result.for_controller:
            onward.append(PathEnd(Disposition.FOR_CONTROLLER, node, asked, arrival.trail))
        most = self._switch(node).most_recirculations
        for output, trail in result.sent:
            if most and output.packet.recirculations > most:
                onward.append(PathEnd(Disposition.RECIRCULATED_TOO_OFTEN, node, output.packet, trail[:-1]))
            elif role == Bridge.INTEGRATION:
                onward.append(self._from_integration(output, trail))
            elif role == Bridge.TUNNEL:
                onward += self._from_tunnel_bridge(output, trail, wanted, flooded=len(result.sent) > 1)
            else:
                onward += self._from_provider(output, trail, wanted)
        return onward

    def _from_integration(self, output: Egress, trail: Trail) -> _Arrival | PathEnd:
        node, packet, switch = output.node, output.packet, self._switch(output.node)
        for patch in (switch.tunnel_patch, *(patch for _, patch in switch.provider_patches)):
            if patch.integration_ofport == output.ofport:
                role = Bridge.TUNNEL if patch is switch.tunnel_patch else patch.bridge
                return _Arrival(node, role, packet.arriving_at(patch.far_ofport), trail)
        if port := port_behind(self._view, node.id, output.ofport, packet[f.VLAN]):
            return PathEnd(Disposition.RECEIVED, node, packet, trail, port)
        return PathEnd(Disposition.ASTRAY, node, packet, trail)

    def _from_tunnel_bridge(
        self, output: Egress, trail: Trail, wanted: Sequence[Port], flooded: bool
    ) -> Iterator[_Arrival | PathEnd]:
        node, packet, switch = output.node, output.packet, self._switch(output.node)
        if output.ofport == (patch := switch.tunnel_patch).far_ofport:
            yield _Arrival(node, Bridge.INTEGRATION, packet.arriving_at(patch.integration_ofport), trail)
            return
        kind = switch.tunnel_type(output.ofport)
        peer = next(iter(self._view.all(NODE_AT, str(IPv4Address(packet[f.TUNNEL_DST])))), None)
        if peer and (flooded or packet.is_multicast) and peer not in self._nodes_for(packet, wanted):
            return
        far = self._view.get(Switch, peer.id) if peer else None
        far_ports = far.tunnel_ports if far else ()
        ofport = next((each.ofport for each in far_ports if each.network_type == kind), None)
        network = next(iter(self._view.all(NETWORKS_BY_KEY, packet[f.NETWORK])), None)
        if peer and is_cut(self._view, node, peer):
            yield PathEnd(Disposition.UNDERLAY_CUT, node, packet, trail, peer=peer)
        elif peer and network and (link := small_link(self._view, network, packet.size, node, peer)):
            yield PathEnd(Disposition.TOO_BIG_FOR_LINK, link.node, packet, trail, peer=peer, link=link)
        elif peer and ofport:
            arrived = packet.arriving_at(ofport)
            arrived[f.TUNNEL_KEY], arrived[f.TUNNEL_DST] = packet[f.TUNNEL_KEY], packet[f.TUNNEL_DST]
            arrived.recirculations = 1  # to leave the tunnel
            arrived[f.TUNNEL_SRC] = int(IPv4Address(node.tunnel_ip))
            yield _Arrival(peer, Bridge.TUNNEL, arrived, trail)
        elif peer and not far:
            yield PathEnd(Disposition.NODE_SILENT, peer, packet, trail)
        else:
            yield PathEnd(Disposition.ASTRAY, node, packet, trail)

    def _from_provider(
        self, output: Egress, trail: Trail, wanted: Sequence[Port]
    ) -> Iterator[_Arrival | PathEnd]:
        node, packet = output.node, output.packet
        physnet, patch = self._provider(node, output.role)
        inward = output.ofport == NORMAL and packet[f.IN_PORT] != patch.far_ofport
        if inward or output.ofport == patch.far_ofport:
            yield _Arrival(node, Bridge.INTEGRATION, packet.arriving_at(patch.integration_ofport), trail)
            return
        networks = self._view.all(NETWORK_ON_WIRE, (physnet, packet[f.VLAN] & ~tagged(0)))
        for network in networks:
            if lost_uplink(self._view, node.id, network) or self._is_for_silent_upstream(network, packet):
                yield PathEnd(Disposition.UPLINK_LOST, node, packet, trail, network=network)
            elif link := small_link(self._view, network, packet.size, node):
                yield PathEnd(Disposition.TOO_BIG_FOR_LINK, node, packet, trail, link=link)
            else:
                yield PathEnd(Disposition.ON_WIRE, node, packet, trail, network=network)
                yield from self._off_wire(network, packet, trail, wanted, node)
        if not networks:
            yield PathEnd(Disposition.ASTRAY, node, packet, trail)

    def _is_for_silent_upstream(self, network: Network, packet: Packet) -> bool:
        silence = self._view.get(UpstreamSilence, network.id)
        if not (silence and silence.for_all) or packet.is_multicast or packet[f.ARP_OP]:
            return False
        macs = (stranger(self._view, network, each).mac for each in silence.addresses)
        address = packet.address(DESTINATION)
        is_beyond = address in silence.addresses or not subnet_with(self._view, network.id, address)
        return is_beyond and packet.mac(f.ETH_DST) in macs

    def _off_wire(
        self, network: Network, packet: Packet, trail: Trail, wanted: Sequence[Port], sender: Node | None
    ) -> Iterator[_Arrival | PathEnd]:
        physnet = network.physical_network or ""
        for node in self._nodes_for(packet, wanted):
            if (switch := self._view.get(Switch, node.id)) is None:
                yield PathEnd(Disposition.NODE_SILENT, node, packet, trail)
            elif lost_uplink(self._view, node.id, network):
                yield PathEnd(Disposition.UPLINK_LOST, node, packet, trail, network=network)
            elif link := small_link(self._view, network, packet.size, node):
                yield PathEnd(Disposition.TOO_BIG_FOR_LINK, node, packet, trail, link=link)
            elif node != sender and (patch := dict(switch.provider_patches).get(physnet)):
                arrived = packet.arriving_at(0)
                arrived.recirculations = 0
                yield _Arrival(node, patch.bridge, arrived, trail)

    def _nodes_for(self, packet: Packet, wanted: Sequence[Port]) -> list[Node]:
        """Where a frame that every node gets is of use."""
        if packet.is_multicast:
            ports = wanted
        elif node_ids := self._view.find(FLOW_MACS, packet.mac(f.ETH_DST)):
            return [self._view.need(Node, each) for each in node_ids]
        else:
            ports = ports_with_mac(self._view, packet.mac(f.ETH_DST))
        return list({node.id: node for port in ports if (node := self.node_of(port))}.values())

    async def _uplink(self, node: Node, role: str) -> int:
        """The first port of a provider bridge that is not Baryon's. Its operator's flows may ask for it."""
        ofports = await self._flows.ofports(node, role)
        _, patch = self._provider(node, role)
        return min(
            (each for each in ofports if each != patch.far_ofport and each < _FIRST_RESERVED_PORT), default=0
        )

    def _provider(self, node: Node, role: str) -> tuple[str, Patch]:
        return next(each for each in self._switch(node).provider_patches if each[1].bridge == role)

    def _switch(self, node: Node) -> Switch:
        return self._view.need(Switch, node.id)
