"""The ways in which routing looks records up."""

from controller.model.derived import Centralised
from controller.model.node import Node
from controller.model.placement import Attachment
from controller.model.port import GATEWAY_OWNER, Port
from controller.model.port_forwarding import PortForwarding
from controller.model.router_port import Role, RouterPort, role_of
from controller.model.subnet import Subnet
from controller.pipeline.program import Index

NODES = Index(Node, lambda node: [None])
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
# These two have few distinct values, so one more router or interface seldom changes them.
ROLES_BY_NETWORK = Index(RouterPort, lambda port: [port.network_id], lambda port: port.role.name)
MTUS_BY_ROUTER = Index(RouterPort, lambda port: [port.router_id], lambda port: str(port.mtu))
