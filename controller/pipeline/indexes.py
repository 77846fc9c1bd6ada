"""The ways in which apps look records up."""

from controller.model.derived import AppError, LivePort, NodeError
from controller.model.network import Network
from controller.model.node import Node
from controller.model.placement import Attachment, Lease
from controller.model.reports import Interface
from controller.model.router_port import Role, role_of
from controller.pipeline.program import Index

NODE_BY_NAME = Index(Node, lambda node: [node.name.lower()])
INTERFACES_BY_PORT = Index(Interface, lambda interface: [interface.port_id])
LIVE_PORTS = Index(LivePort, lambda port: [(port.node_id, port.network_id)])
LIVE_PORTS_BY_KEY = Index(LivePort, lambda port: [port.key])
FAULTS = Index(NodeError, lambda fault: [fault.resource_id])
FAILURES = Index(AppError, lambda failure: [failure.resource_id])
NODES_WITH_PORTS = Index(
    Attachment,
    lambda at: [] if role_of(at.device_owner) is Role.INTERFACE else [at.network_id],
    lambda at: at.node_id,
)
RETIRING_SEGMENTS = Index(Lease, lambda lease: [lease.segment] if lease.segment and not lease.active else [])

NETWORKS_BY_KEY = Index(Network, lambda network: [network.key])
