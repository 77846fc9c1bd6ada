"""Cuts subnets from a subnet pool."""

from collections.abc import Iterable, Iterator, Sequence

from netaddr import IPAddress, IPNetwork

from controller.ipam.cycle import Span
from controller.ipam.layout import prefix_span, spans_of
from controller.model.errors import BadRequest, Conflict, Exhausted
from controller.model.subnet import Subnet
from controller.model.subnetpool import SubnetPool


def cut_prefix(
    pool: SubnetPool,
    existing: Sequence[Subnet],
    project_id: str,
    cidr: str | None,
    length: int | None,
    gateway: str | None = None,
) -> str:
    """The prefix asked for, or the one around the gateway, or one from the smallest free block that fits."""
    if cidr:
        length = int(IPNetwork(cidr).prefixlen)
    elif length is None:
        length = pool.default_prefixlen
    if not pool.min_prefixlen <= length <= pool.max_prefixlen:
        raise BadRequest(
            f"{'Min' if length < pool.min_prefixlen else 'Max'}PrefixSubnetAllocationError",
            f"Unable to allocate a /{length}: subnet pool {pool.id} gives prefix lengths "
            f"from {pool.min_prefixlen} to {pool.max_prefixlen}.",
        )
    if gateway and not cidr:
        cidr = str(IPNetwork(f"{gateway}/{length}").cidr)
    _check_quota(pool, [subnet for subnet in existing if subnet.project_id == project_id], length)
    free = list(_free_blocks(pool, [each.cidr for each in existing]))
    if cidr:
        start, end = prefix_span(cidr)
        if not any(first <= start and end <= last for first, last in free):
            message = f"Failed to allocate subnet: {cidr} is in use, or outside subnet pool {pool.id}."
            raise Conflict("SubnetAllocationError", message)
        return cidr
    hosts = (1 << (32 if pool.ip_version == 4 else 128) - length) - 1
    blocks = [(last - first, first) for first, last in free if last - first >= hosts]
    if not blocks:
        message = f"Failed to allocate subnet: subnet pool {pool.id} has no free /{length}. Add a prefix."
        raise Exhausted("SubnetAllocationError", message)
    return f"{IPAddress(min(blocks)[1], pool.ip_version)}/{length}"


def prefixes_without(pool: SubnetPool, cidrs: Iterable[str]) -> Iterator[str]:
    """One by one, since a few holes in an IPv6 prefix leave a great many."""
    bits = 32 if pool.ip_version == 4 else 128
    for first, last in _free_blocks(pool, [cidr for cidr in cidrs if (":" in cidr) == (bits == 128)]):
        yield f"{IPAddress(first, pool.ip_version)}/{bits - (last - first).bit_length()}"


def _free_blocks(pool: SubnetPool, cidrs: Iterable[str]) -> Iterator[Span]:
    """The largest prefixes of the pool that overlap none of these. A pool's own are merged."""
    taken, reached = sorted(map(prefix_span, cidrs), reverse=True), 0
    for first, last in spans_of(pool.prefixes):
        while taken and taken[-1][0] <= last:
            start, end = taken.pop()
            yield from _as_prefixes(max(first, reached), start - 1)
            reached = max(reached, end + 1)
        yield from _as_prefixes(max(first, reached), last)


def _as_prefixes(first: int, last: int) -> Iterator[Span]:
    while first <= last:
        size = 1 << (last - first + 1).bit_length() - 1
        size = min(size, first & -first or size)
        yield first, first + size - 1
        first += size


def _check_quota(pool: SubnetPool, held: Sequence[Subnet], length: int) -> None:
    if not pool.default_quota:
        return
    bits, unit = (32, 1) if pool.ip_version == 4 else (128, 2**64)
    lengths = (length, *(int(subnet.cidr.partition("/")[2]) for subnet in held))
    if sum(2 ** (bits - each) for each in lengths) > pool.default_quota * unit:
        message = f"A /{length} would exceed the quota of {pool.default_quota} in subnet pool {pool.id}."
        raise Conflict("SubnetPoolQuotaExceeded", message)
