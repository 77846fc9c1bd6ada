"""Every app and rule that the engine runs."""

from typing import Any

from controller.apps import arp, binding, flooding, misses, providers, segments, switching, tunnels, verdicts
from controller.apps.routing.catalogue import MODULES as ROUTING
from controller.pipeline.program import App, Rule

# Rules run in this order, so that each mostly sees what those before it decided.
MODULES = (segments, binding, *ROUTING, verdicts, misses, switching, flooding, arp, tunnels, providers)

FUNCTIONS: list[App[Any] | Rule[Any]] = [
    member for module in MODULES for member in vars(module).values() if isinstance(member, App | Rule)
]
