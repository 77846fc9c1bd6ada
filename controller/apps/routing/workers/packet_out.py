"""Puts a router's frames into a node's pipeline."""

from controller.model.placement import Attachment
from controller.model.router_port import Role, RouterPort, role_of
from controller.pipeline import tables as t
from controller.pipeline.program import Index
from controller.workers import WorkerWindow

_HOSTS = Index(
    Attachment, lambda at: [] if role_of(at.device_owner) else [at.network_id], lambda at: at.node_id
)


def places(window: WorkerWindow, port: RouterPort) -> list[str]:
    """The port's own node first. An interface can also speak from any node with a guest."""
    own = [attachment.node_id] if (attachment := window.view.get(Attachment, port.id)) else []
    return own + window.view.find(_HOSTS, port.network_id) if port.role is Role.INTERFACE else own


def node_for(window: WorkerWindow, port: RouterPort) -> str | None:
    return next(filter(window.is_responsive, places(window, port)), None)


def send_from(window: WorkerWindow, port: RouterPort, frame: bytes, node_id: str | None = None) -> None:
    """Send a frame from the port onto its network."""
    if node_id := node_id or node_for(window, port):
        attachment = window.view.get(Attachment, port.id)
        borrowed = attachment is None or attachment.node_id != node_id
        window.send(node_id, frame, t.SWITCH, {"network": port.network_key, "borrowed_mac": borrowed})
