"""What the feature brings."""

from controller.apps.flowlog import flows
from controller.apps.flowlog.api import LoggableResourceService, LogService
from controller.apps.flowlog.importing import Logs
from controller.apps.flowlog.recorder import Recorder
from controller.apps.flowlog.routes import ROUTES
from controller.plugin import Plugin

PLUGIN = Plugin(
    services=[LogService, LoggableResourceService],
    routes=[ROUTES],
    apps=[flows],
    workers=[Recorder],
    import_steps=[Logs],
)
