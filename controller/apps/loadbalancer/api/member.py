"""A pool's members."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import netaddr

from controller.apps.loadbalancer.api import vip
from controller.apps.loadbalancer.api.base import PartService, octavia_paths
from controller.apps.loadbalancer.model import MAX_MEMBERS, LoadBalancer, Member, Pool
from controller.model.errors import Conflict, InvalidInput
from controller.model.subnet import Subnet
from controller.model.values import canonical_address
from controller.services.validation import Values
from controller.store.transaction import Condition

_ADDRESSES = ("address", "monitor_address")


def _is_address(text: str) -> bool:
    return bool(text) and (netaddr.valid_ipv4(text) or netaddr.valid_ipv6(text))


def _canonical(values: Values, spellings: Values) -> Values:
    typed = {name: values[name] for name in _ADDRESSES if name in values}
    canonical = {name: text and canonical_address(text) for name, text in typed.items()}
    kept = {name: text for name, text in spellings.items() if name not in typed}
    unusual = {name: text for name, text in typed.items() if text != canonical[name]}
    return values | canonical | {"spellings": kept | unusual}


class MemberService(PartService[Member]):
    model = Member
    paths = octavia_paths("pools/{pool_id}/members")

    def store_new(self, requests: Sequence[Values]) -> list[Member]:
        """A pool's are made as a set, with a few statements however many there are."""
        by_pool = groupby(requests, lambda values: values["pool_id"])
        return [member for pool_id, alike in by_pool for member in self._store_in(pool_id, list(alike))]

    def _store_in(self, pool_id: str, requests: Sequence[Values]) -> list[Member]:
        pool = self.context.service(Pool).get(pool_id)
        self.check_room("pool_id", pool.id, MAX_MEMBERS, len(requests))
        members = [self.part_of(pool.loadbalancer_id, _canonical(values, {})) for values in requests]
        held = {(each.address, each.protocol_port): each for each in self.tx.find(Member, pool_id=pool.id)}
        for new in members:
            if (other := held.setdefault((new.address, new.protocol_port), new)) is not new:
                message = (
                    f"Member {other.id} of this pool already is {new.address}, port {new.protocol_port}."
                )
                raise Conflict("DuplicateMember", message)
        for subnet_id, member in {each.subnet_id: each for each in members}.items():
            if subnet_id:
                vip.reach(self.context, self._balancer(member), self.context.service(Subnet).get(subnet_id))
        return self.tx.insert(members)

    def revise(self, old: Member, values: Values) -> Member:
        return super().revise(old, _canonical(values, old.spellings))

    def as_seen(self, resources: Sequence[Member]) -> Sequence[Member]:
        return [
            replace(each, **each.spellings) if each.spellings else each for each in super().as_seen(resources)
        ]

    def narrow(self, name: str, texts: Sequence[str]) -> Condition | None:
        if name in _ADDRESSES:
            return self.table.c[name].in_(map(canonical_address, filter(_is_address, texts)))
        return super().narrow(name, texts)

    def remove_all(self, parts: Sequence[Member]) -> None:
        super().remove_all(parts)
        for balancer_id in {member.loadbalancer_id for member in parts}:
            vip.give_up_backend_ports(self.context, balancer_id)

    def _balancer(self, member: Member) -> LoadBalancer:
        return self.context.service(LoadBalancer).get(member.loadbalancer_id)

    def checked(self, member: Member) -> Member:
        balancer = self._balancer(member)
        for field, address in (("address", member.address), ("monitor_address", member.monitor_address)):
            if address in balancer.addresses:
                raise InvalidInput(field, f"{address} is the load balancer's own")
            if address and (6 if ":" in address else 4) not in balancer.ip_versions:
                raise InvalidInput(field, f"the load balancer has no VIP of the family of {address}")
        return member
