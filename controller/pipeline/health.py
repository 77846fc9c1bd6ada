"""Whether a node answers, and what is wrong with a resource."""

from controller.model.derived import Verdict
from controller.model.gateway import DownLinks, UpstreamSilence
from controller.model.network import Network
from controller.model.placement import GatewayHealth, NodeHealth
from controller.model.resource import ACTIVE, DOWN, ERROR
from controller.model.router import Router
from controller.pipeline.indexes import APP_ERRORS, NODE_ERRORS
from controller.pipeline.program import View


def is_dead(view: View, node_id: str) -> bool:
    health = view.get(NodeHealth, node_id)
    return health is not None and not health.alive


def is_down(view: View, node_id: str) -> bool:
    """Whether it is a gateway that its BFD peers have lost."""
    health = view.get(GatewayHealth, node_id)
    return health is not None and health.down


def lost_uplink(view: View, node_id: str, network: Network) -> str:
    """Why the node is cut off from a provider network's wire, in words that follow its name. Or nothing."""
    if (links := view.get(DownLinks, node_id)) and network.physical_network in links.physical_networks:
        return f"has no link to the physical network {network.physical_network}"
    if (silence := view.get(UpstreamSilence, network.id)) and node_id in silence.node_ids:
        return (
            f"gets no answer from the upstream router {', '.join(silence.addresses)}, unlike other gateways"
        )
    return ""


def why_in_error(view: View, resource_id: str) -> str | None:
    """For the verdict on whatever depends on this resource."""
    if faults := view.all(NODE_ERRORS, resource_id):
        return faults[0].message
    return next((failure.message for failure in view.all(APP_ERRORS, resource_id)), None)


def unplaced_verdict(view: View, resource: Network | Router) -> Verdict:
    """For what lives on no one node."""
    if not resource.admin_state_up:
        return Verdict(id=resource.id, model=type(resource), status=DOWN, reason="it is disabled")
    if faults := view.all(NODE_ERRORS, resource.id):
        return Verdict(id=resource.id, model=type(resource), status=ERROR, reason=faults[0].message)
    return Verdict(id=resource.id, model=type(resource), status=ACTIVE)
