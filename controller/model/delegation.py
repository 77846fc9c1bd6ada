"""A subnet's prefix that an upstream DHCPv6 server delegates."""

from controller.model.declaration import attribute, declare
from controller.model.quota import give_quota
from controller.model.record import Record
from controller.model.resource import DOWN, Bare
from controller.model.values import Id


@declare("prefix_delegation", unique=(("subnet_id",),))
class PrefixDelegation(Bare):
    """It comes and goes with its subnet."""

    subnet_id: Id = attribute(references="subnets")
    status: str = attribute(DOWN)
    status_reason: str = attribute("")

    class Unstored:
        # As it was delegated. The subnet has its first /64.
        prefix: str | None = attribute()
        expires_at: str | None = attribute()


# All projects draw on the upstream server's prefixes.
give_quota(PrefixDelegation, 10)


@declare("prefix_lease", indexes=(("network_id",),))
class PrefixLease(Record):
    """What the server granted. It outlives its delegation, whose id it has, until it is released."""

    part_of = ("subnet_id",)
    subnet_id: str
    prefix: str
    # The server's DUID, in hex.
    server_id: str
    # The gateway that asked, to which the upstream router sends the prefix.
    port_id: str
    network_id: str
    mac_address: str
    # In seconds since the epoch.
    renew_at: float
    rebind_at: float
    preferred_until: float
    valid_until: float
    # The subnet no longer has the prefix, and the server is yet to be told.
    releasing: bool = False
