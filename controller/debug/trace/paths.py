"""One packet from host to host: finding the next hop's MAC, the way itself, and what came of it."""

from dataclasses import dataclass, field

from controller.debug.installed_flows import FlowState, InstalledFlow
from controller.debug.names import Names
from controller.debug.trace import causes, claims, discovery, hosts
from controller.debug.trace.bridge import Trail
from controller.debug.trace.causes import OPERATORS_MATTER, Why
from controller.debug.trace.fabric import Disposition, Fabric, PathEnd
from controller.debug.trace.hosts import Host
from controller.debug.trace.packet import DESTINATION, Packet
from controller.debug.trace.reasons import Scene, explain
from controller.debug.trace.request import TraceRequest
from controller.debug.trace.sources import FlowSource
from controller.debug.trace.tables import Visit
from controller.model.network import Network
from controller.model.node import Node
from controller.model.port import TENANT_SERVICE_OWNERS, Port
from controller.model.router import Router
from controller.model.router_port import role_of
from controller.pipeline import fields as f
from controller.pipeline.actions import assign
from controller.pipeline.addresses import address_text
from controller.pipeline.drops import Reason
from controller.pipeline.flow import Flow, Match
from controller.pipeline.indexes import FLOW_MACS, addresses_of
from controller.pipeline.tables import LEARNED_NEIGHBOUR
from controller.southbound.openflow.decoder import Foreign

# Each router on the way may have one next hop to learn.
_MOST_NEIGHBOURS = 8
_DRIFT = {
    FlowState.MISSING: "lacks a flow that Baryon wants",
    FlowState.CHANGED: "has a flow that was changed by hand",
    FlowState.STALE: "has a flow that Baryon no longer wants",
    FlowState.FOREIGN: "has a flow that is not Baryon's",
}


@dataclass(slots=True)
class TracedPath:
    """It has either a `receiver`, with the packet as that got it, or a `why`."""

    sender: Host
    packet: Packet
    trail: Trail = field(default_factory=list)
    node: Node | None = None
    receiver: Host | None = None
    why: Why | None = None
    # What a receiver that forwards does with it, if that is known.
    onward: str = ""
    # The addresses that were taken to answer on a wire, which no flow can show.
    presumed: list[str] = field(default_factory=list)

    @property
    def visits(self) -> list[Visit]:
        return _visits(self.trail)


