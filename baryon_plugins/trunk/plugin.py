"""What the plugin brings."""

from baryon_plugins.trunk import flows, importing
from baryon_plugins.trunk.api import TrunkPorts, TrunkService
from controller.plugin import Plugin

PLUGIN = Plugin(
    # Before switching, which reads what its rules decide.
    order=5,
    services=[TrunkService],
    addons=[TrunkPorts],
    apps=[flows],
    import_translations=[importing.translate],
    import_steps=[importing.Trunks],
)
