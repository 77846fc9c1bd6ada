"""`PLUGIN`, which the entry point names, lists all the rest."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily, Metric

from blocklist import apps
from blocklist.model import BlockedPort, Blocklist
from blocklist.services import BlocklistService, BlocklistSettings, PortBlocklist
from controller.debug.trace.causes import Why
from controller.debug.trace.reasons import Scene
from controller.pipeline.fields import SOURCE
from controller.plugin import Plugin
from controller.workers import Worker


def explain(scene: Scene) -> Why:
    names, port = scene.names, scene.port(SOURCE)
    blocked = names.view.need(BlockedPort, port.id if port else "")
    blocklist = names.view.get(Blocklist, blocked.blocklist_id or "")
    return Why(scene.say("{destination} is on ") + names.of(blocklist))


class Census(Worker):
    async def run(self) -> None:
        """It has nothing to do between two readings of /metrics."""

    def collect(self) -> Iterator[Metric]:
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
