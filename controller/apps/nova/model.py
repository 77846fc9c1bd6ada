"""What Nova has been told."""

from dataclasses import dataclass

from controller.model.declaration import declare
from controller.model.record import Record


@declare("nova_notice")
class NovaNotice(Record):
    """A guest's port as Nova last heard of it. The id is the port's.

    The events that are owed are the difference from the port, so a restart loses none.
    """

    server_id: str
    status: str
    host: str
    # The node that it is migrating to, if any.
    destination: str
    # A digest of the rest that Nova keeps a copy of.
    digest: str


@dataclass(frozen=True, slots=True, kw_only=True)
class MigrationTarget(Record):
    """Where a migrating guest is plugged and has yet to speak. The id is the interface's."""

    node_id: str
    port_id: str
    key: int
    ofport: int
