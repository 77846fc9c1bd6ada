"""Fixed addresses for ports."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any

import sqlalchemy as sa
from netaddr import IPAddress

from controller.ipam.cycle import free_numbers
from controller.ipam.layout import number_of, span_of
from controller.model.errors import Conflict
from controller.model.port import DHCP_OWNER, ROUTER_INTERFACE_PREFIX, FixedIp, Port
from controller.model.subnet import Subnet
from controller.store.tables import rows_of
from controller.store.transaction import Transaction

_CLAIMS_ONE_BY_ONE, _MOST_READ = 4, 1000


class AddressAllocator:
    """Hands out addresses for ports that are then stored together. Call `finish` afterwards.

    A subnet's addresses and its cursor are its network's alone, so no scope needs to check these statements.
    """

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._given: set[FixedIp] = set()
        self._free: dict[str, Iterator[int]] = {}
        self._cursors: dict[str, int] = {}
        self._claims: Counter[str] = Counter()
        # By subnet, all of its stored addresses, or None if they are too many to read.
        self._held: dict[str, set[int] | None] = {}

    def claim(self, subnet: Subnet, address: str) -> FixedIp:
        """This very address, which may lie outside the allocation pools."""
        fixed = FixedIp(subnet.id, address)
        if fixed in self._given or self._is_stored(subnet, address):
            message = f"IP address {address} already allocated in subnet {subnet.id}."
            raise Conflict("IpAddressAlreadyAllocated", message)
        self._given.add(fixed)
        return fixed

    def take(self, subnets: Sequence[Subnet]) -> FixedIp:
        """The next free address of the first subnet that has one."""
        for subnet in subnets:
            cursor = cursor_of(subnet)
            if cursor not in self._free:
                spans = map(span_of, subnet.allocation_pools)
                with self._tx.unchecked():
                    last = self._tx.cursor(cursor)
                self._free[cursor] = free_numbers(spans, last, partial(self._taken, subnet))
            for number in self._free[cursor]:
                fixed = FixedIp(subnet.id, str(IPAddress(number, subnet.ip_version)))
                if fixed not in self._given:
                    self._given.add(fixed)
                    self._cursors[cursor] = number
                    return fixed
        raise Conflict(
            "IpAddressGenerationFailure",
            f"No more IP addresses available on network {subnets[0].network_id}: the allocation pools of "
            f"{', '.join(subnet.cidr for subnet in subnets)} are full. Widen one, or add a subnet.",
        )

    def finish(self) -> None:
        with self._tx.unchecked():
            for cursor, number in self._cursors.items():
                self._tx.move_cursor(cursor, number)

    def _is_stored(self, subnet: Subnet, address: str) -> bool:
        self._claims[subnet.id] += 1
        if self._claims[subnet.id] == _CLAIMS_ONE_BY_ONE:
            rows = rows_of(Port, "fixed_ips").c
            with self._tx.unchecked():
                found = self._tx.scalars(
                    sa.select(rows.ip_address).where(rows.subnet_id == subnet.id).limit(_MOST_READ)
                )
            self._held[subnet.id] = set(map(number_of, found)) if len(found) < _MOST_READ else None
        if (held := self._held.get(subnet.id)) is None:
            return bool(self._stored(subnet, address, address))
        return number_of(address) in held

    def _taken(self, subnet: Subnet, first: int, last: int) -> list[int]:
        ends = (str(IPAddress(number, subnet.ip_version)) for number in (first, last))
        return [number_of(address) for address in self._stored(subnet, *ends)]

    def _stored(self, subnet: Subnet, first: str, last: str) -> Sequence[str]:
        with self._tx.unchecked():
            return self._tx.scalars(_addresses_between(), subnet=subnet.id, first=first, last=last)


def serves(subnet: Subnet, port: Port) -> bool:
    """Any subnet may need a DHCP server and a router, whatever its service types."""
    needed = port.device_owner.startswith((DHCP_OWNER, ROUTER_INTERFACE_PREFIX))
    return needed or not subnet.service_types or port.device_owner in subnet.service_types


def has_room(tx: Transaction, subnet: Subnet) -> bool:
    try:
        return bool(AddressAllocator(tx).take([subnet]))
    except Conflict:
        return False


def cursor_of(subnet: Subnet) -> str:
    return f"addresses/{subnet.id}"


@cache
def _addresses_between() -> sa.Select[Any]:
    rows = rows_of(Port, "fixed_ips").c
    return sa.select(rows.ip_address).where(
        rows.subnet_id == sa.bindparam("subnet"),
        rows.ip_address.between(sa.bindparam("first"), sa.bindparam("last")),
    )
