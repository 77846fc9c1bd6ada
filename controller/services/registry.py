"""Every service of the API."""

from controller.services.agent import AgentService
from controller.services.network import NetworkService
from controller.services.node import NodeService
from controller.services.port import PortService
from controller.services.service import Registry
from controller.services.subnet import SubnetService
from controller.services.subnetpool import SubnetPoolService

REGISTRY = Registry(
    [
        AgentService,
        NetworkService,
        NodeService,
        PortService,
        SubnetPoolService,
        SubnetService,
    ]
)
