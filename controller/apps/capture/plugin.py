"""What the feature brings."""

from controller.apps.capture import flows
from controller.apps.capture.routes import ROUTES
from controller.apps.capture.worker import Capturer
from controller.plugin import Plugin

PLUGIN = Plugin(routes=[ROUTES], apps=[flows], workers=[Capturer])
