"""What a trace says of a router's flavor."""

from baryon_plugins.flavors.model import NetworkFlavor, RouterFlavor
from controller.debug.names import Names, label
from controller.debug.trace.tables import Visit
from controller.model.router import Router
from controller.pipeline import tables as t
from controller.pipeline.fields import ROUTER


def narrate(names: Names, visit: Visit) -> str:
    if visit.table is not t.NEXT_HOP or visit.packet.is_reply:
        return ""
    router = names.by_key(Router, visit.packet[ROUTER])
    chosen = router and names.sees(router) and names.view.get(RouterFlavor, router.id)
    if not (
        chosen and chosen.centralised and (flavor := names.view.get(NetworkFlavor, chosen.flavor_id or ""))
    ):
        return ""
    return f"{names.of(router)} has the flavor {label(flavor)}, so one node routes all its packets"
