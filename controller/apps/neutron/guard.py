"""Keeps Baryon's own API from writing what Neutron owns."""

from typing import Any

from controller.apps.neutron.model import FOLLOWED_KINDS
from controller.model.agent import Agent
from controller.model.declaration import KINDS
from controller.model.errors import Conflict
from controller.model.node import Node
from controller.services.service import Service

_OWNED = {*FOLLOWED_KINDS, "quota"}


def refuse_other_writers(service: Service[Any]) -> None:
    """Also a load balancer, say, since its port would take an address that Neutron thinks is free."""
    # Which node runs a gateway or a DHCP server is Baryon's to say.
    if not service.settings.follow_neutron or service.model in (Node, Agent):
        return
    for kind in (service.kind, *(KINDS[model] for model, _ in service.tx.changes)):
        if kind.singular in _OWNED:
            message = f"This would write a {kind.spoken}, and those are Neutron's. Use Neutron's API."
            raise Conflict("OwnedByNeutron", message)
