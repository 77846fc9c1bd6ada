"""Networks: their segment, their MTU and who shares them."""

from collections.abc import Collection, Sequence

from controller.ipam.segments import allocate_segment
from controller.model.agent import DHCP_AGENT, Agent
from controller.model.errors import Conflict, InvalidInput
from controller.model.floatingip import FloatingIp
from controller.model.network import (
    ENCAPSULATION_BYTES,
    HIGHEST_SEGMENT_ID,
    PROVIDER_TYPES,
    TUNNEL_TYPES,
    Network,
)
from controller.model.node import Node
from controller.model.port import DHCP_OWNER, Port, dhcp_device
from controller.model.subnet import Subnet
from controller.model.subnetpool import SubnetPool
from controller.pipeline.values import TAG_BYTES
from controller.services.policy import ADMINS, OWNERS_AND_SERVICES, Permission
from controller.services.service import action
from controller.services.sharing import SharingService
from controller.services.validation import Values
from controller.services.views import render


class NetworkService(SharingService[Network]):
    model = Network
    paths = ("/v2.0/networks",)
    readers = OWNERS_AND_SERVICES
    by_network = frozenset({"update"})
    extensions = (
        ("external-net", "Neutron external network"),
        ("net-mtu", "Network MTU"),
        ("net-mtu-writable", "Network MTU (writable)"),
        ("provider", "Provider Network"),
        ("vlan-transparent", "Vlantransparent"),
    )

    def build(self, values: Values) -> Network:
        segment = self._segment(values)
        network_type, transparent = segment["network_type"], values.get("vlan_transparent", False)
        if transparent and network_type in PROVIDER_TYPES:
            raise InvalidInput(
                "vlan_transparent", f"a {network_type} network cannot carry its instances' tags"
            )
        values["mtu"] = self._mtu(network_type, transparent, values.get("mtu"))
        return Network(**values | segment)

    def revise(self, old: Network, values: Values) -> Network:
        if "mtu" in values:
            values["mtu"] = self._mtu(old.network_type, old.vlan_transparent, values["mtu"])
        return super().revise(old, values | self._changed_segment(old, values))

    def release(self, resource: Network) -> None:
        floating_ips = self.context.elevated().service(FloatingIp)
        for floating_ip in self.tx.find(FloatingIp, floating_network_id=resource.id):
            if not floating_ip.router_id:
                floating_ips.remove(floating_ip)
        ports = self.context.elevated().service(Port)
        here = ports.table.c.network_id == resource.id
        for port in ports.find(here, ports.table.c.device_owner != DHCP_OWNER, limit=1):
            message = (
                f"Unable to delete network {resource.id}. There are one or more ports still in use on the "
                f"network, such as {port.id}."
            )
            raise Conflict("NetworkInUse", message)
        for port in ports.find(here):
            ports.remove(port)

    @action(
        "GET",
        path="dhcp-agents",
        gives={"agents": tuple[Agent, ...]},
        needs=Permission("get_dhcp-agents", ADMINS),
    )
    def list_dhcp_agents(self, network: Network, body: object) -> Values:
        agents = self.context.service(Agent)
        ports = self.tx.find(Port, device_id=dhcp_device(network.id))
        hosts = [*network.dhcp_promised, *(port.host_id for port in ports if port.serves_dhcp)]
        found = agents.find(agents.table.c.agent_type == DHCP_AGENT, agents.table.c.host.in_(hosts))
        return {"agents": render(agents, found)}

    def derive(self, resources: Sequence[Network]) -> Sequence[Values]:
        derived: dict[str, Values] = {
            network.id: {"subnets": (), "ipv4_address_scope": None, "ipv6_address_scope": None}
            for network in resources
        }
        for subnet in self.tx.among(Subnet, "network_id", derived):
            derived[subnet.network_id]["subnets"] += (subnet.id,)
            if subnet.subnetpool_id and (pool := self.tx.get(SubnetPool, subnet.subnetpool_id)):
                derived[subnet.network_id][f"ipv{subnet.ip_version}_address_scope"] = pool.address_scope_id
        zones = self._dhcp_zones(derived)
        return [
            derived[each.id] | {"availability_zones": tuple(sorted(zones[each.id]))} for each in resources
        ]

    def _dhcp_zones(self, network_ids: Collection[str]) -> dict[str, set[str]]:
        servers = self.tx.among(Port, "device_id", [dhcp_device(id_) for id_ in network_ids])
        hosts = self.tx.among(Node, "lower_name", {port.host_id.lower() for port in servers})
        zone_of = {node.lower_name: node.availability_zone for node in hosts}
        zones: dict[str, set[str]] = {id_: set() for id_ in network_ids}
        for port in servers:
            if port.serves_dhcp and (zone := zone_of.get(port.host_id.lower())):
                zones[port.network_id].add(zone)
        return zones

    def _mtu(self, network_type: str, transparent: bool, asked: int | None) -> int:
        largest = self.settings.underlay_mtu - ENCAPSULATION_BYTES.get(network_type, 0)
        if transparent and network_type in TUNNEL_TYPES:
            largest, network_type = largest - TAG_BYTES, f"VLAN-transparent {network_type}"
        if asked and asked > largest:
            raise InvalidInput(
                "mtu",
                f"{asked} is more than {largest}, which is what a {network_type} "
                f"network can carry while underlay_mtu is {self.settings.underlay_mtu}",
            )
        return asked or largest

    def _changed_segment(self, old: Network, values: Values) -> Values:
        """Clients send back what they have read, so a value that stays the same is no change."""
        segment = {
            name: getattr(old, name) for name in ("network_type", "physical_network", "segmentation_id")
        }
        changed = {name: values[name] for name in segment if values.get(name) not in (None, 0, segment[name])}
        if changed and (old.network_type != "vlan" or changed.keys() != {"segmentation_id"}):
            raise InvalidInput("the provider attributes", "only a vlan network's segmentation_id can change")
        return self._segment(segment | changed) if changed else segment

    def _segment(self, values: Values) -> Values:
        network_type = values.get("network_type")
        physical_network, number = values.get("physical_network"), values.get("segmentation_id")
        if number == 0 and network_type not in HIGHEST_SEGMENT_ID:
            number = None
        _check_segment(network_type, physical_network, number)
        network_type = network_type or self.settings.tenant_network_type
        if number is None and network_type in HIGHEST_SEGMENT_ID:
            ranges = self.settings.segment_ranges(network_type)
            physical_network, number = allocate_segment(self.tx, network_type, physical_network, ranges)
        key = None if network_type == "local" else f"{network_type}:{physical_network or ''}:{number or ''}"
        if key and (holders := self.tx.find(Network, segment_key=key)):
            raise _segment_in_use(holders[0])
        return {
            "network_type": network_type,
            "physical_network": physical_network,
            "segmentation_id": number,
            "segment_key": key,
        }


