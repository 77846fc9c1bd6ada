"""What a flavor changes in the data plane."""

from baryon_plugins.flavors.model import RouterFlavor
from controller.model.derived import Centralised
from controller.pipeline.program import View, rule


@rule(Centralised, RouterFlavor)
def centralise_by_flavor(view: View, router_id: str) -> Centralised | None:
    is_centralised = view.need(RouterFlavor, router_id).centralised
    return Centralised(id=router_id, router_id=router_id) if is_centralised else None
