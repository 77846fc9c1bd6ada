"""What a lease does to the database. Each function runs in one of the leader's transactions."""

from dataclasses import replace

import sqlalchemy as sa

from controller.apps.delegation.offers import Unusable, subnet_of
from controller.ipam.addresses import cursor_of, serves
from controller.ipam.layout import contains, eui64_address, overlap, with_prefix
from controller.model.delegation import PrefixDelegation, PrefixLease
from controller.model.port import FixedIp, Port, is_interface
from controller.model.resource import ACTIVE
from controller.model.subnet import NO_PREFIX_YET, AllocationPool, Subnet
from controller.model.subnetpool import SubnetPool
from controller.store.tables import table_of
from controller.store.transaction import Transaction


def check(lease: PrefixLease, tx: Transaction) -> None:
    """Only what shares the prefix's routing counts, so no project can deny another its prefix."""
    leases = table_of(PrefixLease).c
    others = sa.select(leases.prefix).where(leases.network_id == lease.network_id, leases.id != lease.id)
    outside = tx.find(Subnet, network_id=lease.network_id)
    pools = tx.among(SubnetPool, "id", {each.subnetpool_id for each in outside} - {None})
    scoped = tx.among(SubnetPool, "address_scope_id", {each.address_scope_id for each in pools} - {None})
    for what, prefixes in {
        "a prefix that it has delegated to another subnet": tx.scalars(others),
        "a subnet of the external network": [each.cidr for each in outside],
        "a subnet pool of the external network": [each for pool in pools + scoped for each in pool.prefixes],
        "another subnet of the router or the network": [each.cidr for each in _neighbours(lease, tx)],
    }.items():
        if any(overlap(lease.prefix, each) for each in prefixes):
            raise Unusable(f"the DHCPv6 server offers {lease.prefix}, which overlaps {what}")


def bind(lease: PrefixLease, tx: Transaction) -> None:
    held = tx.get(PrefixLease, lease.id)
    if not (held and held.prefix == lease.prefix):
        check(lease, tx)
    tx.replace({(PrefixLease, lease.id): lease})
    _renumber(tx, lease.subnet_id, subnet_of(lease.prefix))
    report(lease.id, ACTIVE, "", tx)


def give_up(lease: PrefixLease, tx: Transaction) -> None:
    """The subnet stops using the prefix before the server may give it to another."""
    tx.replace({(PrefixLease, lease.id): replace(lease, releasing=True)})
    _renumber(tx, lease.subnet_id, NO_PREFIX_YET)


def forget(lease: PrefixLease, tx: Transaction) -> None:
    tx.delete(PrefixLease, [lease.id])
    _renumber(tx, lease.subnet_id, NO_PREFIX_YET)


def report(id_: str, status: str, reason: str, tx: Transaction) -> None:
    if (old := tx.get(PrefixDelegation, id_)) and (old.status, old.status_reason) != (status, reason):
        tx.update([replace(old, status=status, status_reason=reason)])


def _neighbours(lease: PrefixLease, tx: Transaction) -> list[Subnet]:
    subnet, gateway = tx.get(Subnet, lease.subnet_id), tx.get(Port, lease.port_id)
    if not (subnet and gateway):
        return []
    interfaces = filter(is_interface, tx.find(Port, device_id=gateway.device_id))
    routed = tx.among(Subnet, "id", {each.subnet_id for port in interfaces for each in port.fixed_ips})
    return [each for each in routed + tx.find(Subnet, network_id=subnet.network_id) if each.id != subnet.id]


def _renumber(tx: Transaction, subnet_id: str, cidr: str) -> None:
    """Not through the services, since nothing may veto it: the old prefix is no longer the cloud's."""
    if (old := tx.get(Subnet, subnet_id)) is None or old.cidr == cidr:
        return
    gateway = old.gateway_ip
    new = replace(
        old,
        cidr=cidr,
        gateway_ip=with_prefix(cidr, gateway) if gateway and contains(old.cidr, gateway) else gateway,
        allocation_pools=tuple(
            AllocationPool(with_prefix(cidr, each.start), with_prefix(cidr, each.end))
            for each in old.allocation_pools
        ),
    )
    tx.update([new])
    tx.drop_cursor(cursor_of(old))
    taken: set[FixedIp] = set()
    changed = []
    # Routers first: a port's MAC may spell an address that one of them was given by hand.
    for port in sorted(tx.find(Port, network_id=old.network_id), key=lambda port: port.autoconfigures):
        own = [each for each in _addresses(port, new) if each not in taken]
        taken.update(own)
        fixed_ips = (*(each for each in port.fixed_ips if each.subnet_id != old.id), *own)
        if fixed_ips != port.fixed_ips:
            allocation = "immediate" if fixed_ips else "deferred"
            changed.append(replace(port, fixed_ips=fixed_ips, ip_allocation=allocation))
    tx.update(changed)


def _addresses(port: Port, subnet: Subnet) -> list[FixedIp]:
    held = [each.ip_address for each in port.fixed_ips if each.subnet_id == subnet.id]
    if not port.autoconfigures:
        return [FixedIp(subnet.id, with_prefix(subnet.cidr, each)) for each in held]
    if subnet.has_prefix and (held or serves(subnet, port)):
        return [FixedIp(subnet.id, eui64_address(subnet.cidr, port.mac_address))]
    return []
