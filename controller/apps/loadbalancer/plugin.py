"""What the feature brings."""

from controller.apps.loadbalancer import explain, importing, what_if
from controller.apps.loadbalancer.api.health_monitor import HealthMonitorService
from controller.apps.loadbalancer.api.l7 import L7PolicyService, L7RuleService
from controller.apps.loadbalancer.api.listener import ListenerService
from controller.apps.loadbalancer.api.load_balancer import BalancerPlacement, LoadBalancerService
from controller.apps.loadbalancer.api.member import MemberService
from controller.apps.loadbalancer.api.octavia import ROUTES
from controller.apps.loadbalancer.api.offers import (
    FlavorProfileService,
    FlavorService,
    ZoneProfileService,
    ZoneService,
)
from controller.apps.loadbalancer.api.pool import PoolService
from controller.apps.loadbalancer.flows import backends, balancers, listeners, members, pools, vips
from controller.apps.loadbalancer.monitoring import HealthReporter
from controller.apps.loadbalancer.secret_fetcher import SecretFetcher
from controller.apps.loadbalancer.workers import FlowTrafficRecorder, TrafficRecorder
from controller.plugin import Plugin

PLUGIN = Plugin(
    order=40,
    services=[
        *(LoadBalancerService, ListenerService, PoolService, MemberService, HealthMonitorService),
        *(L7PolicyService, L7RuleService),
        *(FlavorProfileService, FlavorService, ZoneProfileService, ZoneService),
    ],
    routes=[ROUTES],
    placements=[BalancerPlacement],
    apps=[backends, balancers, listeners, vips, pools, members],
    workers=[SecretFetcher, TrafficRecorder, FlowTrafficRecorder, HealthReporter],
    explainers=explain.EXPLAINERS,
    judged=what_if.JUDGED,
    narrators=[explain.narrate],
    receivers=[explain.why_unserved],
    proxies=[explain.proxied_to],
    import_translations=[importing.translate],
    import_steps=importing.STEPS,
)
