"""What the feature brings."""

from controller.apps.delegation import explain, flows
from controller.apps.delegation.api import PrefixDelegationService
from controller.apps.delegation.worker import PrefixClients
from controller.plugin import Plugin

PLUGIN = Plugin(
    order=30,
    services=[PrefixDelegationService],
    apps=[flows],
    workers=[PrefixClients],
    narrators=[explain.narrate],
)
