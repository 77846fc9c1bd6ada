"""An availability zone, which follows from the nodes."""

from dataclasses import dataclass

from controller.model.declaration import NOBODY, attribute, declare
from controller.model.resource import Bare


@declare("availability_zone", view=True)
@dataclass(frozen=True, slots=True, kw_only=True)
class AvailabilityZone(Bare):
    project_id: str = attribute("", read=NOBODY)
    name: str = attribute()
    # What it can host: "network" or "router".
    resource: str = attribute()
    state: str = attribute()
