"""Every service of the API."""

from controller.services.address_group import AddressGroupService
from controller.services.address_scope import AddressScopeService
from controller.services.agent import AgentService
from controller.services.availability_zone import AvailabilityZoneService
from controller.services.balancing.health_monitor import HealthMonitorService
from controller.services.balancing.listener import ListenerService
from controller.services.balancing.load_balancer import LoadBalancerService
from controller.services.balancing.member import MemberService
from controller.services.balancing.pool import PoolService
from controller.services.default_rule import DefaultRuleService
from controller.services.floatingip import FloatingIpService
from controller.services.ip_availability import IpAvailabilityService
from controller.services.network import NetworkService
from controller.services.node import NodeService
from controller.services.offers import FloatingIpPoolService, ServiceProviderService
from controller.services.port import PortService
from controller.services.port_forwarding import PortForwardingService
from controller.services.quota import QuotaService
from controller.services.rbac_policy import RbacPolicyService
from controller.services.router import RouterService
from controller.services.security_group import SecurityGroupService
from controller.services.security_group_rule import SecurityGroupRuleService
from controller.services.service import Registry
from controller.services.subnet import SubnetService
from controller.services.subnetpool import SubnetPoolService
from controller.services.topology import TopologyService

REGISTRY = Registry(
    [
        AddressGroupService,
        AddressScopeService,
        AgentService,
        AvailabilityZoneService,
        DefaultRuleService,
        FloatingIpPoolService,
        FloatingIpService,
        IpAvailabilityService,
        HealthMonitorService,
        ListenerService,
        LoadBalancerService,
        MemberService,
        NetworkService,
        NodeService,
        PoolService,
        PortForwardingService,
        PortService,
        QuotaService,
        RbacPolicyService,
        RouterService,
        SecurityGroupRuleService,
        SecurityGroupService,
        ServiceProviderService,
        SubnetPoolService,
        SubnetService,
        TopologyService,
    ]
)
