"""One packet from host to host: finding the next hop's MAC, the way itself, and what came of it."""

from dataclasses import dataclass, field

from controller.debug.installed_flows import InstalledFlow, Standing
from controller.debug.names import Names
from controller.debug.trace import causes, discovery, hosts
from controller.debug.trace.bridge import Event
from controller.debug.trace.causes import OPERATORS_MATTER, Why
from controller.debug.trace.fabric import Ending, Fabric, Fate
from controller.debug.trace.hosts import Host
from controller.debug.trace.packet import DESTINATION, Packet
from controller.debug.trace.reasons import Scene, explain
from controller.debug.trace.request import TraceRequest
from controller.debug.trace.sources import FlowSource
from controller.debug.trace.tables import Visit
from controller.model.node import Node
from controller.model.port import Port
from controller.model.router import Router
from controller.model.router_port import role_of
from controller.pipeline import fields as f
from controller.pipeline.actions import assign
from controller.pipeline.addresses import address_text
from controller.pipeline.drops import Reason
from controller.pipeline.flow import Flow, Match
from controller.pipeline.reverse_indexes import PORTS_WITH_MAC, addresses_of
from controller.pipeline.tables import LEARNED_NEIGHBOUR
from controller.southbound.openflow.decoder import Foreign

# Each router on the way may have one next hop to learn.
_MOST_NEIGHBOURS = 8
_DRIFT = {
    Standing.MISSING: "lacks a flow that Baryon wants",
    Standing.CHANGED: "has a flow that was changed by hand",
    Standing.STALE: "has a flow that Baryon no longer wants",
    Standing.FOREIGN: "has a flow that is not Baryon's",
}


@dataclass(slots=True)
class Leg:
    """It has either a `receiver`, with the packet as that got it, or a `why`."""

    sender: Host
    packet: Packet
    trail: list[Event] = field(default_factory=list)
    node: Node | None = None
    receiver: Host | None = None
    why: Why | None = None
    # The addresses that were taken to answer on a wire, which no flow can show.
    presumed: list[str] = field(default_factory=list)

    @property
    def visits(self) -> list[Visit]:
        return _visits(self.trail)


