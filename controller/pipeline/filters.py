"""The ways into a port's filters."""

from controller.model.derived import LivePort
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.model.security_group import SecurityGroup
from controller.pipeline import tables as t
from controller.pipeline.actions import Action, CtClear, Output, PopVlan, PushVlan, Resubmit, assign
from controller.pipeline.ports import is_movable
from controller.pipeline.program import View
from controller.pipeline.values import tagged

READ_ACL_FIELDS = (Resubmit(t.READ_PEER), Resubmit(t.READ_SERVICE))

# In `zone`: the port's groups keep no state.
STATELESS = 0


def from_guest(view: View, live: LivePort) -> tuple[Action, ...]:
    """The port's own flow leads into the filter, so no missing flow can leave the port open."""
    port = view.need(Port, live.id)
    if not port.filtered:
        return (Resubmit(t.FIND_SOURCE),)
    return (*assign(guest=live.key, zone=_zone(view, port, live)), Resubmit(t.PORT_SECURITY))


def to_guest(view: View, live: LivePort) -> tuple[Action, ...]:
    port = view.need(Port, live.id)
    if not port.filtered:
        return under_tag(live, Output(live.ofport))
    whose = assign(guest=live.key, outlet=live.ofport, zone=_zone(view, port, live))
    return under_tag(live, *whose, Resubmit(t.INGRESS))


def under_tag(live: LivePort, *actions: Action) -> tuple[Action, ...]:
    """For actions that end at the port. The tag comes off again: other ports may be offered the frame."""
    return (PushVlan(), *assign(vlan=tagged(live.vlan)), *actions, PopVlan()) if live.vlan else actions


def is_tracked(view: View, port: Port) -> bool:
    """Whether its filter passes packets through conntrack."""
    return port.filtered and any(view.need(SecurityGroup, each).stateful for each in port.security_groups)


def _zone(view: View, port: Port, live: LivePort) -> int:
    return live.zone if is_tracked(view, port) else STATELESS


def begin(*, arriving: bool, flooded: bool = False) -> tuple[Action, ...]:
    """Forget what an earlier stage, or the sender's filter, left in the packet."""
    return (CtClear(), *assign(arriving=arriving, flooded=flooded))


# In `outlet`, afterwards. `denied` clears that, as it does for a flood.
ACCEPTED = 1
# No real packet is flooded as it leaves its guest.
PREVIEWING = {"arriving": False, "flooded": True}


def is_previewed(view: View, port: Port, address: str) -> bool:
    """All is accepted at an address that another port may answer for, since whose rules apply is unknown."""
    return (
        port.filtered
        and bool(view.get(Attachment, port.id))
        and not is_movable(view, port.network_id, address)
    )


def preview(view: View, port_id: str, address: str, service: int | None = None) -> tuple[Action, ...]:
    """Ask a port's groups about a tracked packet ahead of time. The answer drops and counts nothing."""
    if not is_previewed(view, port := view.need(Port, port_id), address):
        return assign(outlet=ACCEPTED)
    return (
        *assign(guest=port.key, arriving=True),
        *READ_ACL_FIELDS,
        *(assign(service=service) if service else ()),
        *assign(**PREVIEWING),
        Resubmit(t.RULES),
        *assign(flooded=False),
    )
