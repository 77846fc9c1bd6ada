from prometheus_client.core import GaugeMetricFamily

from blocklist import apps
from blocklist.model import BlockedPort, Blocklist
from blocklist.services import BlocklistService, BlocklistSettings, PortBlocklist
from controller.debug.trace.causes import Why
from controller.pipeline.fields import SOURCE
from controller.plugin import Plugin
from controller.workers import Worker


def explain(scene):
    names = scene.names
    blocked = names.view.need(BlockedPort, scene.port(SOURCE).id)
    return Why(scene.say("{destination} is on ") + names.of(names.view.get(Blocklist, blocked.blocklist_id)))


class Census(Worker):
    async def run(self):
        """It has nothing to do between two readings of /metrics."""

    def collect(self):
        ports = len(self.window.every(BlockedPort))
        yield GaugeMetricFamily("blocklist_ports", "Ports that have a blocklist", ports)


PLUGIN = Plugin(
    services=[BlocklistService],
    addons=[PortBlocklist],
    apps=[apps],
    workers=[Census],
    settings=BlocklistSettings,
    explainers={apps.Blocked.BLOCKLISTED: explain},
)
