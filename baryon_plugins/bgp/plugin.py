"""What the plugin brings."""

from baryon_plugins.bgp import importing
from baryon_plugins.bgp.api import BgpPeerService, BgpSpeakerService
from baryon_plugins.bgp.flows import adverts, relay
from baryon_plugins.bgp.settings import BgpSettings
from baryon_plugins.bgp.worker import Speakers
from controller.plugin import Plugin

PLUGIN = Plugin(
    services=[BgpPeerService, BgpSpeakerService],
    apps=[adverts, relay],
    workers=[Speakers],
    settings=BgpSettings,
    import_steps=[importing.Speakers],
)
