"""What what-if can judge of firewalls."""

from baryon_plugins.firewall.model import FirewallGroup, FirewallPolicy, FirewallRule, port_bounds
from controller.model.judged import Concern, Judged
from controller.model.port import Port
from controller.model.record import RecordKey
from controller.model.router_port import role_of
from controller.pipeline.program import View


def _of_rule(view: View, rule: FirewallRule, ports: object) -> Concern:
    if rule.destination_port and not rule.source_port:
        return Concern(None, rule.ip_version, rule.ip_protocol, port_bounds(rule.destination_port))
    return Concern(None, rule.ip_version, rule.ip_protocol)


def _moved_rules(old: FirewallPolicy, new: FirewallPolicy) -> list[RecordKey]:
    """Those that come or go, and those that change places among the rest."""
    kept = set(old.firewall_rules) & set(new.firewall_rules)
    before, after = ([each for each in policy.firewall_rules if each in kept] for policy in (old, new))
    still = {one for one, other in zip(before, after, strict=True) if one == other}
    return [(FirewallRule, each) for each in {*old.firewall_rules, *new.firewall_rules} - still]


def _of_group(view: View, group: FirewallGroup, ports: object) -> Concern:
    is_on_a_router = any(role_of(view.need(Port, each).device_owner) for each in group.ports)
    return Concern() if is_on_a_router else Concern(frozenset(group.ports))


JUDGED = [
    Judged(
        FirewallRule,
        "action enabled ip_version protocol source_ip_address destination_ip_address "
        "source_port destination_port",
        caveat=lambda rule: "names clients' ports" if rule.source_port else "",
        concerns=_of_rule,
    ),
    # A group that has it changes too, if it comes or goes.
    Judged(
        FirewallPolicy,
        "firewall_rules audited",
        concerns=lambda *_: Concern(frozenset()),
        comes_down_to=_moved_rules,
    ),
    Judged(
        FirewallGroup,
        "admin_state_up ingress_firewall_policy_id egress_firewall_policy_id ports",
        concerns=_of_group,
    ),
]
