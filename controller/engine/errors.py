class NodeUnreachable(Exception):
    """The message names the node and the way out."""
