"""Every service of the API."""

from controller.services.address_group import AddressGroupService
from controller.services.address_scope import AddressScopeService
from controller.services.agent import AgentService
from controller.services.floatingip import FloatingIpService
from controller.services.network import NetworkService
from controller.services.node import NodeService
from controller.services.port import PortService
from controller.services.port_forwarding import PortForwardingService
from controller.services.router import RouterService
from controller.services.security_group import SecurityGroupService
from controller.services.security_group_rule import SecurityGroupRuleService
from controller.services.service import Registry
from controller.services.subnet import SubnetService
from controller.services.subnetpool import SubnetPoolService

REGISTRY = Registry(
    [
        AddressGroupService,
        AddressScopeService,
        AgentService,
        FloatingIpService,
        NetworkService,
        NodeService,
        PortForwardingService,
        PortService,
        RouterService,
        SecurityGroupRuleService,
        SecurityGroupService,
        SubnetPoolService,
        SubnetService,
    ]
)
