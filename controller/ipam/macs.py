"""MAC addresses for ports."""

import random
from collections.abc import Collection

from controller.model.errors import Exhausted
from controller.model.port import Port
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
            holders = tx.among(Port, "mac_address", drawn)
        macs |= drawn.difference(avoid, (port.mac_address for port in holders))
        if len(macs) == count:
            return list(macs)
    raise Exhausted("MacAddressGenerationFailure", f"Unable to find a free MAC address under {_PREFIX}.")
