"""Any physical network's name is accepted, since its nodes may come later, but not a known one miscased."""

import json
from collections.abc import Collection

import sqlalchemy as sa

from controller.model.errors import InvalidInput
from controller.model.network import Network
from controller.model.node import Node
from controller.services.service import Context
from controller.store.tables import table_of


def check_network(context: Context, network: Network) -> None:
    if network.physical_network:
        _check_case("provider:physical_network", network.physical_network, _configured(context))


def check_mappings(context: Context, node: Node, before: Node | None) -> None:
    held = {each.physical_network for each in before.bridge_mappings} if before else set()
    if added := {each.physical_network for each in node.bridge_mappings} - held:
        column = table_of(Network).c.physical_network
        used = context.tx.scalars(sa.select(column).distinct().where(column.is_not(None)))
        known = {*used, *_configured(context, but=node.id)}
        for name in sorted(added):
            _check_case("bridge_mappings", name, known)


def _configured(context: Context, but: str = "") -> set[str]:
    nodes = table_of(Node).c
    # Nodes are mostly mapped alike, so few rows come back.
    lists = context.tx.scalars(
        sa.select(sa.cast(nodes.bridge_mappings, sa.Text)).distinct().where(nodes.id != but)
    )
    mapped = {each["physical_network"] for text in lists for each in json.loads(text)}
    return mapped | {each.physical_network for each in context.settings.vlan_ranges if each.physical_network}


def _check_case(field: str, name: str, known: Collection[str]) -> None:
    if name not in known and (alike := sorted(each for each in known if each.lower() == name.lower())):
        raise InvalidInput(
            field, f"{name!r} differs only in letter case from the physical network {alike[0]!r}"
        )
