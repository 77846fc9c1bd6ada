"""What a trace says of a port that is closed."""

from controller.debug.trace.causes import Why, why_down
from controller.debug.trace.reasons import Explainers, Scene, in_general
from controller.model.port import Port
from controller.pipeline.drops import Reason


def _closed(scene: Scene) -> Why:
    flow = scene.visit.flow
    port = scene.names.view.get(Port, flow.sources[0].origin.resource_id) if flow else None
    return (port and why_down(scene.names, port)) or in_general(scene.names, Reason.PORT_CLOSED)


EXPLAINERS: Explainers = {Reason.PORT_CLOSED: _closed}
