"""What the feature brings."""

from controller.apps.nodes import flows
from controller.apps.nodes.api.agent import AgentService
from controller.apps.nodes.api.availability_zone import AvailabilityZoneService
from controller.apps.nodes.api.node import NodeService
from controller.apps.nodes.workers import Scheduler
from controller.plugin import Plugin

PLUGIN = Plugin(
    order=35, services=[AgentService, AvailabilityZoneService, NodeService], apps=[flows], workers=[Scheduler]
)
