"""What a node's bridges hold."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from controller.debug.installed_flows import FlowIdentifier, InstalledFlow, table_at
from controller.debug.names import Names, every_kind
from controller.debug.wording import FlowLine, describe
from controller.engine.nodes.bridges import Links, in_order
from controller.engine.window import Window
from controller.model.errors import NotFound
from controller.model.node import Node
from controller.model.record import Record
from controller.pipeline.table import TABLES
from controller.southbound.openflow import decoder, messages

_LAST_TABLE = 254


@dataclass(frozen=True, slots=True)
class Selection:
    bridge: str | None = None
    # A name or a number.
    table: str | None = None
    resource: str | None = None
    # Only flows that have met a packet.
    used: bool = False


@dataclass(frozen=True, slots=True)
class Flows:
    flows: list[FlowLine]


def _texts(value: object) -> Iterator[object]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Iterable):
        for item in value:
            yield from _texts(item)


async def list_flows(window: Window, node: Node, selection: Selection) -> list[FlowLine]:
    names, identifier, links = (
        Names(window.view, window.plugins.registry),
        FlowIdentifier(window),
        window.links(node),
    )
    owner = names.find(selection.resource, *every_kind()).id if selection.resource else None

    def is_for_owner(flow: InstalledFlow) -> bool:
        origins = [each.origin for each in flow.sources]
        records: list[Record | None] = [names.by_id(each.resource_id) for each in origins]
        records += [window.view.get(each.app.model, each.record_id) for each in origins]
        ids = (getattr(each, name) for each in records if each for name in ("id", *each.part_of))
        return owner in _texts(ids)

    lines = []
    for role, number in _tables(node, links, selection).items():
        link, listed = links[role], []
        dump = await window.ask(
            node, link.dump(only_ours=False) if number is None else link.dump_table(number)
        )
        async for dumped in window.paced(messages.dumped_flows(dump)):
            if selection.used and not decoder.read_counters(dumped.statistics)[0]:
                continue
            flow = identifier.installed(node, role, dumped)
            if owner is None or is_for_owner(flow):
                listed.append(describe(names, flow, link.name))
        lines += sorted(listed, key=lambda line: (line.table_number, -line.priority, line.match))
    return lines


def _tables(node: Node, links: Links, selection: Selection) -> dict[str, int | None]:
    """The table to dump on each chosen bridge, or None for all."""
    roles = in_order(links)
    if selection.bridge:
        known = ", ".join(links[role].name for role in roles)
        roles = [role for role in roles if links[role].name.lower() == selection.bridge.strip().lower()]
        if not roles:
            raise NotFound(
                "NotFound", f"Baryon uses no bridge {selection.bridge!r} on {node.name}, only {known}."
            )
    if not selection.table:
        return dict.fromkeys(roles)
    word = selection.table.strip().lower()
    if word.isascii() and word.isdecimal() and len(word) <= 3 and int(word) <= _LAST_TABLE:
        return dict.fromkeys(roles, int(word))
    if word not in TABLES:
        raise NotFound(
            "NotFound", f"There is no table {word!r}. Give a number, or one of: {', '.join(TABLES)}."
        )
    table = TABLES[word]
    return {role: table.number for role in roles if table_at(role, table.number) is table}
