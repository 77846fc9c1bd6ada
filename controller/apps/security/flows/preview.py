"""A node that translates for a port has its security groups too, so that NAT commits no refused connection.

The packet still meets the same rules at the port.
"""

from collections.abc import Iterator

from controller.apps.security.flows.groups import rules_of
from controller.model.derived import Cloud
from controller.model.floatingip import FloatingIp
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.model.port_forwarding import PortForwarding
from controller.pipeline import tables as t
from controller.pipeline.actions import assign
from controller.pipeline.audience import EVERY_NODE, Parcel, node
from controller.pipeline.filters import ACCEPTED, PREVIEWING, is_previewed
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import View, app
from controller.pipeline.stages import LAST_ORDER
from controller.pipeline.table import Priority


def _bring_rules(view: View, floating: FloatingIp, port_id: str, address: str) -> Iterator[Parcel]:
    port, node_id = view.need(Port, port_id), view.need(Attachment, floating.floating_port_id).node_id
    if is_previewed(view, port, address) and view.need(Attachment, port_id).node_id != node_id:
        yield node(node_id).gets(*rules_of(view, port))


@app(FloatingIp)
def preview_floating(view: View, floating: FloatingIp) -> Iterator[Parcel]:
    return _bring_rules(view, floating, floating.port_id or "", floating.fixed_ip_address or "")


@app(PortForwarding, about=lambda forwarding: forwarding.floatingip_id)
def preview_forwarding(view: View, forwarding: PortForwarding) -> Iterator[Parcel]:
    floating = view.need(FloatingIp, forwarding.floatingip_id)
    return _bring_rules(view, floating, forwarding.internal_port_id, forwarding.internal_ip_address)


@app(Cloud)
def answer_previews(view: View, cloud: Cloud) -> Iterator[Parcel]:
    above_stages = Priority.STAGE + LAST_ORDER + 1
    accept = Flow(t.ALLOWED, Match(**PREVIEWING), assign(outlet=ACCEPTED), priority=above_stages)
    yield EVERY_NODE.gets(accept)
