"""What the plugin brings."""

from baryon_plugins.flavors import explain, flows, importing
from baryon_plugins.flavors.api import NetworkFlavorService, RouterFlavors, ServiceProfileService
from controller.plugin import Plugin

PLUGIN = Plugin(
    services=[NetworkFlavorService, ServiceProfileService],
    addons=[RouterFlavors],
    apps=[flows],
    narrators=[explain.narrate],
    import_steps=[importing.Flavors],
)
