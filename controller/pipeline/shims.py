"""What rules may ask about the shims, and what they run."""

from controller.model.shim import Namespace, Shim, ShimSettings
from controller.model.subnet import Subnet
from controller.model.values import Route
from controller.pipeline.health import is_dead
from controller.pipeline.program import Index, View
from controller.pipeline.values import EVERYWHERE

GUEST_SERVERS = Index(Namespace, lambda space: [space.network_id] if space.serves_guests else [])
# A set with one member or none, so that a server that comes or goes beside another touches no guest.
SERVED = Index(Namespace, GUEST_SERVERS.keys, lambda space: "served")
_LIVE_SHIMS = Index(Shim, lambda shim: [shim.node_id] if shim.alive else [])


def shim_settings(view: View) -> ShimSettings:
    return view.need(ShimSettings, "shims")


def has_live_shim(view: View, node_id: str) -> bool:
    return bool(view.find(_LIVE_SHIMS, node_id)) and not is_dead(view, node_id)


def routes_of(subnet: Subnet) -> list[Route]:
    default = [Route(EVERYWHERE[subnet.ip_version], subnet.gateway_ip)] if subnet.gateway_ip else []
    return [*subnet.host_routes, *default]
