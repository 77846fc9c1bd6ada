"""What a trace says of a delegated prefix."""

from controller.debug.names import Names
from controller.debug.trace.packet import DESTINATION, SOURCE
from controller.debug.trace.tables import Visit
from controller.ipam.layout import contains
from controller.model.delegation import PrefixDelegation, PrefixLease
from controller.model.port import Port
from controller.model.resource import timestamp
from controller.pipeline import fields as f
from controller.pipeline import tables as t
from controller.pipeline.program import Index

_LEASES_BY_GATEWAY = Index(PrefixLease, lambda lease: [] if lease.releasing else [lease.port_id])


def narrate(names: Names, visit: Visit) -> str:
    if visit.table is not t.NEXT_HOP:
        return ""
    for register, end in ((f.EXIT, SOURCE), (f.TARGET, DESTINATION)):
        gateway = names.by_key(Port, visit.packet[register])
        for lease in names.view.all(_LEASES_BY_GATEWAY, gateway.id) if gateway else ():
            shown = names.view.get(PrefixDelegation, lease.id)
            if shown and names.sees(shown) and contains(lease.prefix, visit.packet.address(end)):
                trouble = f", and {shown.status_reason}" if shown.status_reason else ""
                return f"upstream has delegated {lease.prefix} until {timestamp(lease.valid_until)}{trouble}"
    return ""
