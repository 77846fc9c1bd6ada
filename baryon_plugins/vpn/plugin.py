"""What the plugin brings."""

from baryon_plugins.vpn import explain, importing
from baryon_plugins.vpn.api.connections import ConnectionService
from baryon_plugins.vpn.api.endpoints import EndpointGroupService
from baryon_plugins.vpn.api.policies import IKEPolicyService, IPsecPolicyService
from baryon_plugins.vpn.api.services import VPNServiceService
from baryon_plugins.vpn.flows import daemon, ports, statuses, tunnels
from controller.plugin import Plugin

PLUGIN = Plugin(
    services=[
        IKEPolicyService,
        IPsecPolicyService,
        EndpointGroupService,
        VPNServiceService,
        ConnectionService,
    ],
    apps=[tunnels, daemon, ports, statuses],
    binders=[ports.ServicePortBinder()],
    explainers=explain.EXPLAINERS,
    forwarders=[explain.carry],
    import_translations=[importing.translate],
    import_steps=importing.STEPS,
)
