"""What the feature brings."""

from controller.apps.routing import explain, importing, what_if
from controller.apps.routing.api import floatingip, l3_scheduler, offers, port_forwarding, router, topology
from controller.apps.routing.flows import (
    answers,
    failover,
    floating,
    forwarding,
    gateways,
    handover,
    neighbours,
    packet_ins,
    ports,
    routes,
    scopes,
    sizes,
    snat_sync,
    standbys,
    upstream,
    verdicts,
)
from controller.apps.routing.flows.placement import RouterPortBinder
from controller.apps.routing.workers.agent import RouterAgent
from controller.apps.routing.workers.snat_sync import SnatSync
from controller.apps.routing.workers.upstream import UpstreamMonitor
from controller.plugin import Plugin

PLUGIN = Plugin(
    order=20,
    services=[
        floatingip.FloatingIpService,
        offers.FloatingIpPoolService,
        offers.ServiceProviderService,
        port_forwarding.PortForwardingService,
        router.RouterService,
        topology.TopologyService,
    ],
    placements=[l3_scheduler.GatewayPlacement],
    apps=[
        ports,
        failover,
        routes,
        scopes,
        gateways,
        floating,
        forwarding,
        handover,
        sizes,
        answers,
        neighbours,
        packet_ins,
        verdicts,
        standbys,
        snat_sync,
        upstream,
    ],
    binders=[RouterPortBinder()],
    workers=[RouterAgent, SnatSync, UpstreamMonitor],
    explainers=explain.EXPLAINERS,
    judged=what_if.JUDGED,
    narrators=[explain.narrate],
    import_translations=[importing.translate],
    import_steps=importing.STEPS,
)
