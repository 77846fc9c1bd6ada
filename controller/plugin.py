"""What a feature brings, and the features that a process has."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

from controller.installed import built_in, installed, modules_named
from controller.model.judged import Judged
from controller.model.port import Port
from controller.pipeline.binding import Binder, binding_rules
from controller.pipeline.program import App, Rule
from controller.services.placement import Placement
from controller.services.service import Addon, Guard, Registry, Service
from controller.settings import PluginSettings, SettingsError, load_plugin

if TYPE_CHECKING:  # the layers that use the hooks lie above this one
    from controller.api.rest.routes import Routes
    from controller.debug.names import Names
    from controller.debug.trace.causes import Why
    from controller.debug.trace.hosts import Proxied
    from controller.debug.trace.packet import Packet
    from controller.debug.trace.reasons import Explainers
    from controller.debug.trace.tables import Visit
    from controller.importing.inventory import Inventory
    from controller.importing.step import ImportStep
    from controller.workers import Worker

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Plugin:
    """Its records, flow tables and stages are declared as their modules are imported."""

    # A feature that reads what another's rules decide comes later, so that its own run once a pass.
    order: int = 100
    services: Sequence[type[Service[Any]]] = ()
    addons: Sequence[type[Addon[Any]]] = ()
    # They may refuse any client's write. Each sees its service before the work, and again after it.
    guards: Sequence[Guard] = ()
    routes: Sequence[Routes] = ()
    placements: Sequence[type[Placement]] = ()
    # The modules that hold its apps and rules.
    apps: Sequence[ModuleType] = ()
    binders: Sequence[Binder] = ()
    workers: Sequence[type[Worker]] = ()
    settings: type[PluginSettings] | None = None
    # For `import`: what brings the source's items to Baryon's form, and the kinds that are not plain.
    import_translations: Sequence[Callable[[Inventory], None]] = ()
    import_steps: Sequence[type[ImportStep]] = ()
    # For `trace`: why a packet was dropped, and what to say of a flow that it passed, if anything.
    explainers: Explainers = field(default_factory=dict)
    narrators: Sequence[Callable[[Names, Visit], str]] = ()
    # And why what runs behind a port would not answer a packet that reached it.
    receivers: Sequence[Callable[[Names, Port, Packet], Why | None]] = ()
    # And where it would try to pass the connection on, in turn.
    proxies: Sequence[Callable[[Names, Port, Packet], Sequence[Proxied]]] = ()
    # For `what-if`: the resources and fields whose whole effect a trace shows.
    judged: Sequence[Judged] = ()
    # Of a port that is only a packet's next hop: why it goes no further, or words for what happens to it.
    forwarders: Sequence[Callable[[Names, Port, Packet], Why | str | None]] = ()


class Plugins:
    """The features of a process. It is made once, before a store or an engine."""

    def __init__(self, plugins: Iterable[Plugin]) -> None:
        self.all = sorted(plugins, key=lambda plugin: plugin.order)
        services, addons = self.every(lambda p: p.services), self.every(lambda p: p.addons)
        placements, guards = self.every(lambda p: p.placements), self.every(lambda p: p.guards)
        self.registry = Registry(services, addons, placements, guards)
        members = (member for module in self.every(lambda p: p.apps) for member in vars(module).values())
        self.functions: list[App[Any] | Rule[Any]] = [*binding_rules(self.every(lambda p: p.binders))]
        self.functions += (member for member in members if isinstance(member, App | Rule))
        self.explainers = dict(self.every(lambda p: p.explainers.items()))

    def every(self, hook: Callable[[Plugin], Iterable[T]]) -> list[T]:
        return [each for plugin in self.all for each in hook(plugin)]


def load_plugins(optional: Iterable[str] = ()) -> Plugins:
    """The built-in features and those named. By name, so that all controllers give out the same bits."""
    plugins = [module.PLUGIN for module in modules_named("plugin", built_in())]
    for name in sorted(optional):
        plugins.append(load_plugin(name))
        if not isinstance(plugins[-1], Plugin):
            raise SettingsError(f"plugins: {name} cannot be loaded: {installed()[name].value} is no Plugin")
    return Plugins(plugins)
