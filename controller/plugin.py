"""What a plugin brings, and how this process takes it in."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from controller.apps.catalogue import FUNCTIONS, functions_in
from controller.debug.names import Names
from controller.debug.trace.causes import Why
from controller.debug.trace.reasons import EXPLAINERS, Scene
from controller.debug.trace.steps import NARRATORS
from controller.debug.trace.tables import Visit
from controller.installed import installed
from controller.pipeline.drops import DropReason
from controller.services.registry import REGISTRY
from controller.services.service import Addon, Service
from controller.settings import PluginSettings, SettingsError, load_plugin
from controller.workers import Worker


@dataclass(frozen=True, kw_only=True)
class Plugin:
    """Its records, flow tables and stages are declared as their modules are imported."""

    services: Sequence[type[Service[Any]]] = ()
    addons: Sequence[type[Addon[Any]]] = ()
    # The modules that hold its apps and rules.
    apps: Sequence[ModuleType] = ()
    workers: Sequence[type[Worker]] = ()
    settings: type[PluginSettings] | None = None
    # For `trace`: why a packet was dropped, and what to say of a flow that it passed, if anything.
    explainers: Mapping[DropReason, Callable[[Scene], Why]] = field(default_factory=dict)
    narrators: Sequence[Callable[[Names, Visit], str]] = ()


ACTIVE: dict[str, Plugin] = {}


def activate(names: Iterable[str]) -> None:
    """Once, before a store or an engine is made. By name, so that all controllers give out the same bits."""
    for name in sorted(set(names) - ACTIVE.keys()):
        plugin = load_plugin(name)
        if not isinstance(plugin, Plugin):
            raise SettingsError(f"plugins: {name} cannot be loaded: {installed()[name].value} is no Plugin")
        REGISTRY.add(plugin.services, plugin.addons)
        FUNCTIONS.extend(functions_in(plugin.apps))
        EXPLAINERS.update(plugin.explainers)
        NARRATORS.extend(plugin.narrators)
        ACTIVE[name] = plugin
