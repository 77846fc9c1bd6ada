"""A cloud that is on its way from Neutron's Linux Bridge agent.

A host that has moved keeps that agent's bridges for a while, each joined to br-int by a veth pair. The end on
br-int has the network's id as its `iface-id`.
"""

from controller.model.reports import Interface
from controller.pipeline.indexes import GATEWAY_NODES
from controller.pipeline.program import Index, View

JOIN_PREFIX = "lbo"

JOINS = Index(Interface, lambda each: [each.port_id] if each.name.startswith(JOIN_PREFIX) else [])
_JOINED = Index(Interface, lambda each: [each.node_id] if JOINS.keys(each) else [], lambda each: each.port_id)
_ANY_JOIN = Index(Interface, lambda each: [None] if JOINS.keys(each) else [], lambda _: JOIN_PREFIX)


def old_agents_serve(view: View) -> bool:
    """Neutron's routers and VXLAN devices do, until the cloud has a gateway node."""
    return bool(view.find(_ANY_JOIN, None)) and not view.find(GATEWAY_NODES, None)


def lacks_old_bridge(view: View, node_id: str, network_id: str) -> bool:
    """While a node has joins, only the old bridges have its physical interfaces."""
    joined = view.find(_JOINED, node_id)
    return bool(joined) and network_id not in joined
