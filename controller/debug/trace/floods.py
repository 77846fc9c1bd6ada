"""A multicast or broadcast packet: who gets a copy, and why another does not."""

import asyncio
from dataclasses import dataclass, field

from controller.debug.names import Names
from controller.debug.trace import causes
from controller.debug.trace.causes import Why
from controller.debug.trace.fabric import Disposition, Fabric, PathEnd
from controller.debug.trace.packet import DESTINATION_PORT, Packet
from controller.debug.trace.paths import PathTracer, TracedPath
from controller.debug.trace.request import TraceRequest
from controller.debug.trace.sources import FlowSource
from controller.debug.trace.tables import Visit
from controller.debug.trace.tunnels import TunnelCheck
from controller.model.network import Network
from controller.model.placement import Attachment
from controller.model.port import TENANT_SERVICE_OWNERS, Port
from controller.pipeline import fields as f
from controller.pipeline.program import Index
from controller.pipeline.values import UDP

# Each costs a dump of its tables.
MOST_NODES = 32
_DHCP_SERVERS = (67, 547)
_ATTACHED = Index(Attachment, lambda attachment: [attachment.network_id])


@dataclass(slots=True)
class Flood:
    # The ways of the copies that arrive. It has a `why` if the packet never gets as far as a flood.
    path: TracedPath
    receivers: list[Port | Network] = field(default_factory=list)
    missed: list[Port] = field(default_factory=list)
    first_miss: TracedPath | None = None
    unfollowed: int = 0


async def follow_flood(
    flows: FlowSource, names: Names, request: TraceRequest, tunnels: TunnelCheck, mac: int
) -> Flood:
    fabric, sender, packet = Fabric(flows), request.sender, request.packet.copy()
    tracer = PathTracer(flows, fabric, names, request)
    packet[f.ETH_SRC], packet[f.ETH_DST] = f.ETH_SRC.parse(sender.mac).value, mac
    flood = Flood(path := TracedPath(sender, packet, node=fabric.node_of(sender.port)))
    if sender.port and (why := causes.why_down(names, sender.port)):
        path.why = why
        return flood

    nodes = {each.id: each.node_id for each in names.view.all(_ATTACHED, sender.network.id)}
    ports = (names.view.need(Port, each) for each in nodes)
    everyone = names.visible(port for port in ports if port != sender.port and _listens(port, packet))
    followed = sorted({nodes[port.id] for port in everyone})[:MOST_NODES]
    audience = [port for port in everyone if nodes[port.id] in followed]
    flood.unfollowed = len(everyone) - len(audience)

    ends = await fabric.carry(sender, packet, audience)
    ids = {port.id for port in audience}
    arrivals = [
        end for end in ends if end.disposition is Disposition.ON_WIRE or (end.port and end.port.id in ids)
    ]
    copies = (TracedPath(sender, packet, end.trail) for end in arrivals)
    losses = list(zip(arrivals, await asyncio.gather(*map(tunnels.cut_short, copies)), strict=True))
    arrivals = [end for end, loss in losses if not loss]
    lost = {end.port.id: loss for end, loss in losses if loss and end.port}
    reached = {each.id: each for end in arrivals if (each := end.port or end.network)}
    flood.receivers = sorted(reached.values(), key=lambda each: (isinstance(each, Network), each.name))
    # The live ones first, whose causes are less plain.
    missed = (port for port in audience if port.id not in reached)
    flood.missed = sorted(missed, key=lambda port: (bool(causes.why_down(names, port)), port.name))
    path.trail = list({id(event): event for end in arrivals for event in end.trail}.values())

    if sender.port and not arrivals and (refusal := _refusal(ends, sender.port)):
        await tracer.fail(path, [refusal])
    elif flood.missed:
        first = flood.missed[0]
        flood.first_miss = lost.get(first.id) or await _why_missed(tracer, fabric, names, path, ends, first)
        path.trail = path.trail or flood.first_miss.trail
    elif not arrivals:
        path.why = Why(f"no other instance is on {names.of(sender.network)} to get it", reason="no_receiver")
    return flood


def _listens(port: Port, packet: Packet) -> bool:
    """The cloud's own ports get copies too, and ignore them."""
    if port.serves_dhcp:
        return packet[f.IP_PROTO] == UDP and packet[DESTINATION_PORT] in _DHCP_SERVERS
    return not (port.trusted or port.device_owner in TENANT_SERVICE_OWNERS)


def _refusal(ends: list[PathEnd], sender: Port) -> PathEnd | None:
    """By the sender's own filters."""
    last = ends[0].trail[-1] if len(ends) == 1 and ends[0].trail else None
    if isinstance(last, Visit) and last.flow and last.flow.reason:
        return ends[0] if last.packet[f.GUEST] == sender.key and last.packet[f.SOURCE] == sender.key else None
    return None


async def _why_missed(
    tracer: PathTracer, fabric: Fabric, names: Names, whole: TracedPath, ends: list[PathEnd], port: Port
) -> TracedPath:
    node = fabric.node_of(port)
    path = TracedPath(whole.sender, whole.packet, node=node, why=causes.why_down(names, port))
    if path.why:
        return path
    if offer := fabric.tables.offers.get(port.key):
        # A flood passes a port by without a word. A packet for that port alone is dropped with a reason.
        alone = offer.packet.copy()
        alone[f.FLOODED] = False
        ends = await fabric.resume(offer, alone)
    await tracer.fail(path, [end for end in ends if node in (end.node, end.peer)] or ends)
    return path
