"""Every app and rule that the engine runs."""

from collections.abc import Iterable
from types import ModuleType
from typing import Any

from controller.apps.dhcp.flows import metadata, servers
from controller.apps.loadbalancer.flows import balancers, listeners
from controller.apps.nodes import flows as shims
from controller.apps.routing.catalogue import MODULES as ROUTING
from controller.apps.security.flows import (
    exemptions,
    fragments,
    gates,
    groups,
    offload,
    preview,
    questions,
    sources,
)
from controller.apps.switching.flows import (
    arp,
    binding,
    crowding,
    flooding,
    migration,
    misses,
    providers,
    segments,
    tunnels,
    verdicts,
)
from controller.apps.switching.flows import unicast as switching
from controller.pipeline.program import App, Rule

SECURITY = (sources, exemptions, gates, fragments, questions, groups, preview)
# Rules run in this order, so that each mostly sees what those before it decided.
MODULES = (
    segments,
    binding,
    crowding,
    migration,
    *ROUTING,
    servers,
    shims,
    balancers,
    verdicts,
    misses,
    switching,
    flooding,
    *SECURITY,
    offload,
    listeners,
    metadata,
    arp,
    tunnels,
    providers,
)


def functions_in(modules: Iterable[ModuleType]) -> list[App[Any] | Rule[Any]]:
    return [
        member for module in modules for member in vars(module).values() if isinstance(member, App | Rule)
    ]


# Plugins add theirs.
FUNCTIONS = functions_in(MODULES)
