"""What the feature brings."""

from controller.apps.switching import explain, importing, what_if
from controller.apps.switching.api.network import NetworkService
from controller.apps.switching.api.port import PortService
from controller.apps.switching.api.subnet import SubnetService
from controller.apps.switching.flows import (
    arp,
    crowding,
    flooding,
    misses,
    old_bridges,
    probes,
    providers,
    subinterfaces,
    switching,
    transparent,
    tunnel_floods,
    tunnels,
)
from controller.apps.switching.flows.binding import InterfaceBinder
from controller.plugin import Plugin

PLUGIN = Plugin(
    order=10,
    services=[NetworkService, SubnetService, PortService],
    apps=[
        crowding,
        misses,
        switching,
        subinterfaces,
        transparent,
        flooding,
        arp,
        tunnels,
        tunnel_floods,
        probes,
        providers,
        old_bridges,
    ],
    binders=[InterfaceBinder()],
    explainers=explain.EXPLAINERS,
    judged=what_if.JUDGED,
    import_translations=[importing.translate],
    import_steps=importing.STEPS,
)
