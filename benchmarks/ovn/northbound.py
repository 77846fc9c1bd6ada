"""The workload as the rows that Neutron's ML2/OVN driver writes with its fastest settings."""

from dataclasses import dataclass
from ipaddress import IPv4Network
from itertools import count
from uuid import uuid4

from benchmarks.ovsdb import Operation, add_to, insert, inserted, mapping, rows
from benchmarks.tenants import PUBLIC_CIDR
from controller.lab.api import Resource
from controller.lab.plan import METADATA_ADDRESS, PUBLIC

_DROP_GROUP = "neutron_pg_drop"
_DROP_PRIORITY, _ALLOW_PRIORITY = 1000, 1002
_GENEVE_MTU = "1442"
_PUBLIC_SUBNET = IPv4Network(PUBLIC_CIDR)
_SWITCH_SETTINGS = {"mcast_snoop": "false", "mcast_flood_unregistered": "false", "vlan-passthru": "false"}
_ROUTER_OPTIONS = {"always_learn_from_arp_request": "false", "dynamic_neigh_routers": "true"}


@dataclass
class Network:
    name: str
    subnet: IPv4Network
    group: str
    router: str
    # The row of its DHCP options, once that is stored.
    dhcp_options: object = None
    # The router has the first, and the metadata port the second.
    addresses_used: int = 2


