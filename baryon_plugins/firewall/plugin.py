"""What the plugin brings."""

from baryon_plugins.firewall import explain, importing, what_if
from baryon_plugins.firewall.api import FirewallGroupService, FirewallPolicyService, FirewallRuleService
from baryon_plugins.firewall.flows import guards, policies, ports, routers, shortcuts, taps
from controller.plugin import Plugin

PLUGIN = Plugin(
    services=[FirewallRuleService, FirewallPolicyService, FirewallGroupService],
    apps=[guards, policies, ports, routers, shortcuts, taps],
    explainers=explain.EXPLAINERS,
    judged=what_if.JUDGED,
    narrators=[explain.narrate],
    import_steps=importing.STEPS,
)
