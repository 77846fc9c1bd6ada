"""What the feature brings."""

from controller.apps.neutron.guard import refuse_other_writers
from controller.apps.neutron.news import NeutronNews
from controller.apps.neutron.routes import ROUTES
from controller.plugin import Plugin

PLUGIN = Plugin(guards=[refuse_other_writers], routes=[ROUTES], workers=[NeutronNews])
