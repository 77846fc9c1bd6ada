"""How many of a network's addresses are taken. Nobody creates these."""

from dataclasses import dataclass

from controller.model.declaration import attribute, declare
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
class NetworkIpAvailability(Bare):
    network_id: str = attribute()
    network_name: str = attribute()

    class Unstored:
        total_ips: float = attribute()
        used_ips: int = attribute()
        ip_availability_details: IpAvailabilityDetails = attribute()
        subnet_ip_availability: tuple[SubnetIpAvailability, ...] = attribute()
