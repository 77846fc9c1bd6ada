"""MAC addresses for ports."""

import random
from collections.abc import Collection
from functools import cache
from typing import Any

import sqlalchemy as sa

from controller.model.errors import Exhausted
from controller.model.port import Port
from controller.store.tables import table_of
from controller.store.transaction import Transaction

_PREFIX = "fa:16:3e"
_ATTEMPTS = 16


def allocate_macs(tx: Transaction, count: int, avoid: Collection[str]) -> list[str]:
    """MACs that no port has on any network, since provider networks may share a physical switch."""
    macs: set[str] = set()
    for _ in range(_ATTEMPTS):
        drawn = {f"{_PREFIX}:{random.randbytes(3).hex(':')}" for _ in range(count - len(macs))}
        tx.lock([f"macs/{mac}" for mac in drawn])
        with tx.unchecked():
            taken = tx.scalars(_among_ports(), macs=list(drawn))
        macs |= drawn.difference(avoid, taken)
        if len(macs) == count:
            return list(macs)
    raise Exhausted("MacAddressGenerationFailure", f"Unable to find a free MAC address under {_PREFIX}.")


@cache
def _among_ports() -> sa.Select[Any]:
    column = table_of(Port).c.mac_address
    return sa.select(column).where(column.in_(sa.bindparam("macs", expanding=True)))
