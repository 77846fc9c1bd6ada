"""What the feature brings."""

from controller.apps.nova import flows
from controller.apps.nova.workers.migration import MigrationWatch
from controller.apps.nova.workers.notifier import NovaNotifier
from controller.plugin import Plugin

PLUGIN = Plugin(order=15, apps=[flows], workers=[MigrationWatch, NovaNotifier])
