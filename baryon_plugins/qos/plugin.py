"""What the plugin brings."""

from baryon_plugins.qos import importing
from baryon_plugins.qos.api.bindings import FloatingIpBindings, GatewayBindings, NetworkBindings, PortBindings
from baryon_plugins.qos.api.policies import PolicyService
from baryon_plugins.qos.api.rule_types import RuleTypeService
from baryon_plugins.qos.api.rules import BandwidthLimitService, DscpMarkingService, PacketRateLimitService
from baryon_plugins.qos.explain import narrate
from baryon_plugins.qos.flows import policing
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
    import_steps=importing.STEPS,
    import_translations=[importing.translate],
)