class Journey:
    def __init__(self, flows: FlowSource, names: Names, question: TraceRequest) -> None:
        self._names, self._view, self._question = names, flows.view, question
        self._fabric, self._plugins = Fabric(flows), flows.plugins

    async def send(self, sender: Host, packet: Packet, target: Port | None) -> Leg:
        """`target` is the port that should get it, where that is known."""
        leg = Leg(sender, packet.copy(), node=self._fabric.node_of(sender.port))
        leg.why = causes.why_down(self._names, sender.port) if sender.port else None
        if leg.why is None and (mac := await self._resolve(leg, target)):
            leg.packet[f.ETH_SRC], leg.packet[f.ETH_DST] = f.ETH_SRC.parse(sender.mac).value, mac
            for _ in range(_MOST_NEIGHBOURS):
                endings = await self._fabric.carry(sender, leg.packet)
                if not await self._learn_neighbour(leg, endings):
                    break
            await self._conclude(leg, endings, target)
        return leg

    async def _resolve(self, leg: Leg, target: Port | None) -> int | None:
        """The next hop's MAC, asked for as the sender would."""
        names, sender, destination = self._names, leg.sender, leg.packet.address(DESTINATION)
        if (via := hosts.next_hop(self._view, sender, destination)) is None:
            leg.why = causes.why_no_way(names, sender, destination)
            return None
        holder = hosts.holder(self._view, sender.network, via)
        on_link = via == destination
        if on_link and target and target.network_id != sender.network.id and via in addresses_of(target):
            leg.why = causes.why_unjoined(names, self._question, None)
            return None
        endings = await self._fabric.carry(sender, discovery.solicitation(sender, via), holder)
        if mac := discovery.answer(sender, holder, endings):
            leg.presumed += [via] if holder and not holder.port else []
            return mac
        nobody = causes.why_nobody(names, sender.network, via)
        if nobody.reason == "unheard" and endings:
            await self._fail(leg, endings)
        else:
            leg.why = await self._drift(leg, endings) or nobody
        return None

    async def _learn_neighbour(self, leg: Leg, endings: list[Ending]) -> bool:
        """A router's first packet for a new next hop waits while the controller asks for its MAC."""
        for ending in endings:
            last = ending.trail[-1] if ending.fate is Fate.STOPPED else None
            if isinstance(last, Visit) and last.flow and last.flow.reason is Reason.UNKNOWN_NEIGHBOUR:
                network = Scene(self._names, self._question, last).network_of(f.EXIT)
                address = address_text(last.packet[f.ADDRESS])
                holder = network and hosts.holder(self._view, network, address)
                if holder and not (holder.port and causes.why_down(self._names, holder.port)):
                    if await self._fabric.tables.drift_along(_visits(ending.trail)):
                        return False
                    match = Match(network=holder.network.key, address=address)
                    self._fabric.tables.presume(Flow(LEARNED_NEIGHBOUR, match, assign(mac=holder.mac)))
                    leg.presumed += [] if holder.port else [address]
                    return True
        return False

    async def _conclude(self, leg: Leg, endings: list[Ending], target: Port | None) -> None:
        arrivals = [(ending, host) for ending in endings if (host := self._receiver(ending))]
        if not arrivals:
            await self._fail(leg, endings)
            return
        ending, host = max(arrivals, key=lambda arrival: arrival[1].port == target)
        leg.trail, leg.node, leg.packet = ending.trail, ending.node, ending.packet
        if target is None or host.port == target or role_of(target.device_owner) or host.forwards:
            leg.receiver = host
            return
        where = self._names.of(host.port) if host.port else f"the wire of {self._names.of(host.network)}"
        if leg.packet.is_reply or host.network.id == target.network_id:
            why = Why(f"it goes to {where} instead", reason="misdelivered")
        else:
            routers = (self._names.by_key(Router, visit.packet[f.ROUTER]) for visit in leg.visits)
            why = causes.why_unjoined(self._names, self._question, next(filter(None, routers), None))
            why = why._replace(because=f"it goes to {where} instead: {why.because}")
        leg.why = await self._drift(leg, [ending]) or why

    def _receiver(self, ending: Ending) -> Host | None:
        """A host takes only what is for its MAC."""
        address, mac = ending.packet.address(DESTINATION), ending.packet.mac(f.ETH_DST)
        owners = self._view.all(PORTS_WITH_MAC, mac)
        if ending.port in owners and ending.port:
            return hosts.on_port(self._view, ending.port, address)
        if ending.network and not any(port.network_id == ending.network.id for port in owners):
            return Host(ending.network, address, mac)
        return None

    async def _fail(self, leg: Leg, endings: list[Ending]) -> None:
        """The copy that got furthest tells most."""
        names = self._names
        if not endings:
            leg.why = self._why_lost("it is flooded, and no port has its MAC")
            return
        ending = max(endings, key=_reach)
        leg.trail, leg.node = ending.trail, ending.node
        last = leg.visits[-1] if leg.visits else None
        if ending.fate is Fate.NODE_SILENT:
            leg.why = causes.why_silent(names, ending.node)
        elif ending.fate is Fate.UNDERLAY_CUT and ending.peer:
            leg.why = causes.why_cut(names, ending.node, ending.peer)
        elif drift := await self._drift(leg, [ending]):
            leg.why = drift
        elif ending.fate is Fate.LOOPED:
            leg.why = Why("it goes round in a loop", reason="loop")
        elif ending.fate is Fate.STOPPED and last and last.flow and last.flow.reason:
            scene = Scene(names, self._question, last, leg.visits[:-1])
            leg.why = explain(self._plugins, scene, last.flow.reason)
        else:
            leg.why = self._why_lost(_lost(ending, last))

    def _why_lost(self, because: str) -> Why:
        return Why(because if self._names.for_admin else OPERATORS_MATTER, reason="lost")

    async def _drift(self, leg: Leg, endings: list[Ending]) -> Why | None:
        for ending in endings:
            if flow := await self._fabric.tables.drift_along(_visits(ending.trail)):
                leg.trail, leg.node = ending.trail, flow.node
                return self._why_drifted(flow)
        return None

    def _why_drifted(self, flow: InstalledFlow) -> Why:
        if not self._names.for_admin:
            return causes.CLOUD_FAULT
        owner = self._names.by_id(flow.sources[0].origin.resource_id) if flow.sources else None
        because = f"table {flow.table.name} {_DRIFT[flow.standing]}"
        because += f", for {self._names.of(owner)}" if owner else ""
        return Why(because, f"baryon diff {flow.node.name} --repair", "drift")


def _visits(trail: list[Event]) -> list[Visit]:
    return [event for event in trail if isinstance(event, Visit)]


def _reach(ending: Ending) -> tuple[bool, int, bool]:
    return ending.fate is not Fate.FOR_CONTROLLER, len(ending.trail), ending.fate is Fate.NODE_SILENT


def _lost(ending: Ending, last: Visit | None) -> str:
    if ending.fate is not Fate.STOPPED or last is None:
        return "it leaves by a port where nothing takes it"
    if last.flow is None:
        return f"no flow in table {last.table.name} of {last.role.strip('<>')} takes it"
    if last.flow.standing is not Standing.FOREIGN:
        return f"table {last.table.name} sends it nowhere"
    unknown = [action.name for action in last.flow.actions if isinstance(action, Foreign)]
    does = f"uses {unknown[0]}, which a trace cannot follow" if unknown else "drops it"
    return f"a flow of the operator's on {last.role}, with priority {last.flow.priority}, {does}"
