"""A packet's way, as the few things that happened to it. A tenant is told only those that are its own."""

from dataclasses import dataclass, field, replace
from ipaddress import IPv4Address
from typing import Literal

from controller.debug.names import Names, label
from controller.debug.trace.bridge import Egress, TraceEvent, Translation
from controller.debug.trace.packet import DESTINATION, DESTINATION_PORT, SOURCE, SOURCE_PORT, Packet
from controller.debug.trace.paths import TracedPath
from controller.debug.trace.sources import FlowSource
from controller.debug.trace.tables import Visit
from controller.debug.wording import FlowLine, describe
from controller.model.declaration import KINDS
from controller.model.reports import Switch
from controller.model.resource import Resource
from controller.model.router import Router
from controller.pipeline import fields as f
from controller.pipeline.indexes import NODE_AT
from controller.pipeline.ports import port_behind
from controller.pipeline.table import Bridge
from controller.pipeline.values import tagged
from controller.plugin import Plugins

# A loop repeats itself.
_MOST_STEPS = 24


@dataclass(frozen=True, slots=True)
class Named:
    kind: str
    id: str
    name: str

    @classmethod
    def of(cls, resource: Resource) -> "Named":
        return cls(KINDS[type(resource)].singular, resource.id, label(resource))


@dataclass(frozen=True, slots=True)
class TraceStep:
    # Empty for a tenant, and outside.
    node: str
    text: str
    # The flows that matched since the step before, if they were asked for.
    flows: list[FlowLine] = field(default_factory=list)
    kind: Literal["send", "table", "translate", "output", "end"] = "end"
    # Those that the text names, in its order.
    resources: list[Named] = field(default_factory=list)
    # For an admin: the table that acted, and the packet's addresses afterwards.
    table: str | None = None
    source: str | None = None
    destination: str | None = None


def steps_of(source: FlowSource, names: Names, path: TracedPath, verbose: bool) -> list[TraceStep]:
    sender, visits, names = path.sender, path.visits, names.noting()
    origin = visits[0].node.name if visits and sender.port and names.for_admin else ""
    who = names.of(sender.port) if sender.port else f"{sender.address}, outside,"
    steps = [TraceStep(origin, f"{who} sends it on {names.of(sender.network)}", [], "send", _named(names))]
    flows: list[FlowLine] = []
    node = origin
    for event in path.trail:
        if isinstance(event, Visit) and names.for_admin:
            node = event.node.name
            if verbose and event.flow:
                bridge = source.bridge_name(event.node, event.role)
                flows += [describe(names, flow, bridge) for flow in (*event.clauses, event.flow)]
        names = names.noting()
        if text := _tell(source.plugins, names, event):
            steps.append(_with_details(TraceStep(node, text, flows, resources=_named(names)), names, event))
            flows = []
    if flows:
        steps.append(TraceStep(node, "it goes no further", flows))
    if len(steps) > _MOST_STEPS:
        return [*steps[:_MOST_STEPS], TraceStep("", f"and {len(steps) - _MOST_STEPS} steps more")]
    return steps


def _named(names: Names) -> list[Named]:
    return [Named.of(each) for each in names.noted or ()]


def _with_details(step: TraceStep, names: Names, event: TraceEvent) -> TraceStep:
    if isinstance(event, Translation):
        step, packet = replace(step, kind="translate"), event.after
    else:
        step, packet = replace(step, kind="table" if isinstance(event, Visit) else "output"), event.packet
    if not names.for_admin:
        return step
    table = event.table.name if isinstance(event, Visit) else None
    return replace(step, table=table, source=packet.address(SOURCE), destination=packet.address(DESTINATION))


def _tell(plugins: Plugins, names: Names, event: TraceEvent) -> str:
    if isinstance(event, Translation):
        return _translation(names, event)
    if isinstance(event, Egress):
        return _output(names, event)
    return next(filter(None, (tell(names, event) for tell in plugins.every(lambda p: p.narrators))), "")


def _translation(names: Names, event: Translation) -> str:
    def end(packet: Packet, address: f.Field, port: f.Field) -> str:
        moved = event.before[port] != event.after[port]
        return packet.address(address) + (f":{packet[port]}" if moved else "")

    router = names.by_key(Router, event.before[f.ROUTER])
    for word, address, port in (
        ("source", SOURCE, SOURCE_PORT),
        ("destination", DESTINATION, DESTINATION_PORT),
    ):
        before, after = (end(packet, address, port) for packet in (event.before, event.after))
        if before != after and router and names.sees(router):
            return f"{names.of(router)} translates its {word} {before} to {after}"
    return ""


def _output(names: Names, output: Egress) -> str:
    view, packet = names.view, output.packet
    if output.role == Bridge.INTEGRATION:
        port = port_behind(view, output.node.id, output.ofport, packet[f.VLAN])
        tag = f", tagged with VLAN {packet[f.VLAN] & ~tagged(0)}" if packet[f.VLAN] else ""
        return f"{names.of(port)} receives it{tag}" if port else ""
    if not names.for_admin:
        return ""
    switch = view.need(Switch, output.node.id)
    if output.role == Bridge.TUNNEL:
        address = str(IPv4Address(packet[f.TUNNEL_DST]))
        peer = next((node.name for node in view.all(NODE_AT, address)), address)
        kind = switch.tunnel_type(output.ofport)
        return f"{kind} tunnel {packet[f.TUNNEL_KEY]} carries it to {peer}" if kind else ""
    physnet, patch = next(each for each in switch.provider_patches if each[1].bridge == output.role)
    wire = f"physical network {physnet}" + (f", VLAN {packet[f.VLAN] & ~tagged(0)}" if packet[f.VLAN] else "")
    return (
        f"{output.role} {'puts it on' if packet[f.IN_PORT] == patch.far_ofport else 'takes it from'} {wire}"
    )
