"""What the plugin brings."""

from baryon_plugins.firewall import tracing
from baryon_plugins.firewall.apps import guards, policies, ports, routers, shortcuts
from baryon_plugins.firewall.services import FirewallGroupService, FirewallPolicyService, FirewallRuleService
from controller.plugin import Plugin

PLUGIN = Plugin(
    services=[FirewallRuleService, FirewallPolicyService, FirewallGroupService],
    apps=[guards, policies, ports, routers, shortcuts],
    explainers=tracing.EXPLAINERS,
    narrators=[tracing.narrate],
)
