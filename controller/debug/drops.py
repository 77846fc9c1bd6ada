"""The packets that the switches really dropped, from the counters of the flows that drop."""

from collections import Counter
from dataclasses import dataclass
from functools import partial

from controller.debug.installed_flows import FlowIdentifier
from controller.debug.names import Names, label
from controller.engine.window import Window
from controller.model.node import Node
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.model.router_port import role_of
from controller.pipeline.drops import DropReason, Reason
from controller.pipeline.indexes import INTERFACES_BY_PORT
from controller.southbound.openflow import decoder, messages


@dataclass(frozen=True, slots=True)
class DropCounter:
    """One flow's counter."""

    node: str
    role: str
    key: bytes
    reason: DropReason
    port: Port | None
    packets: int


@dataclass(frozen=True, slots=True)
class DropCount:
    reason: str
    explanation: str
    node: str
    port: str | None
    port_id: str | None
    packets: int


@dataclass(frozen=True, slots=True)
class Drops:
    drops: list[DropCount]
    unreachable: list[str]


async def read_drops(window: Window) -> tuple[list[DropCounter], list[str]]:
    """Also the names of the nodes that do not answer."""
    return await window.from_each(window.nodes, partial(_read_node, window, FlowIdentifier(window)))


async def _read_node(window: Window, identifier: FlowIdentifier, node: Node) -> list[DropCounter]:
    """A switch counts a packet on both sides of a size check, so the controller counts those too big."""
    oversized = window.oversized(node)
    readings = [DropCounter(node.name, "", b"", Reason.TOO_BIG, None, oversized)] if oversized else []
    for role, link in window.links(node).items():
        dump = await window.ask(node, link.dump_drops())
        async for dumped in window.paced(messages.dumped_flows(dump)):
            if not (packets := decoder.read_counters(dumped.statistics)[0]):
                continue
            flow = identifier.installed(node, role, dumped)
            if flow.reason and flow.reason is not Reason.TOO_BIG:
                port = window.view.get(Port, flow.sources[0].origin.resource_id)
                readings.append(DropCounter(node.name, role, flow.key, flow.reason, port, packets))
    return readings


async def count_drops(window: Window, names: Names, port: Port | None) -> Drops:
    """A tenant is told of no node."""
    nodes = window.nodes if port is None else _nodes_of(window, names, port)
    readings, unreachable = await window.from_each(nodes, partial(_read_node, window, FlowIdentifier(window)))
    totals = Counter[tuple[DropReason, str, str | None, str | None]]()
    for each in readings:
        if port is None or (each.port and each.port.id == port.id):
            name, port_id = (_port_label(names, each.port), each.port.id) if each.port else (None, None)
            totals[each.reason, each.node if names.for_admin else "", name, port_id] += each.packets
    counts = [
        DropCount(reason.name.lower(), reason.value, node, name, port_id, packets)
        for (reason, node, name, port_id), packets in totals.most_common()
    ]
    return Drops(counts, unreachable if names.for_admin else ["the port's node"] * bool(unreachable))


def _nodes_of(window: Window, names: Names, port: Port) -> list[Node]:
    """Only a router's port has flows where it is not plugged."""
    if role_of(port.device_owner) and names.for_admin:
        return window.nodes
    view = window.view
    ids = {each.node_id for each in view.all(INTERFACES_BY_PORT, port.id)}
    ids |= {attachment.node_id} if (attachment := view.get(Attachment, port.id)) else set()
    return [node for each in sorted(ids) if (node := view.get(Node, each))]


def _port_label(names: Names, port: Port) -> str:
    """A router's port seldom has a name."""
    if port.name or not role_of(port.device_owner):
        return label(port)
    return f"{names.of(names.by_id(port.device_id))} on {names.of(names.by_id(port.network_id))}"
