"""What is left out may go on running, so disabled ports and networks hold its addresses and segments."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from controller.importing.report import Item
from controller.ipam.addresses import AddressAllocator
from controller.ipam.macs import allocate_macs
from controller.model.declaration import KINDS
from controller.model.network import Network
from controller.model.port import Port
from controller.model.subnet import Subnet
from controller.model.values import Id, IpAddress, Text
from controller.services.service import Context
from controller.services.validation import Values, parse

RESERVING_KINDS = ("network", "subnet", "port")
_OWNER = "baryon:reserved"
_SEGMENT = ("provider:network_type", "provider:physical_network", "provider:segmentation_id")
_PREFIX = ("cidr", "ip_version", "subnetpool_id")


@dataclass(frozen=True)
class Reservation:
    kind: str
    item: Item
    # The part of the item that names one address, segment or prefix.
    part: Item

    @property
    def id(self) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_URL, ascii((self.item["id"], sorted(self.part.items())))))

    @property
    def description(self) -> str:
        held = self.part.get("ip_address") or self.part.get("cidr")
        what = held or " ".join(str(value) for value in self.part.values() if value)
        return f"The disabled {_holder(self.kind).__name__.lower()} {self.id} holds {what}."

    def make(self, context: Context) -> None:
        """Raises a Refusal if the target could not give it to anyone else either."""
        name = parse(Text, f"reserved for {self.kind} {self.item['id']}"[:255], "id")
        holder = {"id": self.id, "name": name, "admin_state_up": False}
        if self.kind == "port":
            self._make_port(context, holder)
        elif self.kind == "network":
            context.service(Network).add(**holder, **_parsed(Network, self.part))
        else:
            context.service(Network).add(**holder, network_type="local")
            context.service(Subnet).add(network_id=self.id, enable_dhcp=False, **_parsed(Subnet, self.part))

    def _make_port(self, context: Context, holder: Values) -> None:
        """Not by its service, which would mind the subnet's service types and make a default group."""
        subnet = context.service(Subnet).get(parse(Id, self.part["subnet_id"], "subnet_id"))
        address = parse(IpAddress, self.part["ip_address"], "ip_address")
        port = Port(
            **holder,
            project_id=parse(Text, self.item.get("project_id") or subnet.project_id, "project_id"),
            network_id=subnet.network_id,
            mac_address=allocate_macs(context.tx, 1, ())[0],
            device_owner=_OWNER,
            fixed_ips=(AddressAllocator(context.tx).claim(subnet, address),),
        )
        context.tx.insert([port])


def reservations(kind: str, item: Item) -> Iterator[Reservation]:
    """What the item would need reserved, were it left out."""
    parts: Any = ()
    names: tuple[str, ...] = ()
    if kind == "port":
        parts, names = item.get("fixed_ips"), ("subnet_id", "ip_address")
    elif kind == "network":
        parts, names = item.get("segments") or [item], _SEGMENT
    elif kind == "subnet" and item.get("subnetpool_id"):
        parts, names = [item], _PREFIX
    for part in parts if isinstance(parts, list) else ():
        if isinstance(part, dict) and part.get(names[0]) not in (None, "local"):
            yield Reservation(kind, item, {name: part.get(name) for name in names})


def release(context: Context, kind: str, id_: str) -> None:
    if holder := context.tx.get(_holder(kind), id_):
        context.service(_holder(kind)).remove(holder)


def is_held(context: Context, reservation: Reservation) -> bool:
    return context.tx.get(_holder(reservation.kind), reservation.id) is not None


def _holder(kind: str) -> type[Any]:
    return Port if kind == "port" else Network


def _parsed(model: type[Any], part: Item) -> Values:
    fields = ((KINDS[model].by_api_name[name], raw) for name, raw in part.items() if raw is not None)
    return {
        field.name: parse(field.accepts or field.annotation, raw, field.api_name) for field, raw in fields
    }
