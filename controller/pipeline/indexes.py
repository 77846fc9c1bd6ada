"""The ways to look records up. Each index is built when it is first used."""

from controller.model.derived import AppError, Centralised, FlowMac, LivePort, NodeError
from controller.model.floatingip import FloatingIp
from controller.model.network import TUNNEL_TYPES, Network
from controller.model.node import Node
from controller.model.placement import Attachment, Lease, Neighbour
from controller.model.port import GATEWAY_OWNER, Port
from controller.model.port_forwarding import PortForwarding
from controller.model.rbac_policy import RbacPolicy
from controller.model.reports import Interface
from controller.model.router import Router
from controller.model.router_port import Role, RouterPort, role_of
from controller.model.subnet import Subnet
from controller.pipeline.addresses import without_host_prefix
from controller.pipeline.program import Index


def addresses_of(port: Port) -> list[str]:
    """Its fixed addresses, then the single addresses that it is allowed as pairs."""
    pairs = (without_host_prefix(each.ip_address) for each in port.allowed_address_pairs)
    return [each.ip_address for each in port.fixed_ips] + [each for each in pairs if "/" not in each]


NODE_BY_NAME = Index(Node, lambda node: [node.name.lower()])
INTERFACES_BY_PORT = Index(Interface, lambda interface: [interface.port_id])
LIVE_PORTS = Index(LivePort, lambda port: [(port.node_id, port.network_id)])
LIVE_PORTS_BY_KEY = Index(LivePort, lambda port: [port.key])
NODE_ERRORS = Index(NodeError, lambda error: [error.resource_id])
APP_ERRORS = Index(AppError, lambda error: [error.resource_id])
NODES_WITH_PORTS = Index(
    Attachment,
    lambda at: [] if role_of(at.device_owner) is Role.INTERFACE else [at.network_id],
    lambda at: at.node_id,
)
RETIRING_SEGMENTS = Index(Lease, lambda lease: [lease.segment] if lease.segment and not lease.active else [])
NETWORKS_BY_KEY = Index(Network, lambda network: [network.key])

# For routing.
NODES = Index(Node, lambda node: [None])
GATEWAY_NODES = Index(Node, lambda node: [None] if node.gateway else [])
GATEWAYS_BY_NODE = Index(Attachment, lambda at: [at.node_id] if at.device_owner == GATEWAY_OWNER else [])
INTERFACE_NETWORKS = Index(
    Port,
    lambda port: [port.device_id] if role_of(port.device_owner) is Role.INTERFACE else [],
    lambda port: port.network_id,
)
INTERFACES = Index(Port, INTERFACE_NETWORKS.keys)
CENTRALISED = Index(Centralised, lambda need: [need.router_id], lambda need: need.router_id)
SUBNETS_BY_NETWORK = Index(Subnet, lambda subnet: [subnet.network_id])
FORWARDINGS = Index(PortForwarding, lambda forwarding: [forwarding.floatingip_id])

PORTS_BY_ROUTER = Index(RouterPort, lambda port: [] if port.role is Role.FLOATING else [port.router_id])
PORTS_BY_NETWORK = Index(RouterPort, lambda port: [(port.network_id, port.role)])
PORTS_BY_KEY = Index(RouterPort, lambda port: [port.key])
PORTS_BY_ADDRESS = Index(RouterPort, lambda port: [(port.network_id, a.ip_address) for a in port.addresses])
# It has few distinct values, so one more router or interface seldom changes it.
ROLES_BY_NETWORK = Index(RouterPort, lambda port: [port.network_id], lambda port: port.role.name)

# From a number or an address back to its record.
NODE_AT = Index(Node, lambda node: [node.tunnel_ip])
INTERFACE_AT = Index(Interface, lambda interface: [(interface.node_id, interface.ofport)])
NEIGHBOUR_AT = Index(Neighbour, lambda neighbour: [(neighbour.network_id, neighbour.ip_address)])
NEIGHBOURS_WITH_MAC = Index(Neighbour, lambda neighbour: [neighbour.mac_address])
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
FLOW_MACS = Index(FlowMac, lambda each: [each.mac], lambda each: each.node_id)
FLOATING_IPS_OF = Index(FloatingIp, lambda floating: [floating.port_id] if floating.port_id else [])
ROUTERS_OF_PROJECT = Index(Router, lambda router: [router.project_id])
GRANTEES = Index(RbacPolicy, lambda policy: [policy.object_id], lambda policy: policy.target_tenant)
PORTS_BY_DEVICE = Index(Port, lambda port: [port.device_id] if port.trusted else [])
