"""What the feature brings."""

from controller.apps.loadbalancer import explain, importing
from controller.apps.loadbalancer.api.health_monitor import HealthMonitorService
from controller.apps.loadbalancer.api.listener import ListenerService
from controller.apps.loadbalancer.api.load_balancer import BalancerPlacement, LoadBalancerService
from controller.apps.loadbalancer.api.member import MemberService
from controller.apps.loadbalancer.api.octavia import ROUTES
from controller.apps.loadbalancer.api.pool import PoolService
from controller.apps.loadbalancer.flows import balancers, listeners
from controller.apps.loadbalancer.workers import TrafficRecorder
from controller.plugin import Plugin

PLUGIN = Plugin(
    order=40,
    services=[HealthMonitorService, ListenerService, LoadBalancerService, MemberService, PoolService],
    routes=[ROUTES],
    placements=[BalancerPlacement],
    apps=[balancers, listeners],
    workers=[TrafficRecorder],
    explainers={
        listeners.Unserved.CLIENT_NOT_ALLOWED: explain.client_not_allowed,
        listeners.Unserved.BALANCER_DISABLED: explain.balancer_disabled,
    },
    receivers=[explain.why_unserved],
    import_translations=[importing.translate],
    import_steps=importing.STEPS,
)
