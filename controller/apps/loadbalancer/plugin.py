"""What the feature brings."""

from controller.apps.loadbalancer.api.health_monitor import HealthMonitorService
from controller.apps.loadbalancer.api.listener import ListenerService
from controller.apps.loadbalancer.api.load_balancer import LoadBalancerService
from controller.apps.loadbalancer.api.member import MemberService
from controller.apps.loadbalancer.api.pool import PoolService
from controller.apps.loadbalancer.flows import balancers, listeners
from controller.apps.loadbalancer.workers import TrafficRecorder
from controller.plugin import Plugin

PLUGIN = Plugin(
    order=40,
    services=[HealthMonitorService, ListenerService, LoadBalancerService, MemberService, PoolService],
    apps=[balancers, listeners],
    workers=[TrafficRecorder],
)
