"""What the feature brings."""

from controller.apps.routing import explain, importing
from controller.apps.routing.api.floatingip import FloatingIpService
from controller.apps.routing.api.l3_scheduler import GatewayPlacement
from controller.apps.routing.api.offers import FloatingIpPoolService, ServiceProviderService
from controller.apps.routing.api.port_forwarding import PortForwardingService
from controller.apps.routing.api.router import RouterService
from controller.apps.routing.api.topology import TopologyService
from controller.apps.routing.flows import (
    answers,
    failover,
    floating,
    gateways,
    neighbours,
    packet_ins,
    ports,
    routes,
    scopes,
    verdicts,
)
from controller.apps.routing.flows.placement import RouterPortBinder
from controller.apps.routing.workers.agent import RouterAgent
from controller.plugin import Plugin

PLUGIN = Plugin(
    order=20,
    services=[
        FloatingIpService,
        FloatingIpPoolService,
        ServiceProviderService,
        PortForwardingService,
        RouterService,
        TopologyService,
    ],
    placements=[GatewayPlacement],
    apps=[ports, failover, routes, scopes, gateways, floating, answers, neighbours, packet_ins, verdicts],
    binders=[RouterPortBinder()],
    workers=[RouterAgent],
    explainers=explain.EXPLAINERS,
    narrators=[explain.narrate],
    import_translations=[importing.translate],
    import_steps=importing.STEPS,
)
