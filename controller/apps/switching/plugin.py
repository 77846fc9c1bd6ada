"""What the feature brings."""

from controller.apps.switching.api.network import NetworkService
from controller.apps.switching.api.port import PortService
from controller.apps.switching.api.subnet import SubnetService
from controller.apps.switching.flows import (
    arp,
    binding,
    crowding,
    flooding,
    migration,
    misses,
    providers,
    segments,
    switching,
    tunnels,
    verdicts,
)
from controller.plugin import Plugin

PLUGIN = Plugin(
    order=10,
    services=[NetworkService, SubnetService, PortService],
    apps=[
        segments,
        binding,
        crowding,
        migration,
        verdicts,
        misses,
        switching,
        flooding,
        arp,
        tunnels,
        providers,
    ],
)
