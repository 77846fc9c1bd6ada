"""How speakers are imported."""

from collections.abc import Sequence

from baryon_plugins.bgp.api import BgpSpeakerService, NetworkChoice, PeerChoice
from baryon_plugins.bgp.model import BgpSpeaker
from controller.importing.step import ImportStep
from controller.services.service import Context


class Speakers(ImportStep):
    model = BgpSpeaker
    divisible = ("peers", "networks")

    def set_list(self, context: Context, old: BgpSpeaker, name: str, wanted: Sequence[str]) -> None:
        """A list grows by the action that checks each new id."""
        service = BgpSpeakerService(context)
        kept = tuple(each for each in getattr(old, name) if each in wanted)
        super().set_list(context, old, name, kept)
        for id_ in (each for each in wanted if each not in kept):
            if name == "peers":
                service.add_bgp_peer(service.get(old.id), PeerChoice(id_))
            else:
                service.add_gateway_network(service.get(old.id), NetworkChoice(id_))
