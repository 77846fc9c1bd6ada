"""Hands out each node's local VLANs and conntrack zones to those that claim them."""

from collections.abc import Iterator
from dataclasses import replace

from controller.model.derived import NodeError
from controller.model.node import Node
from controller.model.placement import Lease
from controller.model.record import Record, RecordKey
from controller.pipeline.audience import RESERVED, Claim, Pool, lease_id, resource_of
from controller.pipeline.program import Index, View
from controller.planner.distribution import Distribution
from controller.planner.wanted import NodeWants

# Zone 0 is the host's own, and the last few are left to other software.
SIZES = {Pool.VLAN: 4094, Pool.ZONE: 60000, Pool.METER: 60000}

LEASE_AT = Index(Lease, lambda lease: [(lease.node_id, lease.pool, lease.number)])


def _claim(wants: NodeWants, pool: str, owner: str) -> Claim | None:
    claims = wants.claims.get((pool, owner), ())
    if len(claims) == 1:
        return claims[0]
    return min(reversed(claims), key=lambda each: each.segment == RESERVED, default=None)


class LocalIdAllocator:
    def __init__(self, view: View, distribution: Distribution) -> None:
        self._view, self._distribution = view, distribution

    def notice(self, lease: Lease) -> None:
        """A lease came or went by another's hand."""
        if wants := self._distribution.edit(lease.node_id):
            for owner in (lease.owner, *wants.unserved.pop(lease.pool, ())):
                wants.note_claim(lease.pool, owner)

    def decide(self) -> Iterator[tuple[RecordKey, Record | None]]:
        """The caller puts each decision into the view before it asks for the next."""
        while claimants := self._distribution.common.claimants:
            if wants := self._distribution.edit(node_id := claimants.pop()):
                changed, wants.changed_claims = wants.changed_claims, set()
                for pool, owner in sorted(changed):
                    yield from self._decide(node_id, wants, pool, owner)

    def tick_off(self) -> Iterator[None]:
        """On a standby: forget the claims that the leader has met, so that a takeover need not visit them."""
        claimants = self._distribution.common.claimants
        for node_id in list(claimants):
            if wants := self._distribution.edit(node_id):
                wants.changed_claims = {
                    each for each in wants.changed_claims if not self._is_met(node_id, wants, *each)
                }
            if not (wants and wants.changed_claims):
                claimants.remove(node_id)
            yield

    def _is_met(self, node_id: str, wants: NodeWants, pool: str, owner: str) -> bool:
        name, claim = lease_id(node_id, pool, owner), _claim(wants, pool, owner)
        if self._view.get(NodeError, name):
            return False
        if lease := self._view.get(Lease, name):
            return lease.active and claim is not None and claim.segment == lease.segment
        return claim is None

    def _decide(
        self, node_id: str, wants: NodeWants, pool: str, owner: str
    ) -> Iterator[tuple[RecordKey, Record | None]]:
        name, claim = lease_id(node_id, pool, owner), _claim(wants, pool, owner)
        lease, fault = self._view.get(Lease, name), None
        if lease and claim and lease.segment == RESERVED:
            lease = replace(lease, active=True, segment=claim.segment)
        elif lease:
            # A changed VLAN, or a used zone that is to be reserved, is given up and claimed anew.
            lease = replace(lease, active=claim is not None and claim.segment == lease.segment)
        elif claim and (number := self._free_number(node_id, wants, claim.pool)):
            lease = Lease(
                id=name, node_id=node_id, pool=pool, owner=owner, number=number, segment=claim.segment
            )
        elif claim:
            wants.unserved.setdefault(pool, set()).add(owner)
            message = (
                f"{self._view.need(Node, node_id).name}: all {SIZES[claim.pool]} {pool}s are in use, "
                f"so there is none for {owner}. Move instances to another node."
            )
            fault = NodeError(id=name, node_id=node_id, resource_id=resource_of(owner), message=message)
        yield (Lease, name), lease
        yield (NodeError, name), fault

    def _free_number(self, node_id: str, wants: NodeWants, pool: Pool) -> int | None:
        """Numbers go round, so that a freed one rests as long as it can."""
        if pool in wants.unserved:
            return None
        number = wants.last_numbers.get(pool, 0)
        for _ in range(SIZES[pool]):
            number = number % SIZES[pool] + 1
            if not self._view.find(LEASE_AT, (node_id, pool, number)):
                wants.last_numbers[pool] = number
                return number
        return None