def _check_segment(network_type: str | None, physical_network: str | None, number: int | None) -> None:
    if network_type is None:
        if physical_network or number is not None:
            raise InvalidInput("provider:network_type", "it is required with any other provider attribute")
        return
    if physical_network and network_type not in PROVIDER_TYPES:
        raise InvalidInput("provider:physical_network", f"a {network_type} network has none")
    if not physical_network and (network_type == "flat" or (network_type == "vlan" and number is not None)):
        raise InvalidInput("provider:physical_network", f"it is required for this {network_type} network")
    if number is None:
        return
    if network_type not in HIGHEST_SEGMENT_ID:
        raise InvalidInput("provider:segmentation_id", f"a {network_type} network has none")
    highest = HIGHEST_SEGMENT_ID[network_type]
    if not 1 <= number <= highest:
        raise InvalidInput("provider:segmentation_id", f"{network_type} ids run from 1 to {highest}")


def _segment_in_use(holder: Network) -> Conflict:
    name, segment = {
        "flat": ("FlatNetworkInUse", f"Physical network {holder.physical_network}"),
        "vlan": ("VlanIdInUse", f"VLAN {holder.segmentation_id} on {holder.physical_network}"),
    }.get(holder.network_type, ("TunnelIdInUse", f"The {holder.network_type} id {holder.segmentation_id}"))
    return Conflict(name, f"Unable to create the network. {segment} is in use by network {holder.id}.")
