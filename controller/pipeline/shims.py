"""What rules may ask about the shims, and what they run."""

from controller.model.shim import Namespace, Shim, ShimSettings
from controller.model.subnet import Subnet
from controller.model.values import Route
from controller.pipeline.health import is_dead
from controller.pipeline.indexes import SUBNETS_BY_NETWORK
from controller.pipeline.program import Index, View
from controller.pipeline.values import EVERYWHERE

GUEST_SERVERS = Index(Namespace, lambda space: [space.network_id] if space.serves_guests else [])
# A set with one member or none, so that a server that comes or goes beside another touches no guest.
SERVED = Index(Namespace, GUEST_SERVERS.keys, lambda space: "served")
# As a next hop in DHCPv4.
ON_LINK = "0.0.0.0"
# With the route to metadata, these fit the 576 bytes that every DHCP client takes.
_MOST_ROUTES = 21
_LIVE_SHIMS = Index(Shim, lambda shim: [shim.node_id] if shim.alive else [])


def shim_settings(view: View) -> ShimSettings:
    return view.need(ShimSettings, "shims")


def has_live_shim(view: View, node_id: str) -> bool:
    return bool(view.find(_LIVE_SHIMS, node_id)) and not is_dead(view, node_id)


def routes_of(subnet: Subnet) -> list[Route]:
    default = [Route(EVERYWHERE[subnet.ip_version], subnet.gateway_ip)] if subnet.gateway_ip else []
    return [*subnet.host_routes, *default]


def leased_routes(view: View, subnet: Subnet) -> list[Route]:
    """An IPv4 subnet's own routes, and one on the link to as many of the network's other subnets as fit."""
    own = routes_of(subnet)
    taken = {subnet.cidr, *(route.destination for route in own)}
    others = sorted(view.all(SUBNETS_BY_NETWORK, subnet.network_id), key=lambda each: each.key)
    on_link = [
        Route(each.cidr, ON_LINK) for each in others if each.ip_version == 4 and each.cidr not in taken
    ]
    # A client installs them in order, and a next hop may lie on one of those subnets.
    return [*on_link[: _MOST_ROUTES - len(own)], *own]
