"""What the engine decides or learns. It is stored, so that a restart changes no flow."""

from controller.model.declaration import declare
from controller.model.record import Record


@declare("attachment")
class Attachment(Record):
    """The node where a port lives. The id is the port's."""

    node_id: str
    network_id: str
    device_owner: str
    # For a router's gateway, its `moves_asked` when this was decided.
    moves_heard: int = 0


@declare("lease", unique=(("node_id", "pool", "number"),))
class Lease(Record):
    """A number that means something on one node only: a local VLAN or a conntrack zone."""

    node_id: str
    pool: str
    owner: str
    number: int
    # False once nothing wants it. It stays taken until the node confirms that its flows are gone.
    active: bool = True
    # For a local VLAN, the segment that the node speaks, which outlives a deleted network. Or `RESERVED`.
    segment: str = ""


@declare("neighbour")
class Neighbour(Record):
    """The MAC behind an address that no port owns for good."""

    network_id: str
    ip_address: str
    mac_address: str


@declare("nodehealth")
class NodeHealth(Record):
    """Whether a node answers. The id is the node's."""

    alive: bool
    # When `alive` last changed, in seconds since the epoch.
    since: float
    problems: tuple[str, ...] = ()
    # That of its bridges, when it was last seen.
    datapath_type: str = ""


@declare("gatewayhealth")
class GatewayHealth(Record):
    """What BFD says of a gateway node. One that is well has none. The id is the node's."""

    down: bool = False
    # It sees no peer, and the fault is theirs: it must not fall silent.
    survivor: bool = False