class Northbound:
    """Each method returns the operations of one change."""

    def __init__(self, gateways: list[str]) -> None:
        self._gateways = gateways
        self._macs = (f"fa:16:3e:{number.to_bytes(3).hex(':')}" for number in count(1))
        self._public_addresses = (_PUBLIC_SUBNET[number] for number in count(2))
        self.networks: list[Network] = []
        self.groups: list[str] = []

    def foundation(self) -> list[Operation]:
        localnet = {"type": "localnet", "addresses": "unknown", "options": mapping({"network_name": PUBLIC})}
        settings = mapping(_SWITCH_SETTINGS | {"broadcast-arps-to-all-routers": "true"})
        options = [["options", "insert", mapping({"ignore_lsp_down": "true"})]]
        return [
            {"op": "mutate", "mutations": options} | rows("NB_Global"),
            _acl("drop_in", "to-lport", f"outport == @{_DROP_GROUP} && ip", "drop"),
            _acl("drop_out", "from-lport", f"inport == @{_DROP_GROUP} && ip", "drop"),
            insert("Port_Group", "group", name=_DROP_GROUP, acls=inserted("drop_in", "drop_out")),
            insert("Logical_Switch_Port", "uplink", name="provnet", **localnet),
            insert("Logical_Switch", "switch", name=PUBLIC, ports=inserted("uplink"), other_config=settings),
        ]

    def tenant(self, number: int) -> list[Operation]:
        self.groups.append(group := f"pg_{number}")
        router, address = f"router{number}", next(self._public_addresses)
        # Neutron adds standbys. OVN would then wait for BFD, and its tunnels name a source address,
        # from which a sandbox cannot send.
        gateway = self._gateways[number % len(self._gateways)]
        return [
            _acl("out4", "from-lport", f"inport == @{group} && ip4"),
            _acl("out6", "from-lport", f"inport == @{group} && ip6"),
            _acl("own", "to-lport", f"outport == @{group} && ip4 && ip4.src == ${group}_ip4"),
            insert("Port_Group", "group", name=group, acls=inserted("out4", "out6", "own")),
            *self.tcp_rule(group, 22),
            insert("NAT", "snat", type="snat", logical_ip="0.0.0.0/0", external_ip=str(address)),
            insert(
                "Logical_Router_Static_Route", "out", ip_prefix="0.0.0.0/0", nexthop=str(_PUBLIC_SUBNET[1])
            ),
            insert(
                "Logical_Router",
                "router",
                name=router,
                options=mapping(_ROUTER_OPTIONS),
                nat=inserted("snat"),
                static_routes=inserted("out"),
            ),
            insert("HA_Chassis", "gateway", chassis_name=gateway, priority=1),
            insert("HA_Chassis_Group", "gateways", name=router, ha_chassis=inserted("gateway")),
            *self._attach(
                router,
                PUBLIC,
                f"{address}/{_PUBLIC_SUBNET.prefixlen}",
                {"nat-addresses": "router", "exclude-lb-vips-from-garp": "true"},
                ha_chassis_group=inserted("gateways"),
                options=mapping({"gateway_mtu": _GENEVE_MTU}),
            ),
        ]

    def network(self, tenant: int, cidr: str) -> list[Operation]:
        """The first operation inserts its DHCP options."""
        name, router = f"network{len(self.networks)}", f"router{tenant}"
        self.networks.append(network := Network(name, IPv4Network(cidr), self.groups[tenant], router))
        gateway, metadata = network.subnet[1], network.subnet[2]
        options = {
            "server_id": str(gateway),
            "server_mac": next(self._macs),
            "router": str(gateway),
            "lease_time": "43200",
            "mtu": _GENEVE_MTU,
            "classless_static_route": f"{{{METADATA_ADDRESS}/32,{metadata}, 0.0.0.0/0,{gateway}}}",
        }
        local = {"type": "localport", "addresses": f"{next(self._macs)} {metadata}"}
        settings = mapping(_SWITCH_SETTINGS)
        return [
            insert("DHCP_Options", "dhcp", cidr=cidr, options=mapping(options)),
            insert("Logical_Switch_Port", "metadata", name=f"{name}-metadata", **local),
            insert("Logical_Switch", "switch", name=name, ports=inserted("metadata"), other_config=settings),
            *self._attach(router, name, f"{gateway}/{network.subnet.prefixlen}", {}),
        ]

    def floating_ip(self, network: Network, port: Resource) -> list[Operation]:
        """For the network's newest port. As in Baryon's cloud, only the gateways reach the outside."""
        label, inside = f"nat{network.addresses_used}", network.subnet[network.addresses_used]
        addresses = {"logical_ip": str(inside), "external_ip": str(next(self._public_addresses))}
        return [
            insert("NAT", label, type="dnat_and_snat", logical_port=port["id"], **addresses),
            add_to(rows("Logical_Router", name=network.router), "nat", label),
        ]

    def port(self, network: Network, host: str, drops: bool = True) -> tuple[Resource, list[Operation]]:
        """Also returns what a hypervisor needs to plug it. Neutron puts every port in the drop group."""
        network.addresses_used += 1
        port = {"id": str(uuid4()), "mac_address": next(self._macs), "binding:host_id": host}
        address = f"{port['mac_address']} {network.subnet[network.addresses_used]}"
        row = {
            "addresses": address,
            "port_security": address,
            "dhcpv4_options": network.dhcp_options,
            "options": mapping({"requested-chassis": host}),
        }
        label = f"port{network.addresses_used}"
        groups = (_DROP_GROUP, network.group) if drops else (network.group,)
        return port, [
            insert("Logical_Switch_Port", label, name=port["id"], enabled=True, **row),
            add_to(rows("Logical_Switch", name=network.name), "ports", label),
            *(add_to(rows("Port_Group", name=name), "ports", label) for name in groups),
        ]

    def tcp_rule(self, group: str, port: int) -> list[Operation]:
        return [
            _acl("rule", "to-lport", f"outport == @{group} && ip4 && tcp && tcp.dst == {port}"),
            add_to(rows("Port_Group", name=group), "acls", "rule"),
        ]

    def _attach(
        self, router: str, switch: str, address: str, peer_options: dict[str, str], **columns: object
    ) -> list[Operation]:
        name = f"{router}-{switch}"
        options = mapping({"router-port": f"lrp-{name}"} | peer_options)
        row = {"name": f"lrp-{name}", "mac": next(self._macs), "networks": address, **columns}
        return [
            insert("Logical_Router_Port", "near", **row),
            add_to(rows("Logical_Router", name=router), "ports", "near"),
            insert(
                "Logical_Switch_Port", "far", name=name, type="router", addresses="router", options=options
            ),
            add_to(rows("Logical_Switch", name=switch), "ports", "far"),
        ]


def _acl(label: str, direction: str, match: str, action: str = "allow-related") -> Operation:
    priority = _DROP_PRIORITY if action == "drop" else _ALLOW_PRIORITY
    return insert("ACL", label, direction=direction, match=match, action=action, priority=priority)
