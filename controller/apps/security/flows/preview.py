"""Asks a port's security groups about a new connection ahead of time, so that NAT commits no refused one.

The answer drops nothing and counts nothing. The packet still meets the same rules at the port.
"""

from collections.abc import Iterator

from controller.apps.security.flows.groups import rules_of
from controller.apps.security.flows.pairs import is_movable
from controller.apps.security.flows.questions import POSE
from controller.model.derived import Cloud
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.pipeline import tables as t
from controller.pipeline.actions import Action, Resubmit, assign
from controller.pipeline.audience import EVERY_NODE, Item, Parcel
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import View, app
from controller.pipeline.stages import LAST_ORDER
from controller.pipeline.table import Priority

# In `outlet`, afterwards. `denied` clears that, as it does for a flood.
WELCOME = 1
# No real packet is flooded as it leaves its guest.
PREVIEWING = {"arriving": False, "flooded": True}


def preview(
    view: View, node_id: str, port_id: str, address: str, service: int | None = None
) -> tuple[tuple[Action, ...], tuple[Item, ...]]:
    """The actions that ask, for a tracked packet, and what the node needs for them.

    All is welcome at an address that another port may answer for, since whose rules apply is not known.
    """
    port, attachment = view.need(Port, port_id), view.get(Attachment, port_id)
    if attachment is None or not port.filtered or is_movable(view, port.network_id, address):
        return assign(outlet=WELCOME), ()
    actions = (
        *assign(guest=port.key, arriving=True),
        *POSE,
        *(assign(service=service) if service else ()),
        *assign(**PREVIEWING),
        Resubmit(t.RULES),
        *assign(flooded=False),
    )
    return actions, () if attachment.node_id == node_id else rules_of(view, port)


@app(Cloud)
def answer_previews(view: View, cloud: Cloud) -> Iterator[Parcel]:
    above_stages = Priority.STAGE + LAST_ORDER + 1
    yield EVERY_NODE.gets(Flow(t.ALLOWED, Match(**PREVIEWING), assign(outlet=WELCOME), priority=above_stages))
