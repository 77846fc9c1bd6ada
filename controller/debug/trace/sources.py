"""Where a trace gets its flows: from the switches, or from a planner."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from itertools import chain
from typing import Protocol, TypeVar

from controller.debug.installed_flows import Plan, table_at
from controller.engine.nodes.bridges import OWN_BRIDGES
from controller.engine.window import NodeSilent, Window
from controller.model.node import Node
from controller.model.reports import Switch
from controller.pipeline.actions import NORMAL, Output
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import View
from controller.pipeline.table import Bridge
from controller.planner.digest import ORIGIN
from controller.planner.entries import Entry
from controller.planner.planner import Planner
from controller.planner.wanted import NodeWants
from controller.plugin import Plugins
from controller.settings import Settings
from controller.southbound.openflow import messages
from controller.southbound.openflow.encoder import encode_actions, encode_key
from controller.southbound.openflow.messages import DumpedFlow
from controller.turns import paced

T = TypeVar("T")

FLOWS_A_STEP = 200
# No patch port has it.
_PRESUMED_UPLINK = 0xFEFF


class FlowSource(Plan, Protocol):
    plugins: Plugins

    async def table(self, node: Node, role: str, number: int) -> Iterable[DumpedFlow]: ...

    async def ofports(self, node: Node, role: str) -> Iterable[int]: ...

    def bridge_name(self, node: Node, role: str) -> str: ...

    def is_fenced(self, node: Node) -> bool: ...

    def paced(self, items: Iterable[T]) -> AsyncIterator[T]: ...


class LiveFlows:
    def __init__(self, window: Window) -> None:
        self._window, self.wants, self.is_fenced = window, window.wants, window.is_fenced
        self.view, self.plugins, self.paced = window.view, window.plugins, window.paced

    async def table(self, node: Node, role: str, number: int) -> Iterable[DumpedFlow]:
        link = self._window.links(node)[role]
        return messages.dumped_flows(await self._window.ask(node, link.dump_table(number)))

    async def ofports(self, node: Node, role: str) -> Iterable[int]:
        return await self._window.ask(node, self._window.links(node)[role].port_numbers())

    def bridge_name(self, node: Node, role: str) -> str:
        return self._window.links(node)[role].name


class PlannedFlows:
    """Of a planner that keeps still meanwhile, such as a fork. A provider bridge is taken to be a new one."""

    def __init__(self, planner: Planner, plugins: Plugins, settings: Settings) -> None:
        self._planner, self.plugins, self._settings, self.paced = planner, plugins, settings, paced
        self.view: View = planner.view
        self._bridges: dict[tuple[str, str], dict[int, list[Entry]]] = {}

    def wants(self, node: Node) -> NodeWants:
        if not self.view.get(Switch, node.id):
            raise NodeSilent(node)
        return self._planner.wants[node.id]

    def parts(self, node: Node, role: str) -> Iterator[Mapping[bytes, Entry]]:
        yield from self.wants(node).tables[role].parts()
        yield {each.key: each for each in _defaults(role)}

    def flows_under(self, node: Node, role: str, keys: Sequence[bytes]) -> list[Entry]:
        flows = chain.from_iterable(map(self.wants(node).tables[role].flows_under, keys))
        return [*flows, *(each for each in _defaults(role) if each.key in keys)]

    async def table(self, node: Node, role: str, number: int) -> Iterable[DumpedFlow]:
        if (node.id, role) not in self._bridges:
            tables = defaultdict(list)
            for each in (*self.wants(node).tables[role].flows().values(), *_defaults(role)):
                tables[each.key[0]].append(each)
            self._bridges[node.id, role] = tables
        return map(as_dumped, self._bridges[node.id, role][number])

    async def ofports(self, node: Node, role: str) -> Iterable[int]:
        return [_PRESUMED_UPLINK]

    def bridge_name(self, node: Node, role: str) -> str:
        if role == Bridge.INTEGRATION:
            return self._settings.integration_bridge
        return self._settings.tunnel_bridge if role == Bridge.TUNNEL else role

    def is_fenced(self, node: Node) -> bool:
        return False


def _defaults(role: str) -> list[Entry]:
    if role in OWN_BRIDGES:
        return []
    default = Flow(table_at(role, 0), Match(), Output(NORMAL), priority=0)
    return [Entry(role, encode_key(default), encode_actions(default.actions), 0, ORIGIN)]


@asynccontextmanager
async def flows_to_trace(window: Window, planned: bool) -> AsyncIterator[FlowSource]:
    if planned:
        async with window.fork() as fork:
            yield PlannedFlows(fork, window.plugins, window.settings)
    else:
        await window.converge()
        yield LiveFlows(window)


def as_dumped(entry: Entry) -> DumpedFlow:
    return DumpedFlow(entry.key, entry.cookie, messages.instructions(entry.actions), b"")
