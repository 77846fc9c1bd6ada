"""The state of the whole cloud, and the usual mistakes in setting one up."""

import json
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import combinations
from operator import attrgetter

from controller.debug.names import Names, add_node_command
from controller.debug.outages import outages
from controller.debug.underlay import describe_cut, describe_silence, is_cut, small_links
from controller.engine.reports import EngineStatus, NodeStatus
from controller.engine.statuses import errors_in
from controller.engine.window import Window
from controller.model.gateway import BfdReport, DownLinks, UpstreamSilence
from controller.model.network import Network
from controller.model.node import Node, reaches
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.model.reports import Interface
from controller.model.shim import Namespace, NamespaceState, Shim
from controller.pipeline.health import is_dead, lost_uplink
from controller.pipeline.indexes import INTERFACES_BY_PORT
from controller.pipeline.old_bridges import JOINS
from controller.pipeline.ports import is_bound_to_no_node
from controller.pipeline.program import View
from controller.southbound.ovsdb.keeper import DEFAULT_ZONE_LIMIT
from controller.turns import in_parts, paced, take_turn

_MOST_NAMES = 10


@dataclass(frozen=True, slots=True)
class NodeOverview(NodeStatus):
    enabled: bool
    drained: bool


@dataclass(frozen=True, slots=True)
class ShimOverview:
    name: str
    connected: bool
    namespaces: int
    # Those that do not run as they are wanted now.
    behind: int
    enabled: bool
    drained: bool


@dataclass(frozen=True, slots=True)
class Overview(EngineStatus):
    nodes: Sequence[NodeOverview]
    shims: list[ShimOverview]
    outages: list[str]
    mistakes: list[str]
    # They need no operator now: a tenant's trouble, or a limit of the nodes' software.
    notices: list[str]


async def overview(window: Window) -> Overview:
    """The view may move on meanwhile."""
    names, status = Names(window.view, window.plugins.registry), window.status()
    errors = [
        f"{names.of(resource)} ({id_}): {reason}" if (resource := names.by_id(id_)) else f"{id_}: {reason}"
        async for id_, reason in paced(errors_in(window.view).items())
    ]
    reports, reported = {each.name: each for each in status.nodes}, attrgetter(*NodeStatus.__slots__)
    nodes = [
        NodeOverview(*reported(reports[each.name]), enabled=each.admin_state_up, drained=each.drained)  # type: ignore[misc]
        async for each in paced(window.nodes)
        if each.name in reports  # a pass under way may have taken it away
    ]
    shown = {each.name: getattr(status, each.name) for each in fields(status)}
    shown.update(nodes=nodes, errors=errors)
    return Overview(
        **shown,
        shims=await shim_overviews(window),
        outages=await outages(window, status),
        mistakes=await find_mistakes(window, status),
        notices=[*_unlimited(window), *window.notices],
    )


async def find_mistakes(window: Window, status: EngineStatus) -> list[str]:
    """Nodes report what is wrong with their bridges themselves."""
    names = Names(window.view, window.plugins.registry)
    mistakes = [*window.problems, *(problem for node in status.nodes for problem in node.problems)]
    mistakes += [each async for each in _misplugged(window, names)]
    mistakes += [each async for each in _stranded(window, names)]
    nodes, networks = window.nodes, window.every(Network)
    for found in (
        _other_settings(window),
        _without_gateway(names, nodes, networks),
        _unmapped(names, nodes, networks),
        _cut_off(window.view, nodes),
        _lost_uplinks(window, names),
        small_links(window.view, nodes, networks, window.settings.underlay_mtu),
    ):
        await take_turn()
        mistakes += found
    return mistakes


async def shim_overviews(window: Window) -> list[ShimOverview]:
    namespaces = window.every(Namespace)
    current = {state.id for state in window.every(NamespaceState) if state.current}
    wanted = Counter(each.node_id for each in namespaces)
    await take_turn()
    behind = Counter(each.node_id for each in namespaces if each.id not in current)
    shims = {shim.node_id: shim for shim in window.every(Shim)}
    return [
        ShimOverview(
            node.name,
            node.id in window.shims.streams,
            wanted[node.id],
            behind[node.id],
            shim.admin_state_up,
            node.drained,
        )
        for node in window.nodes
        if (shim := shims.get(node.id))
    ]


def _other_settings(window: Window) -> Iterator[str]:
    """They may differ while they are changed one process at a time, so none refuses to run."""
    ours = json.loads(window.settings.cloud_wide)
    for other in window.running_controllers:
        for name, theirs in json.loads(other.settings).items():
            if ours.get(name, theirs) != theirs:
                yield (
                    f"{other.rest} has {name} = {json.dumps(theirs)}, but the leader has "
                    f"{json.dumps(ours[name])}. Give both the same, and restart the one that you change."
                )


async def _misplugged(window: Window, names: Names) -> AsyncIterator[str]:
    port_of, attachment_of = window.view.records[Port].get, window.view.records[Attachment].get
    hosts = {node.id: node.name for node in window.every(Node)}
    async for interfaces in in_parts(window.every(Interface)):
        for each in interfaces:
            port, attachment = port_of(each.port_id), attachment_of(each.port_id)
            is_home = attachment and attachment.node_id == each.node_id
            if not (is_home and port and port.host_id == hosts.get(each.node_id)):
                for mistake in _about_interface(names, each.id):
                    yield mistake


