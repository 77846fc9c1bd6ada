"""VLAN ids and tunnel keys from the configured ranges."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import sqlalchemy as sa

from controller.ipam.cycle import free_numbers
from controller.model.errors import Exhausted, InvalidInput
from controller.model.network import Network
from controller.settings import SegmentRange
from controller.store.tables import table_of
from controller.store.transaction import Transaction


def allocate_segment(
    tx: Transaction, network_type: str, physical_network: str | None, ranges: Sequence[SegmentRange]
) -> tuple[str | None, int]:
    """A physical network and a free id on it. If no physical network is given, any with a range will do."""
    known = sorted({each.physical_network for each in ranges if each.physical_network})
    ranges = [each for each in ranges if physical_network in (None, each.physical_network)]
    for candidate in dict.fromkeys(each.physical_network for each in ranges):
        spans = [(each.first, each.last) for each in ranges if each.physical_network == candidate]
        cursor = f"segments/{network_type}/{candidate or ''}"
        for number in free_numbers(spans, tx.cursor(cursor), partial(_taken, tx, network_type, candidate)):
            tx.move_cursor(cursor, number)
            return candidate, number
    place = f" on {physical_network}" if physical_network else ""
    if not ranges:
        cause = (
            f"there is no range of {network_type} segment ids{place}. "
            f"Name a segment id, or add a range to the setting {network_type}_ranges, "
            f"which has ranges on: {', '.join(known) or 'nothing'}"
        )
        if physical_network:
            raise InvalidInput("provider:physical_network", cause)
        raise Exhausted("NoNetworkAvailable", f"Unable to create the network: {cause}.")
    raise Exhausted(
        "NoNetworkAvailable",
        f"Unable to create the network: no {network_type} segment id is free{place}. "
        f"Delete a network, or extend the setting {network_type}_ranges.",
    )


def _taken(
    tx: Transaction, network_type: str, physical_network: str | None, first: int, last: int
) -> Sequence[Any]:
    networks = table_of(Network).c
    return tx.scalars(
        sa.select(networks.segmentation_id).where(
            networks.network_type == network_type,
            networks.physical_network == physical_network,
            networks.segmentation_id.between(first, last),
        )
    )
