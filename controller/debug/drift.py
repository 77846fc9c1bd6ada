"""Where the switches differ from what is wanted."""

from dataclasses import dataclass

from controller.debug.installed_flows import FlowIdentifier, FlowState, InstalledFlow
from controller.debug.names import Names
from controller.debug.wording import FlowLine, describe
from controller.engine.nodes.bridges import OWN_BRIDGES, in_order
from controller.engine.nodes.reconciler import Difference, compare
from controller.engine.window import Window
from controller.model.node import Node
from controller.pipeline.audience import LEASED_METERS, Meter, Pool, resource_of
from controller.pipeline.table import Bridge
from controller.planner.leases import LEASE_AT
from controller.southbound.openflow import messages
from controller.southbound.openflow.bridge import BridgeLink
from controller.southbound.openflow.encoder import in_our_order


@dataclass(frozen=True, slots=True)
class Drift:
    node: str
    bridge: str
    # "flow", "group" or "meter".
    kind: str
    standing: FlowState
    what: str
    # As the switch holds it, or else as it is wanted.
    flow: FlowLine | None = None

    @property
    def identity(self) -> tuple[str, ...]:
        return self.node, self.bridge, self.standing, self.what


@dataclass(frozen=True, slots=True)
class Comparison:
    in_step: bool
    differences: list[Drift]
    repaired: list[Drift]
    unreachable: list[str]


async def find_drift(window: Window, nodes: list[Node], repair: bool) -> Comparison:
    async def on_node(node: Node) -> list[Drift]:
        links = window.links(node)
        return [
            each for role in in_order(links) for each in await _on_bridge(window, node, role, links[role])
        ]

    async def still_there(node: Node) -> list[Drift]:
        before = {each.identity for each in found}
        return [each for each in await on_node(node) if each.identity in before]

    async def after_repair(node: Node) -> list[Drift]:
        await window.repair(node)
        return await still_there(node)

    found, unreachable = await window.from_each(nodes, on_node)
    repaired = []
    # A change on its way to a switch differs too, but not twice.
    for look_again in (still_there, after_repair) if repair else (still_there,):
        drifted = {each.node for each in found}
        if differing := [node for node in nodes if node.name in drifted]:
            await window.converge()
            left, lost = await window.from_each(differing, look_again)
            if look_again is after_repair:
                kept = {each.identity for each in left}
                repaired = [each for each in found if each.identity not in kept and each.node not in lost]
            found, unreachable = left, unreachable + lost
    return Comparison(not (found or unreachable), found, repaired, unreachable)


async def _on_bridge(window: Window, node: Node, role: str, link: BridgeLink) -> list[Drift]:
    names, found = Names(window.view, window.plugins.registry), []
    for flow in await _flows(window, node, role, link):
        line = describe(names, flow, link.name)
        what = f"{line.table} priority={line.priority} {line.match}"
        found.append(Drift(node.name, link.name, "flow", flow.standing, what, line))
    if role in OWN_BRIDGES:
        for number in await window.ask(node, link.groups()):
            found.append(Drift(node.name, link.name, "group", FlowState.FOREIGN, f"group {number}"))
    if role == Bridge.INTEGRATION:
        held = await window.ask(node, link.meters())
        wanted = {meter.number: meter for meter in window.wants(node).meters}
        for number in sorted({number for number, _ in held.items() ^ wanted.items()}):
            other = FlowState.CHANGED if number in held else FlowState.MISSING
            standing = other if number in wanted else FlowState.FOREIGN
            found.append(Drift(node.name, link.name, "meter", standing, _meter(names, node, number, wanted)))
    return found


def _meter(names: Names, node: Node, number: int, wanted: dict[int, Meter]) -> str:
    for lease in names.view.all(LEASE_AT, (node.id, Pool.METER, number - LEASED_METERS)):
        if meter := wanted.get(number):
            owner = names.of(names.by_id(resource_of(lease.owner)))
            return f"meter {number}, which holds {owner} to {meter.rate_text}"
    return f"meter {number}"


async def _flows(window: Window, node: Node, role: str, link: BridgeLink) -> list[InstalledFlow]:
    dump = await window.ask(node, link.dump(only_ours=role not in OWN_BRIDGES))
    difference, identifier = Difference(), FlowIdentifier(window)
    async for _ in window.paced(compare(window.wants(node).tables[role].flows(), dump, difference)):
        pass
    missing, unwanted = {entry.key: entry for entry in difference.adds}, set(difference.deletes)
    found = []
    if missing or unwanted:
        async for dumped in window.paced(messages.dumped_flows(dump)):
            changed = missing.pop(in_our_order(dumped.key), None)
            if changed or dumped.key in unwanted:
                found.append(identifier.installed(node, role, dumped))
    return found + [identifier.missing(node, entry) async for entry in window.paced(missing.values())]
