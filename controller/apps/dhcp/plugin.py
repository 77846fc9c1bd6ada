"""What the feature brings."""

from controller.apps.dhcp import importing
from controller.apps.dhcp.api.servers import DhcpPlacement
from controller.apps.dhcp.explain import EXPLAINERS
from controller.apps.dhcp.flows import metadata, servers
from controller.plugin import Plugin

PLUGIN = Plugin(
    order=30,
    placements=[DhcpPlacement],
    apps=[servers, metadata],
    explainers=EXPLAINERS,
    import_translations=[importing.translate],
)
