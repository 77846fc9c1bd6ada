"""The ways from a number or an address back to its record. Each is built when it is first used."""

from controller.model.floatingip import FloatingIp
from controller.model.network import TUNNEL_TYPES, Network
from controller.model.node import Node
from controller.model.placement import Neighbour
from controller.model.port import Port
from controller.model.rbac_policy import RbacPolicy
from controller.model.reports import Interface
from controller.model.router import Router
from controller.pipeline.addresses import without_host_prefix
from controller.pipeline.program import Index


def addresses_of(port: Port) -> list[str]:
    """Its fixed addresses, then the single addresses that it is allowed as pairs."""
    pairs = (without_host_prefix(each.ip_address) for each in port.allowed_address_pairs)
    return [each.ip_address for each in port.fixed_ips] + [each for each in pairs if "/" not in each]


NODE_AT = Index(Node, lambda node: [node.tunnel_ip])
INTERFACE_AT = Index(Interface, lambda interface: [(interface.node_id, interface.ofport)])
NEIGHBOUR_AT = Index(Neighbour, lambda neighbour: [(neighbour.network_id, neighbour.ip_address)])
NETWORKS_BY_SEGMENT_ID = Index(
    Network, lambda network: [network.segmentation_id] if network.network_type in TUNNEL_TYPES else []
)
NETWORK_ON_WIRE = Index(
    Network,
    lambda each: [(each.physical_network, each.segmentation_id or 0)] if each.physical_network else [],
)
WIRED_NETWORKS = Index(Network, lambda network: [None] if network.physical_network else [])
PORTS_WITH_ADDRESS = Index(Port, lambda port: set(addresses_of(port)))
PORTS_WITH_MAC = Index(
    Port, lambda port: {port.mac_address, *(pair.mac_address for pair in port.allowed_address_pairs)}
)
FLOATING_IPS_OF = Index(FloatingIp, lambda floating: [floating.port_id] if floating.port_id else [])
ROUTERS_OF_PROJECT = Index(Router, lambda router: [router.project_id])
GRANTEES = Index(RbacPolicy, lambda policy: [policy.object_id], lambda policy: policy.target_tenant)
PORTS_BY_DEVICE = Index(Port, lambda port: [port.device_id] if port.trusted else [])
