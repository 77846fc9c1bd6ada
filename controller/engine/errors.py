"""What the engine refuses its callers."""


class NodeUnreachable(Exception):
    """The message names the node and the way out."""


class NoStandby(Exception):
    """The lead cannot be handed over."""
