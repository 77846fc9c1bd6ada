"""How networks, subnets and ports are imported."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from netaddr import IPSet

from controller.importing.accepting import AcceptedItem
from controller.importing.inventory import OBSTACLE, Inventory
from controller.importing.report import Item, RemarkKind
from controller.importing.reserving import Reservation
from controller.importing.step import ImportStep
from controller.ipam.addresses import AddressAllocator
from controller.ipam.macs import allocate_macs
from controller.model.declaration import KINDS
from controller.model.errors import Malformed
from controller.model.network import Network
from controller.model.port import MULTICAST, TENANT_SERVICE_OWNERS, TRUSTED_OWNER_PREFIX, AddressPair, Port
from controller.model.router import Router
from controller.model.router_port import Role, role_of
from controller.model.subnet import Subnet
from controller.model.values import Id, IpAddress, Text
from controller.services.service import Context
from controller.services.validation import Values, parse

_PLAIN_VIFS = (None, "ovs", "unbound", "binding_failed")
_RESERVED_OWNER = "baryon:reserved"


def translate(inventory: Inventory) -> None:
    for network in inventory.of("network"):
        if segments := network.get("segments"):
            network[OBSTACLE] = f"It has {len(segments)} segments, and a network of Baryon's has one."
        elif not network.get("provider:network_type"):
            network[OBSTACLE] = "The source shows no segment for it."
    _translate_ports(inventory)


def _translate_ports(inventory: Inventory) -> None:
    bridged: Counter[str] = Counter()
    for port in inventory.of("port"):
        if port.get("device_owner", "").startswith(TRUSTED_OWNER_PREFIX):
            continue
        _keep_unicast_pairs(inventory, port)
        vif_type = port.get("binding:vif_type")
        if vif_type == "bridge" or (port.get("binding:vif_details") or {}).get("ovs_hybrid_plug"):
            bridged[port["binding:host_id"]] += 1
        elif vif_type not in _PLAIN_VIFS:
            reason = f"It is plugged as {vif_type}, and carries nothing until it is plugged as ovs."
            inventory.remark(RemarkKind.PARTLY, "port", port, reason)
    for host, count in sorted(bridged.items()):
        reason = f"{count} of its ports are on Linux bridges, until it runs: baryon node move"
        inventory.remark(RemarkKind.PARTLY, "host", {"id": host}, reason)


def _keep_unicast_pairs(inventory: Inventory, port: Item) -> None:
    """Older clouds took pairs with multicast addresses, for which the port would lose its others too."""
    pairs = port.get("allowed_address_pairs") or []
    with suppress(Malformed):  # which is reported with the port
        for raw, pair in zip(list(pairs), parse(tuple[AddressPair, ...], pairs, ""), strict=True):
            if pair.has_multicast:
                pairs.remove(raw)
                rest = IPSet([pair.ip_address]) - MULTICAST
                pairs += [raw | {"ip_address": str(block)} for block in rest.iter_cidrs()]
                reason = f"It goes without the multicast part of its address pair {pair.ip_address}."
                inventory.remark(RemarkKind.PARTLY, "port", port, reason)


class Networks(ImportStep):
    model = holder = Network
    ignored = ("l2_adjacency",)
    restrictions = ("pvlan",)
    # Nodes, and so zones, are added after an import.
    set_directly = set_later = ("availability_zone_hints",)
    dispensable = ("dns_domain", "vlan_transparent", *set_later)

    def reservable(self, item: Item) -> Iterator[Item]:
        names = ("provider:network_type", "provider:physical_network", "provider:segmentation_id")
        return _parts(item.get("segments") or [item], names)

    def reserve(self, context: Context, reservation: Reservation) -> None:
        context.service(Network).add(**reservation.holder_values, **_parsed(Network, reservation.part))


class Subnets(ImportStep):
    model, holder = Subnet, Network
    dispensable = ("dns_nameservers", "host_routes")

    def reservable(self, item: Item) -> Iterator[Item]:
        return _parts([item] if item.get("subnetpool_id") else [], ("cidr", "ip_version", "subnetpool_id"))

    def reserve(self, context: Context, reservation: Reservation) -> None:
        network = context.service(Network).add(**reservation.holder_values, network_type="local")
        prefix = _parsed(Subnet, reservation.part)
        context.service(Subnet).add(network_id=network.id, enable_dhcp=False, **prefix)


class Ports(ImportStep):
    model = holder = Port
    ignored = ("resource_request", "qos_network_policy_id", "trunk_details")
    dispensable = ("dns_name", "dns_domain", "extra_dhcp_opts", "profile", "allowed_address_pairs")
    divisible = ("security_groups",)
    batch = 500
    closes = True

    def accept(self, item: Item) -> AcceptedItem:
        if item.get("device_owner", "").startswith(TRUSTED_OWNER_PREFIX):  # Neutron filters none either
            item = item | {"port_security_enabled": False, "security_groups": [], "allowed_address_pairs": []}
        return super().accept(item | {"security_groups": item.get("security_groups", [])})

    def referring(self, values: Values) -> Collection[str]:
        return ["device_id"] if role_of(values.get("device_owner", "")) else []

    def create(self, context: Context, requests: Sequence[Values]) -> None:
        context.service(Port).add_all(requests)

    def update(self, context: Context, old: Port, values: Values) -> None:
        if old.device_owner in TENANT_SERVICE_OWNERS:  # the rest is its service's to say
            values = {name: values[name] for name in values.keys() & {"name", "description", "tags"}}
        super().update(context, old, values)

    def remove(self, context: Context, old: Port) -> None:
        """A router's port may make way for another on its subnet, which routes and floating IPs then use."""
        if role_of(old.device_owner) in (Role.INTERFACE, Role.GATEWAY):
            routers = context.tx.find(Router, gw_port_id=old.id)
            context.tx.update([replace(router, gw_port_id=None) for router in routers])
            [old] = context.tx.update([replace(old, device_id="")])
        context.service(Port).remove(old)

    def close(self, context: Context, old: Port, item: Item) -> None:
        """It also gives up the addresses that it has lost, which two ports may be exchanging."""
        wanted = {part["ip_address"] for part in self.reservable(item)}
        kept = tuple(fixed for fixed in old.fixed_ips if fixed.ip_address in wanted)
        context.tx.update([new] if (new := replace(old, admin_state_up=False, fixed_ips=kept)) != old else [])

    def reservable(self, item: Item) -> Iterator[Item]:
        return _parts(item.get("fixed_ips"), ("subnet_id", "ip_address"))

    def reserve(self, context: Context, reservation: Reservation) -> None:
        """Not by its service, which would mind the subnet's service types and make a default group."""
        item, part = reservation.item, reservation.part
        subnet = context.service(Subnet).get(parse(Id, part["subnet_id"], "subnet_id"))
        address = parse(IpAddress, part["ip_address"], "ip_address")
        port = Port(
            **reservation.holder_values,
            project_id=parse(Text, item.get("project_id") or subnet.project_id, "project_id"),
            network_id=subnet.network_id,
            mac_address=allocate_macs(context.tx, 1, ())[0],
            device_owner=_RESERVED_OWNER,
            fixed_ips=(AddressAllocator(context.tx).claim(subnet, address),),
        )
        context.tx.insert([port])


def _parts(parts: Any, names: Sequence[str]) -> Iterator[Item]:
    for part in parts if isinstance(parts, list) else ():
        if isinstance(part, dict) and part.get(names[0]) not in (None, "local"):
            yield {name: part.get(name) for name in names}


def _parsed(model: type[Any], part: Item) -> Values:
    fields = ((KINDS[model].by_api_name[name], raw) for name, raw in part.items() if raw is not None)
    return {
        field.name: parse(field.accepts or field.annotation, raw, field.api_name) for field, raw in fields
    }


STEPS = (Networks, Subnets, Ports)
