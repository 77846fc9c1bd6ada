"""A node or its shim, as Neutron's clients expect to see it."""

from typing import Any

from controller.model.declaration import ADMIN, NOBODY, attribute, declare
from controller.model.resource import Resource

DHCP_AGENT, L3_AGENT = "DHCP agent", "L3 agent"


@declare("agent", view=True)
class Agent(Resource):
    project_id: str = attribute("", read=NOBODY)
    tags: tuple[str, ...] = attribute((), read=NOBODY)
    host: str = attribute()
    agent_type: str = attribute()
    binary: str = attribute()
    topic: str = attribute()
    availability_zone: str | None = attribute()
    alive: bool = attribute()
    admin_state_up: bool = attribute(update=ADMIN)

    class Unstored:
        # `active` or `standby` among a router's L3 agents, and null elsewhere.
        ha_state: str | None = attribute()
        started_at: str = attribute()
        heartbeat_timestamp: str | None = attribute()
        configurations: dict[str, Any] = attribute()
