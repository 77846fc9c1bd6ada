"""How firewalls are imported."""

from baryon_plugins.firewall.model import FirewallGroup, FirewallPolicy, FirewallRule
from controller.importing.step import ImportStep


class Rules(ImportStep):
    model = FirewallRule
    filters = True


class Policies(ImportStep):
    model = FirewallPolicy
    filters = True


class Groups(ImportStep):
    model = FirewallGroup
    made_when_listed = True
    divisible = guards = ("ports",)


STEPS = (Rules, Policies, Groups)
