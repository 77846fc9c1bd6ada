"""How firewalls are imported."""

from baryon_plugins.firewall.model import FirewallGroup, FirewallPolicy, FirewallRule
from controller.importing.step import Step


class Rules(Step):
    model = FirewallRule
    filters = True


class Policies(Step):
    model = FirewallPolicy
    filters = True


class Groups(Step):
    model = FirewallGroup
    made_when_listed = True
    divisible = guards = ("ports",)


STEPS = (Rules, Policies, Groups)
