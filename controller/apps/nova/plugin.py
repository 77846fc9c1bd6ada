"""What the feature brings."""

from controller.apps.nova.workers import NovaNotifier
from controller.plugin import Plugin

PLUGIN = Plugin(workers=[NovaNotifier])
