"""What what-if can judge of firewalls."""

from baryon_plugins.firewall.model import FirewallGroup, FirewallPolicy, FirewallRule
from controller.model.judged import Judged

JUDGED = [
    Judged(
        FirewallRule,
        "action enabled ip_version protocol source_ip_address destination_ip_address "
        "source_port destination_port",
        caveat=lambda rule: "names clients' ports" if rule.source_port else "",
    ),
    Judged(FirewallPolicy, "firewall_rules audited"),
    Judged(FirewallGroup, "admin_state_up ingress_firewall_policy_id egress_firewall_policy_id ports"),
]
