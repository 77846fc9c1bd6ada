"""The engine's records as a shim's messages."""

from collections.abc import Iterable, Mapping

from baryon.v1.shim_pb2 import ShimDhcpOption, ShimGuest, ShimNamespace, ShimUpdate
from controller.model.dhcp import DhcpOption
from controller.model.record import RecordKey
from controller.model.shim import Dhcp, Guest, Namespace

# None stands for a record that is no longer wanted.
Changes = Mapping[RecordKey, Namespace | Guest | None]


def encode_update(serial: int, changes: Changes) -> ShimUpdate:
    update = ShimUpdate(serial=serial)
    for (model, record_id), record in changes.items():
        if isinstance(record, Namespace):
            update.namespaces.append(_namespace(record))
        elif isinstance(record, Guest):
            update.guests.append(_guest(record))
        else:
            (update.removed_guests if model is Guest else update.removed_namespaces).append(record_id)
    return update


def _namespace(space: Namespace) -> ShimNamespace:
    return ShimNamespace(
        id=space.id,
        network_id=space.network_id,
        interface=space.interface,
        mac=space.mac,
        mtu=space.mtu,
        addresses=space.addresses,
        routes=(
            ShimNamespace.Route(destination=to.destination, nexthop=to.nexthop, subnet_id=to.subnet_id)
            for to in space.routes
        ),
        dhcp=_dhcp(space.dhcp) if space.dhcp else None,
        metadata_address=space.metadata_address,
        haproxy=space.haproxy,
    )


def _dhcp(dhcp: Dhcp) -> ShimNamespace.Dhcp:
    subnets = (
        ShimNamespace.Subnet(
            id=each.id, cidr=each.cidr, options=_options(each.options), stateless=each.stateless
        )
        for each in dhcp.subnets
    )
    return ShimNamespace.Dhcp(domain=dhcp.domain, lease_seconds=dhcp.lease_seconds, subnets=subnets)


def _guest(guest: Guest) -> ShimGuest:
    return ShimGuest(
        id=guest.id,
        network_id=guest.network_id,
        mac=guest.mac,
        addresses=(
            ShimGuest.Address(
                address=each.address, leased=each.leased, hostname=each.hostname, names=each.names
            )
            for each in guest.addresses
        ),
        options=_options(guest.options),
        instance_id=guest.instance_id,
        project_id=guest.project_id,
    )


def _options(options: Iterable[DhcpOption]) -> list[ShimDhcpOption]:
    return [
        ShimDhcpOption(
            ip_version=each.ip_version,
            name=f"{each.condition}{each.code}",
            values=each.values,
            text=each.text,
        )
        for each in options
    ]
