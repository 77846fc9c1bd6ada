"""What the API reports about the cloud, and nobody creates."""

from dataclasses import dataclass

from controller.model.declaration import NOBODY, attribute, declare
from controller.model.resource import Bare


# Counts of IPv6 addresses pass 64 bits. REST gives them exactly, and gRPC as doubles.
@dataclass(frozen=True, slots=True)
class IpAvailabilityDetails:
    total_ips_in_subnet: float
    total_ips_in_allocation_pool: float
    used_ips_in_subnet: int
    used_ips_in_allocation_pool: int


@dataclass(frozen=True, slots=True)
class SubnetIpAvailability:
    subnet_id: str
    subnet_name: str
    ip_version: int
    cidr: str
    total_ips: float
    used_ips: int
    ip_availability_details: IpAvailabilityDetails


@declare("network_ip_availability", "network_ip_availabilities", view=True)
@dataclass(frozen=True, slots=True, kw_only=True)
class NetworkIpAvailability(Bare):
    network_id: str = attribute()
    network_name: str = attribute()

    class Unstored:
        total_ips: float = attribute()
        used_ips: int = attribute()
        ip_availability_details: IpAvailabilityDetails = attribute()
        subnet_ip_availability: tuple[SubnetIpAvailability, ...] = attribute()


@declare("floatingip_pool", view=True)
@dataclass(frozen=True, slots=True, kw_only=True)
class FloatingIpPool(Bare):
    """A subnet that floating IPs can come from."""

    network_id: str = attribute()
    subnet_id: str = attribute()
    subnet_name: str = attribute()
    cidr: str = attribute()


@declare("service_provider", view=True)
@dataclass(frozen=True, slots=True, kw_only=True)
class ServiceProvider(Bare):
    project_id: str = attribute("", read=NOBODY)
    service_type: str = attribute()
    name: str = attribute()
    default: bool = attribute()


@declare("availability_zone", view=True)
@dataclass(frozen=True, slots=True, kw_only=True)
class AvailabilityZone(Bare):
    project_id: str = attribute("", read=NOBODY)
    name: str = attribute()
    # What it can host: "network" or "router".
    resource: str = attribute()
    state: str = attribute()
