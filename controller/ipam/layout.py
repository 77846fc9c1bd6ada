"""The arithmetic of one subnet: its usable addresses, gateway and allocation pools."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from socket import AF_INET, AF_INET6, inet_ntop, inet_pton

from netaddr import IPAddress, IPNetwork

from controller.ipam.cycle import Span
from controller.model.errors import BadRequest, Conflict, InvalidInput
from controller.model.subnet import AllocationPool


def number_of(address: str) -> int:
    """Of an address that has been checked. netaddr takes ten times as long."""
    return int.from_bytes(inet_pton(AF_INET6 if ":" in address else AF_INET, address))


@lru_cache(maxsize=4096)
def prefix_span(cidr: str) -> Span:
    address, _, length = cidr.partition("/")
    hosts = (1 << (128 if ":" in address else 32) - int(length)) - 1
    return (first := number_of(address) & ~hosts), first | hosts


def usable_span(cidr: str) -> Span:
    """All but the network's own address and IPv4's broadcast. Point-to-point prefixes have neither."""
    first, last = prefix_span(cidr)
    if last - first < 2:
        return first, last
    return first + 1, last if ":" in cidr else last - 1


def contains(cidr: str, address: str) -> bool:
    first, last = prefix_span(cidr)
    return (":" in cidr) == (":" in address) and first <= number_of(address) <= last


def overlap(one: str, other: str) -> bool:
    (first, last), (start, end) = prefix_span(one), prefix_span(other)
    return (":" in one) == (":" in other) and first <= end and start <= last


def any_overlap(some: tuple[str, ...], others: tuple[str, ...]) -> bool:
    """They are of one family, and none of either overlaps another of its own."""
    return any(lower[1] >= upper[0] for lower, upper in pairwise(sorted(spans_of(some) + spans_of(others))))


@lru_cache(maxsize=128)
def spans_of(cidrs: tuple[str, ...]) -> list[Span]:
    return sorted(map(prefix_span, cidrs))


def is_usable(cidr: str, address: str) -> bool:
    first, last = usable_span(cidr)
    return (":" in cidr) == (":" in address) and first <= number_of(address) <= last


def span_of(pool: AllocationPool) -> Span:
    return number_of(pool.start), number_of(pool.end)


def default_gateway(cidr: str) -> str | None:
    block = IPNetwork(cidr)
    return str(block[1]) if block.size > 1 else None


def default_pools(cidr: str, gateway: str | None) -> tuple[AllocationPool, ...]:
    """Every usable address but the gateway."""
    first, last = usable_span(cidr)
    spans = [(first, last)]
    if gateway and is_usable(cidr, gateway):
        spans = [(first, number_of(gateway) - 1), (number_of(gateway) + 1, last)]
    version = IPNetwork(cidr).version
    return tuple(
        AllocationPool(str(IPAddress(start, version)), str(IPAddress(end, version)))
        for start, end in spans
        if start <= end
    )


def check_layout(cidr: str, gateway: str | None, pools: Sequence[AllocationPool]) -> None:
    # A gateway may lie outside the subnet, and IPv6 allows the subnet-router address.
    if gateway and ":" not in gateway and contains(cidr, gateway) and not is_usable(cidr, gateway):
        raise InvalidInput("gateway_ip", f"{gateway} is the network or broadcast address of {cidr}")
    for pool in pools:
        name = f"{pool.start}-{pool.end}"
        first, last = span_of(pool)
        if first > last or any((":" in end) != (":" in cidr) for end in (pool.start, pool.end)):
            message = f"The allocation pool {name} ends before it starts, or is of another IP version."
            raise BadRequest("InvalidAllocationPool", message)
        if not (is_usable(cidr, pool.start) and is_usable(cidr, pool.end)):
            message = f"The allocation pool {name} spans beyond the usable addresses of {cidr}."
            raise BadRequest("OutOfBoundsAllocationPool", message)
        if gateway and first <= number_of(gateway) <= last:
            message = f"Gateway ip {gateway} conflicts with allocation pool {name}."
            raise Conflict("GatewayConflictWithAllocationPools", message)
    for lower, upper in pairwise(sorted(pools, key=span_of)):
        if span_of(upper)[0] <= span_of(lower)[1]:
            message = f"The allocation pools {lower.start}-{lower.end} and {upper.start}-{upper.end} overlap."
            raise Conflict("OverlappingAllocationPools", message)


def with_prefix(cidr: str, address: str) -> str:
    """The IPv6 address with the same host bits in this prefix."""
    first, last = prefix_span(cidr)
    return inet_ntop(AF_INET6, (first | number_of(address) & last - first).to_bytes(16))


def eui64_address(cidr: str, mac: str) -> str:
    """The address that a guest with this MAC gives itself by SLAAC."""
    digits = mac.replace(":", "")
    interface = int(f"{digits[:6]}fffe{digits[6:]}", 16) ^ 1 << 57
    return inet_ntop(AF_INET6, (prefix_span(cidr)[0] | interface).to_bytes(16))
