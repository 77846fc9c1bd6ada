"""What the cloud offers to any project, and what routers have advertised. Nobody creates these."""

from dataclasses import dataclass

from controller.model.declaration import NOBODY, attribute, declare
from controller.model.record import Record
from controller.model.resource import Bare


@declare("floatingip_pool", view=True)
class FloatingIpPool(Bare):
    """A subnet that floating IPs can come from."""

    network_id: str = attribute()
    subnet_id: str = attribute()
    subnet_name: str = attribute()
    cidr: str = attribute()


@declare("service_provider", view=True)
class ServiceProvider(Bare):
    project_id: str = attribute("", read=NOBODY)
    service_type: str = attribute()
    name: str = attribute()
    default: bool = attribute()


@dataclass(frozen=True, slots=True)
class Withdrawal:
    # A prefix or a name server.
    offer: str
    # In seconds since the epoch.
    since: float


@declare("advertisement")
class Advertisement(Record):
    """What an interface has told guests of IPv6. The id is its port's, which it outlives for a moment."""

    network_id: str
    mac_address: str
    offers: tuple[str, ...] = ()
    withdrawals: tuple[Withdrawal, ...] = ()