class PathTracer:
    def __init__(self, flows: FlowSource, fabric: Fabric, names: Names, request: TraceRequest) -> None:
        self._names, self._view, self._request = names, flows.view, request
        self._fabric, self._plugins = fabric, flows.plugins

    async def send(self, sender: Host, packet: Packet, target: Port | None) -> TracedPath:
        """`target` is the port that should get it, where that is known."""
        path = TracedPath(sender, packet.copy(), node=self._fabric.node_of(sender.port))
        path.why = causes.why_down(self._names, sender.port) if sender.port else None
        if path.why is None and (mac := await self._resolve(path, target)):
            path.packet[f.ETH_SRC], path.packet[f.ETH_DST] = f.ETH_SRC.parse(sender.mac).value, mac
            for _ in range(_MOST_NEIGHBOURS):
                ends = await self._fabric.carry(sender, path.packet)
                if not await self._learn_neighbour(path, ends, target):
                    break
            await self._conclude(path, ends, target)
        return path

    async def _resolve(self, path: TracedPath, target: Port | None) -> int | None:
        """The next hop's MAC, asked for as the sender would."""
        names, sender, destination = self._names, path.sender, path.packet.address(DESTINATION)
        if (via := self._fabric.next_hop(sender, destination)) is None:
            path.why = causes.why_no_way(names, sender, destination)
            return None
        holder = self._holder(path, sender.network, via, target)
        on_link = via == destination
        if on_link and target and target.network_id != sender.network.id and via in addresses_of(target):
            path.why = causes.why_unjoined(names, self._request, None)
            return None
        question = discovery.solicitation(hosts.asking(self._view, sender), via)
        ends = await self._fabric.ask(sender, question, [holder.port] if holder and holder.port else [])
        if mac := discovery.answer(sender, holder, ends):
            path.presumed += [via] if holder and not holder.port else []
            return mac
        nobody = causes.why_nobody(names, sender.network, via)
        if nobody.reason == "unheard" and ends:
            await self.fail(path, ends)
        else:
            path.why = await self._drift(path, ends) or nobody
        return None

    def _holder(self, path: TracedPath, network: Network, address: str, target: Port | None) -> Host | None:
        is_used = path.packet.is_reply and address == self._request.sender.address
        return hosts.holder(self._view, network, address, target if is_used else None)

    async def _learn_neighbour(self, path: TracedPath, ends: list[PathEnd], target: Port | None) -> bool:
        """A router's first packet for a new next hop waits while the controller asks for its MAC."""
        for end in ends:
            last = end.trail[-1] if end.disposition is Disposition.STOPPED else None
            if isinstance(last, Visit) and last.flow and last.flow.reason is Reason.UNKNOWN_NEIGHBOUR:
                network = Scene(self._names, self._request, last).network_of(f.EXIT)
                address = address_text(last.packet[f.ADDRESS])
                holder = network and self._holder(path, network, address, target)
                if holder and not (holder.port and causes.why_down(self._names, holder.port)):
                    if await self._fabric.tables.drift_along(_visits(end.trail)):
                        return False
                    match = Match(network=holder.network.key, address=address)
                    self._fabric.tables.presume(Flow(LEARNED_NEIGHBOUR, match, assign(mac=holder.mac)))
                    path.presumed += [] if holder.port else [address]
                    return True
        return False

    async def _conclude(self, path: TracedPath, ends: list[PathEnd], target: Port | None) -> None:
        arrivals = [(end, host) for end in ends if (host := self._receiver(end))]
        if not arrivals:
            await self.fail(path, ends)
            return
        end, host = max(arrivals, key=lambda arrival: arrival[1].port == target)
        path.trail, path.node, path.packet = end.trail, end.node, end.packet
        if target is None or host.forwards or _passes_on(target, path) or self._is_for(host, target):
            path.receiver = host
            if host.forwards and host.port:
                self._ask_forwarders(path, host.port)
            return
        where = (
            self._names.of(host.port)
            if host.port
            else f"the physical network of {self._names.of(host.network)}"
        )
        if path.packet.is_reply or host.network.id == target.network_id:
            why = Why(f"it goes to {where} instead", reason="misdelivered")
        else:
            routers = (self._names.by_key(Router, visit.packet[f.ROUTER]) for visit in path.visits)
            why = causes.why_unjoined(self._names, self._request, next(filter(None, routers), None))
            why = why._replace(because=f"it goes to {where} instead: {why.because}")
        path.why = await self._drift(path, [end]) or why

    def _ask_forwarders(self, path: TracedPath, port: Port) -> None:
        for forwarder in self._plugins.every(lambda plugin: plugin.forwarders):
            if isinstance(said := forwarder(self._names, port, path.packet), Why):
                path.receiver, path.why = None, said
            elif said:
                path.onward = said

    def _is_for(self, host: Host, target: Port) -> bool:
        port = host.port
        return port is not None and (
            port == target or claims.stands_in(self._view, port, target, host.address)
        )

    def _receiver(self, end: PathEnd) -> Host | None:
        """A host takes only what is for its MAC."""
        address, mac = end.packet.address(DESTINATION), end.packet.mac(f.ETH_DST)
        owners = hosts.ports_with_mac(self._view, mac)
        if end.port in owners and end.port:
            return hosts.on_port(self._view, end.port, address)
        is_ours = self._view.find(FLOW_MACS, mac)
        if end.disposition is Disposition.UPLINK_LOST:
            return None
        if end.network and not (is_ours or any(port.network_id == end.network.id for port in owners)):
            return Host(end.network, address, mac)
        return None

    async def fail(self, path: TracedPath, ends: list[PathEnd]) -> None:
        """The copy that got furthest tells most."""
        names = self._names
        if not ends:
            path.why = self._why_lost("it is flooded, and no port has its MAC")
            return
        end = max(ends, key=_reach)
        path.trail, path.node = end.trail, end.node
        last = path.visits[-1] if path.visits else None
        if end.disposition is Disposition.NODE_SILENT:
            path.why = causes.why_silent(names, end.node)
        elif end.disposition is Disposition.UNDERLAY_CUT and end.peer:
            path.why = causes.why_cut(names, end.node, end.peer)
        elif end.disposition is Disposition.UPLINK_LOST and end.network:
            path.why = causes.why_no_uplink(names, end.node, end.network)
        elif end.disposition is Disposition.RECIRCULATED_TOO_OFTEN:
            path.why = causes.why_too_deep(names, end.packet.recirculations)
        elif end.link:
            path.why = causes.why_too_big(names, end.link)
        elif drift := await self._drift(path, [end]):
            path.why = drift
        elif end.disposition is Disposition.LOOPED:
            path.why = Why("it goes round in a loop", reason="loop")
        elif end.disposition is Disposition.STOPPED and last and last.flow and last.flow.reason:
            scene = Scene(names, self._request, last, path.visits[:-1])
            path.why = explain(self._plugins, scene, last.flow.reason)
        else:
            path.why = self._why_lost(_lost(end, last))

    def _why_lost(self, because: str) -> Why:
        return Why(because if self._names.for_admin else OPERATORS_MATTER, reason="lost")

    async def _drift(self, path: TracedPath, ends: list[PathEnd]) -> Why | None:
        for end in ends:
            if flow := await self._fabric.tables.drift_along(_visits(end.trail)):
                path.trail, path.node = end.trail, flow.node
                return self._why_drifted(flow)
        return None

    def _why_drifted(self, flow: InstalledFlow) -> Why:
        if not self._names.for_admin:
            return causes.CLOUD_FAULT
        owner = self._names.by_id(flow.sources[0].origin.resource_id) if flow.sources else None
        because = f"table {flow.table.name} {_DRIFT[flow.standing]}"
        because += f", for {self._names.of(owner)}" if owner else ""
        return Why(because, f"baryon diff {flow.node.name} --repair", "drift")


