"""What the feature brings."""

from controller.apps.dhcp.flows import metadata, servers
from controller.plugin import Plugin

PLUGIN = Plugin(order=30, apps=[servers, metadata])
