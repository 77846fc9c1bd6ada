"""Decides which fixed addresses a port gets."""

from collections.abc import Sequence

from controller.ipam.addresses import AddressAllocator, serves
from controller.ipam.layout import contains, eui64_address, is_usable, number_of, prefix_span
from controller.model.errors import BadRequest, Conflict, InvalidInput
from controller.model.port import (
    FLOATING_OWNER,
    FixedIp,
    FixedIpRequest,
    Port,
)
from controller.model.router_port import role_of
from controller.model.subnet import Subnet
from controller.services.service import Context


class Addressing:
    """The addresses of ports on one network."""

    def __init__(self, context: Context, allocator: AddressAllocator, network_id: str) -> None:
        self._context, self._allocator = context, allocator
        self._subnets = {subnet.id: subnet for subnet in context.tx.find(Subnet, network_id=network_id)}
        self._spans = [(prefix_span(subnet.cidr), subnet) for subnet in self._subnets.values()]

    def allocation(self, wanted: Sequence[FixedIpRequest] | None, given: Sequence[FixedIp]) -> str:
        """Nova refuses a port that is `immediate` and has no address."""
        if not (given or all(subnet.has_prefix for subnet in self._subnets.values())):
            return "deferred"
        return "none" if wanted == () else "immediate"

    def by_default(self, port: Port) -> tuple[FixedIp, ...]:
        """One address of each family, and one on every subnet where the guest makes its own."""
        versions = (4,) if port.device_owner == FLOATING_OWNER else (4, 6)
        serving = [
            each for each in self._subnets.values() if each.ip_version in versions and serves(each, port)
        ]
        if self._subnets and not serving:
            message = f"No subnet of network {port.network_id} has the service type {port.device_owner!r}."
            raise Conflict("IpAddressGenerationFailureNoMatchingSubnet", message)
        serving.sort(key=lambda subnet: port.device_owner not in subnet.service_types)
        managed = [subnet for subnet in serving if not subnet.autoconfigured]
        families = [[subnet for subnet in managed if subnet.ip_version == version] for version in versions]
        return self._with_self_made(port, [self._allocator.take(subnets) for subnets in families if subnets])

    def for_new(self, port: Port, requests: Sequence[FixedIpRequest]) -> tuple[FixedIp, ...]:
        """The addresses asked for, and those that the guest will make whether or not it is asked to."""
        return self._with_self_made(port, self.as_asked(port, requests))

    def as_asked(self, port: Port, requests: Sequence[FixedIpRequest]) -> tuple[FixedIp, ...]:
        """The addresses asked for. The port keeps those that it has wherever they fit a request."""
        wanted = [(self._subnet_for(port, request), request.ip_address) for request in requests]
        wanted = [each for each in wanted if not _comes_later(port, *each)]
        held = {fixed.subnet_id for fixed in port.fixed_ips}
        for subnet, _ in wanted:
            if subnet.id not in held and not serves(subnet, port):
                raise InvalidInput(
                    "fixed_ips", f"subnet {subnet.id} is only for {', '.join(subnet.service_types)}"
                )
        # Named addresses go first, so that none is given to a request for just any address.
        found = {
            index: self._named(port, subnet, address)
            for index, (subnet, address) in enumerate(wanted)
            if address
        }
        for index, (subnet, address) in enumerate(wanted):
            if not address:
                found[index] = self._any(port, subnet, list(found.values()))
        fixed_ips = [found[index] for index in range(len(wanted))]
        if len(set(fixed_ips)) < len(fixed_ips):
            raise InvalidInput("fixed_ips", "an address is asked for twice")
        # The guest goes on using an address that it made itself, whether or not it was asked for.
        kept = [each for each in port.fixed_ips if each not in fixed_ips and self._self_made(port, each)]
        return (*fixed_ips, *kept)

    def for_new_mac(self, port: Port) -> tuple[FixedIp, ...]:
        """The port's addresses, with those made from its MAC made again."""
        return tuple(
            self._any(port, self._subnets[each.subnet_id], ()) if self._self_made(port, each) else each
            for each in port.fixed_ips
        )

    def _with_self_made(self, port: Port, fixed_ips: Sequence[FixedIp]) -> tuple[FixedIp, ...]:
        held = {fixed.subnet_id for fixed in fixed_ips}
        others = [each for each in self._subnets.values() if each.autoconfigured and each.id not in held]
        others = [each for each in others if each.has_prefix]
        made = [self._any(port, each, ()) for each in others if port.autoconfigures and serves(each, port)]
        return (*fixed_ips, *made)

    def _self_made(self, port: Port, fixed: FixedIp) -> bool:
        return port.autoconfigures and self._subnets[fixed.subnet_id].autoconfigured

    def _subnet_for(self, port: Port, request: FixedIpRequest) -> Subnet:
        if not (self._subnets or request.subnet_id):
            raise InvalidInput("fixed_ips", f"network {port.network_id} has no subnet")
        if request.subnet_id is None:
            address = request.ip_address or ""
            number = number_of(address)
            for (first, last), subnet in self._spans:
                if first <= number <= last and _may_have(port, subnet, address):
                    return subnet
            message = f"IP address {request.ip_address} is not a valid IP for any of the network's subnets."
            raise BadRequest("InvalidIpForNetwork", message)
        if request.subnet_id not in self._subnets:
            other = self._context.service(Subnet).get(request.subnet_id)
            raise InvalidInput("fixed_ips", f"subnet {other.id} is on another network, {other.network_id}")
        return self._subnets[request.subnet_id]

    def _named(self, port: Port, subnet: Subnet, address: str) -> FixedIp:
        if (fixed := FixedIp(subnet.id, address)) in port.fixed_ips:
            return fixed
        if not _may_have(port, subnet, address):
            message = f"IP address {address} is not a valid IP for the subnet {subnet.cidr}."
            raise BadRequest("InvalidIpForSubnet", message)
        if self._self_made(port, fixed) and address != eui64_address(subnet.cidr, port.mac_address):
            message = (
                f"{address} cannot be assigned, because instances on {subnet.cidr} make their own addresses."
            )
            raise BadRequest("AllocationOnAutoAddressSubnet", message)
        return self._claim(port, subnet, address)

    def _any(self, port: Port, subnet: Subnet, spoken_for: Sequence[FixedIp]) -> FixedIp:
        if subnet.autoconfigured and port.autoconfigures:
            return self._claim(port, subnet, eui64_address(subnet.cidr, port.mac_address))
        for fixed in port.fixed_ips:
            if fixed.subnet_id == subnet.id and fixed not in spoken_for:
                return fixed
        return self._allocator.take([subnet])

    def _claim(self, port: Port, subnet: Subnet, address: str) -> FixedIp:
        fixed = FixedIp(subnet.id, address)
        return fixed if fixed in port.fixed_ips else self._allocator.claim(subnet, address)


def _comes_later(port: Port, subnet: Subnet, address: str | None) -> bool:
    """The port gets its address when the subnet gets its prefix."""
    return port.autoconfigures and not subnet.has_prefix and (not address or contains(subnet.cidr, address))


def _may_have(port: Port, subnet: Subnet, address: str) -> bool:
    """IPv6's first address is for routers. A port with no owner may be about to become one's."""
    if subnet.ip_version == 6 and address == subnet.cidr.partition("/")[0]:
        held = FixedIp(subnet.id, address) in port.fixed_ips
        if held or not port.device_owner or role_of(port.device_owner):
            return True
    return is_usable(subnet.cidr, address) or (
        address == subnet.gateway_ip and contains(subnet.cidr, address)
    )
