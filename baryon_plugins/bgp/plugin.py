"""What the plugin brings."""

from controller.plugin import Plugin

PLUGIN = Plugin()
