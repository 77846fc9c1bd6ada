"""A packet and its reply, ending in one sentence."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from controller.debug.names import Names, label
from controller.debug.trace.causes import Why
from controller.debug.trace.claims import claimants, is_fixed
from controller.debug.trace.drop_site import drop_site
from controller.debug.trace.fabric import Fabric
from controller.debug.trace.floods import follow_flood
from controller.debug.trace.hosts import Host, Proxied, group_mac
from controller.debug.trace.outside import keep_to_own
from controller.debug.trace.packet import (
    DESTINATION,
    SOURCE,
)
from controller.debug.trace.paths import PathTracer, TracedPath
from controller.debug.trace.request import TraceRequest, read_request
from controller.debug.trace.sources import FlowSource
from controller.debug.trace.steps import Named, TraceStep, steps_of
from controller.debug.trace.traffic import Traffic, first_packet, reply_to
from controller.debug.trace.tunnels import TunnelCheck
from controller.model.errors import Unavailable
from controller.model.network import Network
from controller.model.port import Port
from controller.model.router_port import role_of
from controller.model.shim import Namespace
from controller.pipeline.fields import TARGET
from controller.pipeline.indexes import PORTS_WITH_ADDRESS
from controller.pipeline.program import Absent
from controller.pipeline.values import TCP

_MOST_PROXIES = 4
_MOST_WAYS = 16
_MOST_NAMED = 8

# A packet's paths and its reply's, up to the first that fails. A proxy on the way adds one of each.
_Way = tuple[list[TracedPath], list[TracedPath]]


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
    # The ports that get the packet, or may by a hash. A network stands for the hosts on its physical one.
    receivers: list[Named] = field(default_factory=list)
    # Whether a hash drops only some connections, or a multicast reaches only some ports.
    partial: bool = False
    # The port, router or network that drops it.
    dropped_at: Named | None = None
    # False where it cannot be known whether the packet arrives. Then it is not `delivered`.
    certain: bool = True


async def trace(
    flows: FlowSource,
    names: Names,
    source: str,
    target: str,
    traffic: str,
    size: int,
    verbose: bool,
    from_address: str = "",
    tunnels: TunnelCheck | None = None,
) -> Trace:
    """Without `tunnels`, the underlay is taken to work."""
    tunnels = tunnels or TunnelCheck(names, None)
    try:
        request = read_request(names, source, target, traffic, size, from_address)
        mac = group_mac(flows.view, request.sender.network.id, request.destination)
        if mac is not None:
            return await _trace_flood(flows, names, request, tunnels, mac, verbose)
        return await _trace_unicast(flows, names, request, tunnels, verbose)
    except Absent:
        raise Unavailable("Something on the packet's way was deleted during the trace. Try again.") from None


async def follow_ways(
    flows: FlowSource, names: Names, request: TraceRequest, fabric: Fabric, most: int = _MOST_WAYS
) -> list[_Way]:
    """Each that a hash may choose."""
    tracer, ways = PathTracer(flows, fabric, names, request), list[_Way]()
    while len(ways) < min(fabric.tables.ways, most):
        fabric.start_over(len(ways))
        ways.append(await _follow(flows, names, request, tracer))
    return ways


async def _trace_unicast(
    flows: FlowSource, names: Names, request: TraceRequest, tunnels: TunnelCheck, verbose: bool
) -> Trace:
    """It shows the first way that fails."""
    ways = await follow_ways(flows, names, request, Fabric(flows))
    keep_to_own(names, request, [path for out, back in ways for path in out + back])
    ways = [await _through_tunnels(tunnels, *way) for way in ways]
    failed = [(out, back) for out, back in ways if (out + back)[-1].why]
    out, back = (failed or ways)[0]
    forward, reply = (
        [step for path in paths for step in steps_of(flows, names, path, verbose)] for paths in (out, back)
    )
    reached = (paths[-1] for paths, _ in ways if not paths[-1].why)
    receivers = _named(names, (_end_of(names, request, path) for path in reached))
    told, last = Trace(_heading(request), forward, reply, True, "", receivers=receivers), (out + back)[-1]
    if not failed:
        return replace(told, verdict=_delivery(names, request, out[-1], last))
    words = f"The reply is {_fate(last)}" if reply else _fate(last).capitalize()
    if partial := len(failed) < len(ways):
        words += f", on {len(failed)} of the {len(ways)} ways that a hash chooses from,"
    return _dropped(names, request, replace(told, partial=partial), last, words)


async def _through_tunnels(tunnels: TunnelCheck, out: list[TracedPath], back: list[TracedPath]) -> _Way:
    paths = out + back
    for place, path in enumerate(paths):
        if not path.why and (lost := await tunnels.cut_short(path)):
            paths = [*paths[:place], lost]
            break
    return paths[: len(out)], paths[len(out) :]


def _fate(path: TracedPath) -> str:
    return "dropped" if path.why and path.why.certain else "unconfirmed"


def _dropped(names: Names, request: TraceRequest, told: Trace, path: TracedPath, words: str) -> Trace:
    assert path.why
    node, why = path.node.name if path.node and names.for_admin else None, path.why
    verdict = f"{words}{f' at {node}' if node else ''} because {why.because}"
    verdict += f"; fix it with: {why.fix}" if why.fix else "."
    told = replace(told, dropped_at=drop_site(names, request, path), certain=why.certain)
    return replace(told, delivered=False, verdict=verdict, reason=why.reason, node=node, fix=why.fix or None)


async def _trace_flood(
    flows: FlowSource, names: Names, request: TraceRequest, tunnels: TunnelCheck, mac: int, verbose: bool
) -> Trace:
    flood = await follow_flood(flows, names, request, tunnels, mac)
    steps = steps_of(flows, names, flood.path, verbose)
    told = Trace(_heading(request), steps, [], True, "", receivers=_named(names, flood.receivers))
    if flood.path.why:
        return _dropped(names, request, told, flood.path, "Dropped")
    verdict = f"Delivered to {_listing(names, flood.receivers)}." if flood.receivers else ""
    verdict += f" {flood.unfollowed} ports on further nodes were not tried." if flood.unfollowed else ""
    if not flood.missed:
        return replace(told, verdict=verdict)
    assert flood.first_miss
    fate = _fate(flood.first_miss)
    verdict += f" It does not reach {_listing(names, flood.missed)}."
    verdict += f" For {names.of(flood.missed[0])} it is {fate}"
    words = verdict.strip() if flood.receivers else fate.capitalize()
    told = _dropped(names, request, told, flood.first_miss, words)
    return replace(told, delivered=bool(flood.receivers), partial=bool(flood.receivers))


def _listing(names: Names, ends: Sequence[Port | Network]) -> str:
    *first, last = [
        names.of(each) if isinstance(each, Port) else f"the physical network of {names.of(each)}"
        for each in ends[:_MOST_NAMED]
    ] + ([f"{len(ends) - _MOST_NAMED} more"] if ends[_MOST_NAMED:] else [])
    return f"{', '.join(first)} and {last}" if first else last


def _named(names: Names, ends: Iterable[Port | Network]) -> list[Named]:
    return list({each.id: Named.of(each) for each in names.visible(ends)}.values())


async def _follow(
    flows: FlowSource, names: Names, request: TraceRequest, tracer: PathTracer, proxies: int = 0
) -> _Way:
    there = await tracer.send(request.sender, request.packet, request.target)
    # A router answers a ping by turning it round.
    if there.receiver is None or there.packet.is_echo_reply or there.receiver.forwards:
        return [there], []
    beyond: list[TracedPath] = []
    replies: list[TracedPath] = []
    if port := there.receiver.port:
        receivers = flows.plugins.every(lambda plugin: plugin.receivers)
        there.why = next(
            filter(None, (why_unserved(names, port, there.packet) for why_unserved in receivers)), None
        )
        proxied = flows.plugins.every(lambda plugin: plugin.proxies)
        tries = [] if there.why else [each for find in proxied for each in find(names, port, there.packet)]
        if tries and proxies == _MOST_PROXIES:
            there.why = Why("it goes round in a loop", reason="loop")
        if there.why:
            return [there], []
        if tries:
            beyond, replies = await _proxy(flows, names, tries, there.packet.size, tracer, proxies + 1)
            if (beyond + replies)[-1].why:
                return [there, *beyond], replies
    back = await tracer.send(there.receiver, reply_to(there.packet), request.sender.port)
    if back.receiver and not _is_astray(request, back.receiver):
        seen, meant = back.packet.address(SOURCE), request.destination
        if seen != meant:
            back.why = Why(f"it comes from {seen}, and the sender waits for {meant}", reason="asymmetric")
    return [there, *beyond], [*replies, back]


async def _proxy(
    flows: FlowSource, names: Names, tries: list[Proxied], size: int, tracer: PathTracer, proxies: int
) -> _Way:
    """The first try that works, or else the first."""
    failed = []
    for onward in tries:
        packet = first_packet(onward.sender.address, onward.address, Traffic(TCP, onward.port), size)
        request = TraceRequest(onward.sender, onward.address, None, f"tcp/{onward.port}", packet)
        out, back = await _follow(flows, names, request, tracer, proxies)
        if not (out + back)[-1].why:
            return out, back
        failed.append((out, back))
        if proxies > 1:  # in a chain, the tries would multiply
            break
    return failed[0]


def _is_astray(request: TraceRequest, replys_receiver: Host) -> bool:
    """Whether another instance than the sender gets the reply, to pass it on."""
    return replys_receiver.forwards and replys_receiver.port != request.sender.port


def _end_of(names: Names, request: TraceRequest, there: TracedPath) -> Port | Network:
    assert there.receiver
    if not there.packet.is_echo_reply:
        return there.receiver.port or there.receiver.network
    holders = names.view.all(PORTS_WITH_ADDRESS, request.destination)
    passed = {visit.packet[TARGET] for visit in there.visits}
    return max((each for each in holders if role_of(each.device_owner)), key=lambda port: port.key in passed)


def _heading(request: TraceRequest) -> str:
    sender, target = request.sender, request.target
    source = f"{label(sender.port)} ({sender.address})" if sender.port else sender.address
    destination = f"{label(target)} ({request.destination})" if target else request.destination
    return f"{request.traffic} from {source} to {destination}"


def _onward(path: TracedPath) -> str:
    address = path.packet.address(DESTINATION)
    return (
        f"where {path.onward}"
        if path.onward
        else f"the next hop for {address}; the rest is up to that instance"
    )


def _condition(names: Names, receiver: Host) -> str:
    """Only an instance knows whether it holds an address that is not its port's own."""
    port, address = receiver.port, receiver.address
    if port is None or is_fixed(port, address) or names.view.get(Namespace, port.id):
        return ""
    others = [each for each in names.visible(claimants(names.view, port.network_id, address)) if each != port]
    return f", provided that it holds {address}" + (f" (as {_listing(names, others)} may)" if others else "")


def _delivery(names: Names, request: TraceRequest, there: TracedPath, last: TracedPath) -> str:
    assert there.receiver
    if there.packet.is_echo_reply:
        return f"Delivered to {names.of(_end_of(names, request, there))}, which answers."
    at = f" on {there.node.name}" if there.node and names.for_admin else ""
    port = there.receiver.port
    if there.receiver.forwards:
        return f"Delivered to {names.of(port)}{at}, {_onward(there)}."
    at += _condition(names, there.receiver)
    end = names.of(port) if port else f"the physical network of {names.of(there.receiver.network)}"
    if (back := last.receiver) and _is_astray(request, back):
        return f"Delivered to {end}{at}. The reply goes to {names.of(back.port)}, {_onward(last)}."
    if port:
        return f"Delivered to {names.of(port)}{at}, and the reply comes back."
    presumed = f", provided that {there.presumed[-1]} answers there" if there.presumed else ""
    return f"Delivered to {end}{at}{presumed}, and a reply would come back."
