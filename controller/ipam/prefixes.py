"""Cuts subnets from a subnet pool."""

from collections.abc import Sequence

from netaddr import IPNetwork, IPSet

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
    free = IPSet(pool.prefixes) - IPSet(subnet.cidr for subnet in existing)
    if cidr:
        if IPNetwork(cidr) not in free:
            message = f"Failed to allocate subnet: {cidr} is in use, or outside subnet pool {pool.id}."
            raise Conflict("SubnetAllocationError", message)
        return cidr
    blocks = [block for block in free.iter_cidrs() if block.prefixlen <= length]
    if not blocks:
        message = f"Failed to allocate subnet: subnet pool {pool.id} has no free /{length}. Add a prefix."
        raise Exhausted("SubnetAllocationError", message)
    return f"{min(blocks, key=lambda block: block.size).network}/{length}"


def _check_quota(pool: SubnetPool, held: Sequence[Subnet], length: int) -> None:
    if not pool.default_quota:
        return
    bits, unit = (32, 1) if pool.ip_version == 4 else (128, 2**64)
    if sum(IPNetwork(subnet.cidr).size for subnet in held) + 2 ** (bits - length) > pool.default_quota * unit:
        message = f"A /{length} would exceed the quota of {pool.default_quota} in subnet pool {pool.id}."
        raise Conflict("SubnetPoolQuotaExceeded", message)