def _visits(trail: Trail) -> list[Visit]:
    return [event for event in trail if isinstance(event, Visit)]


def _passes_on(target: Port, path: TracedPath) -> bool:
    """Whether flows stand for the port, and take its packets further."""
    was_met = any(visit.packet[f.TARGET] == target.key for visit in path.visits)
    return bool(role_of(target.device_owner)) or (target.device_owner in TENANT_SERVICE_OWNERS and was_met)


def _reach(end: PathEnd) -> tuple[bool, int, bool]:
    how = end.disposition
    return (
        how is not Disposition.FOR_CONTROLLER,
        len(end.trail),
        how is Disposition.NODE_SILENT or bool(end.link),
    )


def _lost(end: PathEnd, last: Visit | None) -> str:
    if end.disposition is not Disposition.STOPPED or last is None:
        return "it leaves by a port where nothing takes it"
    if last.flow is None:
        return f"no flow in table {last.table.name} of {last.role.strip('<>')} takes it"
    if last.flow.standing is not FlowState.FOREIGN:
        return f"table {last.table.name} sends it nowhere"
    unknown = [action.name for action in last.flow.actions if isinstance(action, Foreign)]
    does = f"uses {unknown[0]}, which a trace cannot follow" if unknown else "drops it"
    return f"a flow of the operator's on {last.role}, with priority {last.flow.priority}, {does}"
