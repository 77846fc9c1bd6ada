"""A packet and its reply, ending in one sentence."""

from dataclasses import dataclass

from controller.apps.routing.families import FAMILIES
from controller.debug.names import Names, label
from controller.debug.trace.causes import Why
from controller.debug.trace.packet import (
    DESTINATION,
    DESTINATION_PORT,
    MESSAGE_TYPE,
    SOURCE,
    SOURCE_PORT,
    Packet,
)
from controller.debug.trace.paths import PathTracer, TracedPath
from controller.debug.trace.request import TraceRequest, first_packet, read_request
from controller.debug.trace.sources import FlowSource
from controller.debug.trace.steps import TraceStep, steps_of
from controller.model.errors import Unavailable
from controller.model.router_port import role_of
from controller.pipeline.fields import TARGET, TTL, VLAN
from controller.pipeline.indexes import PORTS_WITH_ADDRESS
from controller.pipeline.program import Absent
from controller.pipeline.values import FRESH_TTL, UNTAGGED

_MOST_PROXIES = 4


@dataclass(frozen=True, slots=True)
class Trace:
    question: str
    request: list[TraceStep]
    reply: list[TraceStep]
    delivered: bool
    verdict: str
    # Of a drop: a word for its cause, its node, and the command that would mend it.
    reason: str | None = None
    node: str | None = None
    fix: str | None = None


async def trace(
    flows: FlowSource, names: Names, source: str, target: str, traffic: str, size: int, verbose: bool
) -> Trace:
    try:
        request = read_request(names, source, target, traffic, size)
        out, back = await _follow(flows, names, request, PathTracer(flows, names, request))
        forward, reply = (
            [step for path in paths for step in steps_of(flows, names, path, verbose)]
            for paths in (out, back)
        )
    except Absent:
        raise Unavailable("Something on the packet's way was deleted during the trace. Try again.") from None
    heading, last = _heading(request), (out + back)[-1]
    if last.why is None:
        return Trace(heading, forward, reply, True, _delivery(names, request, out[-1], last))
    node = last.node.name if last.node and names.for_admin else None
    verdict = "The reply is dropped" if reply else "Dropped"
    verdict += f"{f' at {node}' if node else ''} because {last.why.because}"
    verdict += f"; fix it with: {last.why.fix}" if last.why.fix else "."
    return Trace(heading, forward, reply, False, verdict, last.why.reason, node, last.why.fix or None)


async def _follow(
    flows: FlowSource, names: Names, request: TraceRequest, tracer: PathTracer, proxies: int = 0
) -> tuple[list[TracedPath], list[TracedPath]]:
    """The packet's paths and the reply's, up to the first that fails. A proxy on the way adds one of each."""
    there = await tracer.send(request.sender, request.packet, request.target)
    # A router answers a ping by turning it round.
    if there.receiver is None or there.packet.is_echo_reply or there.receiver.forwards:
        return [there], []
    for why_unserved in flows.plugins.every(lambda plugin: plugin.receivers):
        if there.receiver.port and (why := why_unserved(names, there.receiver.port, there.packet)):
            there.why = why
            return [there], []
    out = [there]
    replies: list[TracedPath] = []
    for proxied_to in flows.plugins.every(lambda plugin: plugin.proxies):
        if there.receiver.port and (onward := proxied_to(names, there.receiver.port, there.packet)):
            if proxies == _MOST_PROXIES:
                there.why = Why("it goes round in a loop", reason="loop")
                return out, []
            packet = first_packet(
                onward.sender.address, onward.address, "tcp", onward.port, there.packet.size
            )
            further = TraceRequest(onward.sender, onward.address, None, f"tcp/{onward.port}", packet)
            beyond, replies = await _follow(flows, names, further, tracer, proxies + 1)
            out += beyond
            if (out + replies)[-1].why:
                return out, replies
    back = await tracer.send(there.receiver, _reply_to(there.packet), request.sender.port)
    if back.receiver and not back.receiver.forwards:
        seen, meant = back.packet.address(SOURCE), request.destination
        if seen != meant:
            back.why = Why(f"it comes from {seen}, and the sender waits for {meant}", reason="asymmetric")
    return out, [*replies, back]


def _reply_to(forward: Packet) -> Packet:
    reply = forward.arriving_at(0)
    reply.is_reply, reply[TTL], reply[VLAN] = True, FRESH_TTL, UNTAGGED
    reply[SOURCE], reply[DESTINATION] = forward[DESTINATION], forward[SOURCE]
    if reply.is_icmp:
        reply[MESSAGE_TYPE] = FAMILIES[reply.version].echo_reply
    else:
        reply[SOURCE_PORT], reply[DESTINATION_PORT] = forward[DESTINATION_PORT], forward[SOURCE_PORT]
    return reply


def _heading(request: TraceRequest) -> str:
    sender, target = request.sender, request.target
    source = f"{label(sender.port)} ({sender.address})" if sender.port else sender.address
    destination = f"{label(target)} ({request.destination})" if target else request.destination
    return f"{request.traffic} from {source} to {destination}"


def _delivery(names: Names, request: TraceRequest, there: TracedPath, last: TracedPath) -> str:
    assert there.receiver
    if there.packet.is_echo_reply:
        holders = names.view.all(PORTS_WITH_ADDRESS, request.destination)
        owners = (each for each in holders if role_of(each.device_owner))
        passed = {visit.packet[TARGET] for visit in there.visits}
        owner = max(owners, key=lambda port: port.key in passed)
        return f"Delivered to {names.of(owner)}, which answers."
    at = f" on {there.node.name}" if there.node and names.for_admin else ""
    port, address = there.receiver.port, there.receiver.address
    if there.receiver.forwards:
        return (
            f"Delivered to {names.of(port)}{at}, the next hop for {address}; the rest is up to that instance."
        )
    if (back := last.receiver) and back.forwards:
        hop = f"{names.of(back.port)}, the next hop for {back.address}"
        return f"Delivered to {names.of(port)}{at}. The reply goes to {hop}; the rest is up to that instance."
    if port:
        return f"Delivered to {names.of(port)}{at}, and the reply comes back."
    presumed = f", provided that {there.presumed[-1]} answers there" if there.presumed else ""
    wire = f"the physical network of {names.of(there.receiver.network)}"
    return f"Delivered to {wire}{at}{presumed}, and a reply would come back."
