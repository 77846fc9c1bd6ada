"""Whether a node answers."""

from controller.model.placement import GatewayHealth, NodeHealth
from controller.pipeline.program import View


def is_dead(view: View, node_id: str) -> bool:
    health = view.get(NodeHealth, node_id)
    return health is not None and not health.alive


def is_down(view: View, node_id: str) -> bool:
    """Whether it is a gateway that its BFD peers have lost."""
    health = view.get(GatewayHealth, node_id)
    return health is not None and health.down
