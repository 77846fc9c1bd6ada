"""What Neutron last said of each resource."""

from controller.model.declaration import attribute, declare
from controller.model.record import Record

# Parents come first. QoS rules, and a router's gateway and routes, come inside their owners.
FOLLOWED_KINDS = (
    *("address_scope", "subnetpool", "qos_policy", "address_group", "security_group", "security_group_rule"),
    *("network", "rbac_policy", "subnet", "router", "port", "trunk", "floatingip", "port_forwarding"),
)
# The id and kind of the one record whose `digest` tells Neutron's database from any other.
DATABASE = "database"
# A deletion is remembered for twice as long as a push may be under way.
OLDEST_PUSH_SECONDS = 12 * 3600
# So many refusals in a row are not a matter of pushes that overtook each other.
LASTING = 3


@declare("neutron_record", audited=False)
class NeutronRecord(Record):
    """The id is the resource's."""

    kind: str
    # Neutron's. Some changes leave it as it was, so of two pushes with one revision the later reading wins.
    revision: int = attribute(0)
    read_at: float = attribute(0.0)
    # Of the values, once they are written whole.
    digest: str = attribute("")
    # As Neutron shows it.
    status: str = attribute("")
    deleted: bool = attribute(False)
    # Why Baryon does not have it as Neutron does.
    trouble: str = attribute("")
    # How often in a row it was refused whole, up to LASTING.
    refusals: int = attribute(0)
    # Whether it is deleted and yet still here, since something else uses it.
    lingers: bool = attribute(False, indexed=True)
