"""Whether a node answers."""

from controller.model.placement import NodeHealth
from controller.pipeline.program import View


def is_dead(view: View, node_id: str) -> bool:
    health = view.get(NodeHealth, node_id)
    return health is not None and not health.alive
