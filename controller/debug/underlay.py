"""What is known of the physical networks. Only gateways and their witnesses have BFD sessions."""

from controller.model.gateway import BfdReport, UpstreamSilence
from controller.model.node import Node
from controller.pipeline.program import View


def is_cut(view: View, one: Node, other: Node) -> bool:
    """Both answer the controller, and each misses the other. A dead node is not the underlay's fault."""
    ours, theirs = view.get(BfdReport, one.id), view.get(BfdReport, other.id)
    return bool(ours and theirs and other.id in ours.down and one.id in theirs.down)


def describe_cut(one: Node, other: Node) -> str:
    return (
        f"the underlay carries no BFD between {one.name} ({one.tunnel_ip}) "
        f"and {other.name} ({other.tunnel_ip})"
    )


def describe_silence(silence: UpstreamSilence) -> str:
    return f"the upstream router {', '.join(silence.addresses)} answers no gateway node"
