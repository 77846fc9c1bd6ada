"""The features that a server has by default."""

from controller.plugin import load_plugins
from controller.settings import Settings

PLUGINS = load_plugins(Settings.model_fields["plugins"].default)
REGISTRY = PLUGINS.registry