def _about_interface(names: Names, interface_id: str) -> Iterator[str]:
    view = names.view
    if (interface := view.get(Interface, interface_id)) is None or JOINS.keys(interface):
        return
    node, port = view.need(Node, interface.node_id).name, view.get(Port, interface.port_id)
    attachment = view.get(Attachment, interface.port_id)
    if port is None:
        yield (
            f"{node}: interface {interface.name} has the iface-id {interface.port_id!r}, "
            "which is no port's. "
            f"Correct it, or remove it with: ovs-vsctl del-port {interface.name}"
        )
    elif attachment and attachment.node_id != interface.node_id:
        yield (
            f"{node}: {names.of(port)} is plugged here as {interface.name}, but lives on "
            f"{view.need(Node, attachment.node_id).name}. Unless it is migrating, unplug it here."
        )
    elif port.host_id and port.host_id.lower() != node.lower():
        yield (
            f"{node}: {names.of(port)} is plugged here, but bound to {port.host_id!r}. "
            f"Bind it here with: openstack port set --host {node} {names.word(port)}"
        )


async def _stranded(window: Window, names: Names) -> AsyncIterator[str]:
    """Those that are plugged on some node count as misplugged."""
    by_host: dict[str, list[Port]] = defaultdict(list)
    known = {"", *(node.name for node in window.every(Node))}
    async for ports in in_parts(window.every(Port)):
        for port in [each for each in ports if each.host_id not in known]:
            if is_bound_to_no_node(window.view, port) and not window.view.find(INTERFACES_BY_PORT, port.id):
                by_host[port.host_id.lower()].append(port)
    for host, (first, *others) in sorted(by_host.items()):
        verb = f"and {len(others)} more are" if others else "is"
        yield (
            f"No node is called {host!r}, but {names.of(first)} {verb} bound to it. "
            f"Add it with: {add_node_command(host)}"
        )


def _cut_off(view: View, nodes: list[Node]) -> Iterator[str]:
    missing_some = [node for node in nodes if (report := view.get(BfdReport, node.id)) and report.down]
    for one, other in combinations(missing_some, 2):
        if is_cut(view, one, other):
            yield f"{one.name}: {describe_cut(one, other)}. Check the links and firewalls between them."


def _lost_uplinks(window: Window, names: Names) -> Iterator[str]:
    view = window.view
    for links in window.every(DownLinks):
        node = view.get(Node, links.id)
        for mapping in node.bridge_mappings if node and not is_dead(view, node.id) else ():
            if node and mapping.physical_network in links.physical_networks:
                yield (
                    f"{node.name}: every link of {mapping.bridge} is down, so it does not reach the physical "
                    f"network {mapping.physical_network}. Check its cables."
                )
    for silence in window.every(UpstreamSilence):
        if network := view.get(Network, silence.id):
            if silence.for_all:
                yield f"On {names.of(network)}, {describe_silence(silence)}, so no router is moved. Check it."
            for node in filter(None, (view.get(Node, each) for each in sorted(silence.node_ids))):
                links_down = view.get(DownLinks, node.id)
                if not (links_down and network.physical_network in links_down.physical_networks):
                    cause = lost_uplink(view, node.id, network)
                    yield f"{node.name} {cause}. Check its switch port for {names.of(network)}."


def _unlimited(window: Window) -> Iterator[str]:
    if nodes := [node.name for node in window.nodes if window.has_unlimited_zones(node)]:
        more = f" and {len(nodes) - _MOST_NAMES} more" if len(nodes) > _MOST_NAMES else ""
        yield (
            f"{', '.join(nodes[:_MOST_NAMES])}{more}: connections_per_port and connections_per_router are "
            "not enforced, so one project can fill the conntrack table. Upgrade to Open vSwitch 3.3. "
            "Or, whenever ovs-vswitchd starts, run: ovs-appctl dpctl/ct-set-limits default=N; "
            f"and say so with: ovs-vsctl set Open_vSwitch . external_ids:{DEFAULT_ZONE_LIMIT}=N"
        )


def _unmapped(names: Names, nodes: list[Node], networks: list[Network]) -> Iterator[str]:
    mapped = sorted({each.physical_network for node in nodes for each in node.bridge_mappings})
    for network in (each for each in networks if each.physical_network and not each.external):
        if not any(reaches(node, network) for node in nodes):
            yield (
                f"No node maps the physical network of {names.of(network)}. "
                f"Nodes map: {', '.join(mapped) or 'nothing'}. "
                f"Map it with: baryon node set NODE --bridge-mapping {network.physical_network}:BRIDGE"
            )


def _without_gateway(names: Names, nodes: list[Node], networks: list[Network]) -> Iterator[str]:
    gateways = [node for node in nodes if node.gateway]
    for network in (each for each in networks if each.external):
        able = [node for node in gateways if reaches(node, network)]
        if not able:
            mapping = (
                f" --bridge-mapping {network.physical_network}:BRIDGE" if network.physical_network else ""
            )
            yield (
                f"The external {names.of(network)} has no gateway node. "
                f"Make one with: baryon node set NODE --gateway{mapping}"
            )
        elif all(is_dead(names.view, node.id) for node in able):
            dead = ", ".join(node.name for node in able)
            yield f"Every gateway node of the external {names.of(network)} is dead: {dead}."
