"""Who needs a router."""

from controller.pipeline.audience import Audience


def nodes_routing(router_id: str) -> Audience:
    """The nodes with a guest behind the router, and its gateway node."""
    return Audience("router", router_id)
