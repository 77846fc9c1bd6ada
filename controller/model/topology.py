"""The network and router that were made for a project because it asked for any."""

from controller.model.declaration import NOBODY, attribute, declare
from controller.model.resource import Bare

# Asked for as a field, it only checks that a topology could be made.
DRY_RUN = "dry-run"


@declare("auto_allocated_topology", "auto_allocated_topologies", unique=(("project_id",),))
class AutoAllocatedTopology(Bare):
    """It is asked for by its project's id, and shows its network's id as its own."""

    network_id: str = attribute("", read=NOBODY, references="networks")
    # The project may since have deleted it.
    router_id: str = attribute("", read=NOBODY)
