"""Subnet pools: their prefixes and the lengths that they give out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Annotated

from netaddr import IPNetwork, IPSet, cidr_merge
from pydantic import Field

from controller.ipam.layout import overlap
from controller.ipam.prefixes import prefixes_without
from controller.model.address_scope import AddressScope
from controller.model.errors import BadRequest, InvalidInput
from controller.model.subnet import Subnet
from controller.model.subnetpool import MAX_PREFIXES, SubnetPool
from controller.model.values import Cidr, closed
from controller.services.policy import FOR_PROJECT
from controller.services.service import action
from controller.services.sharing import SharingService
from controller.services.validation import Values

_DEFAULT_BOUNDS = {4: (8, 32), 6: (64, 128)}


@closed
@dataclass(frozen=True)
class PoolPrefixes:
    prefixes: Annotated[tuple[Cidr, ...], Field(max_length=MAX_PREFIXES)]


class SubnetPoolService(SharingService[SubnetPool]):
    model = SubnetPool
    paths = ("/v2.0/subnetpools",)
    extensions = (
        ("subnet_allocation", "Subnet Allocation"),
        ("default-subnetpools", "Default Subnetpools"),
        ("subnetpool-prefix-ops", "Subnet Pool Prefix Operations"),
    )

    def build(self, values: Values) -> SubnetPool:
        self._check_sees_scope(values)
        version = IPNetwork(values["prefixes"][0]).version
        prefixes = _merged(values["prefixes"], version)
        shortest, longest = _DEFAULT_BOUNDS[version]
        values = {"min_prefixlen": shortest, "max_prefixlen": longest} | values
        values.setdefault("default_prefixlen", values["min_prefixlen"])
        values.update(prefixes=prefixes, ip_version=version)
        return super().build(values)

    def revise(self, old: SubnetPool, values: Values) -> SubnetPool:
        self._check_sees_scope(values)
        self._check_owns_scope(old)
        if "prefixes" in values:
            if not IPSet(old.prefixes).issubset(IPSet(values["prefixes"])):
                message = "Illegal update to prefixes: the existing prefixes must be among the new ones."
                raise BadRequest("IllegalSubnetPoolPrefixUpdate", message)
            values["prefixes"] = _merged(values["prefixes"], old.ip_version)
        return super().revise(old, values)

    def release(self, resource: SubnetPool) -> None:
        if subnets := self.tx.find(Subnet, subnetpool_id=resource.id):
            message = f"Unable to delete subnet pool {resource.id}: subnet {subnets[0].id} was cut from it."
            raise BadRequest("SubnetPoolDeleteError", message)

    def derive(self, resources: Sequence[SubnetPool]) -> Sequence[Values]:
        lengths = ("default_prefixlen", "min_prefixlen", "max_prefixlen")
        return [{name: str(getattr(pool, name)) for name in lengths} for pool in resources]

    @action(gives={"prefixes": tuple[str, ...]})
    def add_prefixes(self, pool: SubnetPool, body: PoolPrefixes) -> Values:
        self._check_owns_scope(pool)
        return self._store(pool, _merged((*pool.prefixes, *body.prefixes), pool.ip_version))

    @action(gives={"prefixes": tuple[str, ...]})
    def remove_prefixes(self, pool: SubnetPool, body: PoolPrefixes) -> Values:
        for subnet in self.tx.find(Subnet, subnetpool_id=pool.id):
            if any(overlap(each, subnet.cidr) for each in body.prefixes):
                message = f"Illegal update to prefixes: {subnet.cidr} is in use by subnet {subnet.id}."
                raise BadRequest("IllegalSubnetPoolPrefixUpdate", message)
        return self._store(pool, tuple(islice(prefixes_without(pool, body.prefixes), MAX_PREFIXES + 1)))

    def _store(self, pool: SubnetPool, prefixes: tuple[str, ...]) -> Values:
        if len(prefixes) > MAX_PREFIXES:
            raise InvalidInput("prefixes", f"a pool has at most {MAX_PREFIXES}, and this would leave more")
        return {"prefixes": self.save(pool, replace(pool, prefixes=prefixes)).prefixes}

    def _check_sees_scope(self, values: Values) -> None:
        if scope_id := values.get("address_scope_id"):
            self.context.service(AddressScope).get(scope_id)

    def _check_owns_scope(self, pool: SubnetPool) -> None:
        """A prefix that is added to the pool is routed throughout its scope."""
        scope = pool.address_scope_id and self.tx.get(AddressScope, pool.address_scope_id)
        if scope and not self.caller.may(FOR_PROJECT, scope.project_id):
            message = (
                f"Subnet pool {pool.id} is in another project's address scope. Ask an admin to change it."
            )
            raise BadRequest("IllegalSubnetPoolUpdate", message)

    def checked(self, pool: SubnetPool) -> SubnetPool:
        longest = _DEFAULT_BOUNDS[pool.ip_version][1]
        if not pool.min_prefixlen <= pool.default_prefixlen <= pool.max_prefixlen <= longest:
            raise BadRequest(
                "IllegalSubnetPoolPrefixBounds",
                f"Illegal prefix bounds: min_prefixlen ({pool.min_prefixlen}), default_prefixlen "
                f"({pool.default_prefixlen}) and max_prefixlen ({pool.max_prefixlen}) must be in that "
                f"order, and at most {longest}.",
            )
        if pool.is_default and (others := self.tx.twins(pool, "is_default", "ip_version")):
            raise InvalidInput("is_default", f"{others[0].id} is already IPv{pool.ip_version}'s default")
        return pool


def _merged(prefixes: Sequence[str], version: int) -> tuple[str, ...]:
    blocks = cidr_merge(prefixes)
    if any(block.version != version for block in blocks):
        raise BadRequest("PrefixVersionMismatch", "Cannot mix IPv4 and IPv6 prefixes in a subnet pool.")
    return tuple(map(str, blocks))
