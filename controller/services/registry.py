"""Every service of the API."""

from controller.apps.addressing.api.address_scope import AddressScopeService
from controller.apps.addressing.api.ip_availability import IpAvailabilityService
from controller.apps.addressing.api.subnetpool import SubnetPoolService
from controller.apps.loadbalancer.api.health_monitor import HealthMonitorService
from controller.apps.loadbalancer.api.listener import ListenerService
from controller.apps.loadbalancer.api.load_balancer import LoadBalancerService
from controller.apps.loadbalancer.api.member import MemberService
from controller.apps.loadbalancer.api.pool import PoolService
from controller.apps.nodes.api.agent import AgentService
from controller.apps.nodes.api.availability_zone import AvailabilityZoneService
from controller.apps.nodes.api.node import NodeService
from controller.apps.projects.api.quota import QuotaService
from controller.apps.projects.api.rbac_policy import RbacPolicyService
from controller.apps.projects.api.topology import TopologyService
from controller.apps.routing.api.floatingip import FloatingIpService
from controller.apps.routing.api.offers import FloatingIpPoolService, ServiceProviderService
from controller.apps.routing.api.port_forwarding import PortForwardingService
from controller.apps.routing.api.router import RouterService
from controller.apps.security.api.address_group import AddressGroupService
from controller.apps.security.api.default_rule import DefaultRuleService
from controller.apps.security.api.security_group import SecurityGroupService
from controller.apps.security.api.security_group_rule import SecurityGroupRuleService
from controller.apps.switching.api.network import NetworkService
from controller.apps.switching.api.port import PortService
from controller.apps.switching.api.subnet import SubnetService
from controller.services.service import Registry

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
