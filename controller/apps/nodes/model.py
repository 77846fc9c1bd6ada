"""An availability zone, which follows from the nodes."""

from controller.model.declaration import NOBODY, attribute, declare
from controller.model.resource import Bare


@declare("availability_zone", view=True)
class AvailabilityZone(Bare):
    project_id: str = attribute("", read=NOBODY)
    name: str = attribute()
    # What it can host: "network" or "router".
    resource: str = attribute()
    state: str = attribute()
