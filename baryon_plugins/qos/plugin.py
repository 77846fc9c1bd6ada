"""What the plugin brings."""

from baryon_plugins.qos.apps import policing
from baryon_plugins.qos.bindings import FloatingIpBindings, GatewayBindings, NetworkBindings, PortBindings
from baryon_plugins.qos.narration import narrate
from baryon_plugins.qos.policies import PolicyService
from baryon_plugins.qos.rule_types import RuleTypeService
from baryon_plugins.qos.rules import BandwidthLimitService, DscpMarkingService, PacketRateLimitService
from controller.plugin import Plugin

PLUGIN = Plugin(
    services=[
        PolicyService,
        BandwidthLimitService,
        PacketRateLimitService,
        DscpMarkingService,
        RuleTypeService,
    ],
    addons=[NetworkBindings, PortBindings, FloatingIpBindings, GatewayBindings],
    apps=[policing],
    narrators=[narrate],
)
