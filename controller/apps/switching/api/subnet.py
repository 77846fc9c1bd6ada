"""Subnets: their prefix, gateway, pools and IPv6 modes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import sqlalchemy as sa
from netaddr import IPNetwork

from controller.ipam.addresses import cursor_of
from controller.ipam.layout import check_layout, default_gateway, default_pools, overlap
from controller.ipam.prefixes import cut_prefix
from controller.model.delegation import PrefixDelegation
from controller.model.errors import BadRequest, Conflict, InvalidInput
from controller.model.network import SMALLEST_MTU, Network
from controller.model.port import Port
from controller.model.quota import FIXED_IPS
from controller.model.rbac_policy import AS_SHARED
from controller.model.subnet import AUTOCONFIGURED_MODES, DELEGATION_POOL, NO_PREFIX_YET, Subnet
from controller.model.subnetpool import SubnetPool
from controller.services.policy import ACROSS_PROJECTS, OWNERS_AND_SERVICES
from controller.services.service import Event, Service, on
from controller.services.sharing import either, granted
from controller.services.validation import Values
from controller.store.tables import table_of
from controller.store.transaction import Condition


class SubnetService(Service[Subnet]):
    model = Subnet
    paths = ("/v2.0/subnets",)
    belongs_to = "network_id"
    by_network = frozenset({"create", "update", "delete"})
    readers = OWNERS_AND_SERVICES
    brings = (PrefixDelegation,)
    extensions = (
        ("subnet-external-network", "Subnet belongs to an external network"),
        ("subnet-service-types", "Subnet service types"),
    )

    def narrow(self, name: str, texts: Sequence[str]) -> Condition | None:
        if name == "subnetpool_id" and DELEGATION_POOL in texts:
            return self.table.c.delegated | self.table.c.subnetpool_id.in_([each.lower() for each in texts])
        networks = self.context.service(Network)
        wanted = {
            "shared": granted(networks, AS_SHARED),
            "router:external": sa.select(networks.table.c.id).where(networks.table.c.external),
        }
        return either(self.table.c.network_id.in_(wanted[name]), name, texts) if name in wanted else None

    def as_seen(self, resources: Sequence[Subnet]) -> Sequence[Subnet]:
        return [
            replace(each, subnetpool_id=DELEGATION_POOL) if each.delegated else each for each in resources
        ]

    def derive(self, resources: Sequence[Subnet]) -> Sequence[Values]:
        networks = self.tx.among(Network, "id", {subnet.network_id for subnet in resources})
        external = {network.id for network in networks if network.external}
        return [{"external": subnet.network_id in external} for subnet in resources]

    def demand(self, requests: Sequence[Values]) -> Counter[tuple[str, str]]:
        """Each port gets an address on a SLAAC subnet. A member answers for other projects' ports too."""
        demand, ports = super().demand(requests), table_of(Port).c
        slaac = Counter(
            (values["project_id"], values["network_id"])
            for values in requests
            if (values.get("ipv6_address_mode") or values.get("ipv6_ra_mode")) in AUTOCONFIGURED_MODES
        )
        for (project_id, network_id), count in slaac.items():
            network = self.context.service(Network).get_to_change(network_id, self.permission("create"))
            here = sa.select(sa.func.count()).where(ports.network_id == network.id)
            own = here.where(ports.project_id == project_id) if self.caller.may(ACROSS_PROJECTS) else here
            demand[project_id, FIXED_IPS] += count * self.tx.scalars(own)[0]
        return demand

    def build(self, values: Values) -> Subnet:
        network = self.context.service(Network).get_to_change(values["network_id"], self.permission("create"))
        _check_version(values["ip_version"], "cidr", values.get("cidr"))
        _check_version(values["ip_version"], "gateway_ip", values.get("gateway_ip"))
        is_delegated = values.get("subnetpool_id") == DELEGATION_POOL
        values = self._to_be_delegated(network, values) if is_delegated else self._with_prefix(values)
        gateway = values.setdefault("gateway_ip", default_gateway(values["cidr"]))
        values.setdefault("allocation_pools", default_pools(values["cidr"], gateway))
        subnet = Subnet(**values)
        _check_prefix(subnet)
        _check_subnet(subnet)
        _check_name_servers(subnet.dns_nameservers)
        _check_mtu(network, subnet)
        with self.tx.unchecked():
            siblings = self.tx.scalars(
                sa.select(self.table.c.cidr).where(self.table.c.network_id == network.id)
            )
        for cidr in siblings:
            if overlap(subnet.cidr, cidr):
                cause = f"{subnet.cidr} overlaps with another subnet of the network, {cidr}"
                raise InvalidInput("cidr", cause)
        self.tx.update([network])  # its list of subnets changes, so its revision does
        return subnet

    def revise(self, old: Subnet, values: Values) -> Subnet:
        subnet = super().revise(old, values)
        if subnet.enable_dhcp and not old.enable_dhcp:
            _check_prefix(subnet)
        _check_subnet(subnet)
        _check_name_servers(set(subnet.dns_nameservers).difference(old.dns_nameservers))
        return subnet

    def release(self, resource: Subnet) -> None:
        with self.tx.unchecked():
            self.tx.drop_cursor(cursor_of(resource))
        self.tx.update(self.tx.find(Network, id=resource.network_id))

    @on(Event.UPDATED, Network)
    def keep_mtu_large_enough(self, old: Network, new: Network) -> None:
        if new.mtu < old.mtu:
            for subnet in self.tx.find(Subnet, network_id=new.id):
                _check_mtu(new, subnet)

    @on(Event.DELETING, Network)
    def go_with_network(self, network: Network) -> None:
        self.remove_where(network_id=network.id)

    def _to_be_delegated(self, network: Network, values: Values) -> Values:
        """An admin may name the prefix that it had in another cloud. It keeps that until upstream answers."""
        values = dict(values)
        if values.pop("use_default_subnetpool", False):
            raise _bad_request("use_default_subnetpool cannot be combined with subnetpool_id")
        if values["ip_version"] != 6 or values.get("ipv6_ra_mode") not in AUTOCONFIGURED_MODES:
            raise _bad_request("prefix delegation needs IPv6, and the ipv6_ra_mode slaac or dhcpv6-stateless")
        if network.external:
            raise _bad_request("a subnet of an external network cannot have a delegated prefix")
        if values.pop("prefixlen", None) not in (None, 64):
            raise _bad_request("a subnet with a delegated prefix is a /64")
        cidr = values.get("cidr")
        if not cidr and values.keys() & {"gateway_ip", "allocation_pools"}:
            raise _bad_request(
                "a subnet with a delegated prefix is made without gateway_ip or allocation_pools"
            )
        if cidr not in (None, NO_PREFIX_YET) and not self.caller.may(ACROSS_PROJECTS):
            raise _bad_request("the upstream server chooses a delegated prefix, so leave out the cidr")
        for other in self.tx.find(Subnet, network_id=network.id, delegated=True):
            raise Conflict(
                "Conflict", f"Network {network.id} already has a delegated prefix, in subnet {other.id}."
            )
        return values | {"cidr": cidr or NO_PREFIX_YET, "subnetpool_id": None, "delegated": True}

    def _with_prefix(self, values: Values) -> Values:
        values = dict(values)
        cidr, length = values.get("cidr"), values.pop("prefixlen", None)
        if cidr and length is not None:
            raise _bad_request("cidr and prefixlen must not be supplied together")
        pool = self._pool(values, values.pop("use_default_subnetpool", False))
        if pool is None:
            if not cidr:
                raise _bad_request("a subnet needs a cidr, or a subnet pool to take one from")
            return values
        if pool.ip_version != values["ip_version"]:
            raise _bad_request(f"the ip_version of subnet pool {pool.id} is {pool.ip_version}")
        if not cidr and "allocation_pools" in values:
            raise _bad_request("allocation_pools are allowed only with a cidr")
        existing = self.tx.find(Subnet, subnetpool_id=pool.id)
        cidr = cut_prefix(pool, existing, values["project_id"], cidr, length, values.get("gateway_ip"))
        return values | {"cidr": cidr, "subnetpool_id": pool.id}

    def _pool(self, values: Values, use_default: bool) -> SubnetPool | None:
        if pool_id := values.get("subnetpool_id"):
            if use_default:
                raise _bad_request("use_default_subnetpool cannot be combined with subnetpool_id")
            return self.context.service(SubnetPool).get(pool_id)
        if not use_default:
            return None
        for pool in self.tx.find(SubnetPool, is_default=True, ip_version=values["ip_version"]):
            return pool
        raise _bad_request(f"IPv{values['ip_version']} has no default subnet pool")


def _bad_request(cause: str) -> BadRequest:
    return BadRequest("BadRequest", f"Bad subnets request: {cause}.")


def _check_version(version: int, field: str, *addresses: str | None) -> None:
    for address in addresses:
        if address and IPNetwork(address).version != version:
            raise InvalidInput(field, f"{address} does not match the ip_version {version}")


def _check_subnet(subnet: Subnet) -> None:
    version = subnet.ip_version
    _check_version(version, "gateway_ip", subnet.gateway_ip)
    _check_version(version, "dns_nameservers", *subnet.dns_nameservers)
    for route in subnet.host_routes:
        _check_version(version, "host_routes", route.destination, route.nexthop)
    _check_ipv6_modes(subnet)
    check_layout(subnet.cidr, subnet.gateway_ip, subnet.allocation_pools)


def _check_name_servers(addresses: Iterable[str]) -> None:
    for address in {"fd00::", "fe80::"}.intersection(addresses):
        raise InvalidInput(
            "dns_nameservers", f"dnsmasq would give instances its own address in place of {address}"
        )


def _check_prefix(subnet: Subnet) -> None:
    block = IPNetwork(subnet.cidr)
    if subnet.delegated and not subnet.has_prefix:
        return
    if block.prefixlen == 0:
        raise InvalidInput("cidr", "0 is not allowed as a prefix length")
    if block.is_multicast():
        raise InvalidInput("cidr", f"{block} is multicast")
    if block.version == 6 and block.first == 0:
        raise InvalidInput("cidr", f"{block} starts at the unspecified address")
    if subnet.enable_dhcp and (block.size < 4 or block.is_loopback() or block.first == 0):
        cause = f"{block} is too small for DHCP, is loopback or starts at 0.0.0.0; set enable_dhcp to false"
        raise InvalidInput("cidr", cause)


def _check_ipv6_modes(subnet: Subnet) -> None:
    modes = {subnet.ipv6_ra_mode, subnet.ipv6_address_mode} - {None}
    fields = "ipv6_ra_mode and ipv6_address_mode"
    if modes and subnet.ip_version == 4:
        raise InvalidInput(fields, "they are not valid when ip_version is 4")
    if modes and not subnet.enable_dhcp:
        raise InvalidInput(fields, "they cannot be set when enable_dhcp is false")
    if len(modes) > 1:
        raise InvalidInput(fields, "if both are set, they must be the same")
    if subnet.autoconfigured and not subnet.cidr.endswith("/64"):
        raise InvalidInput("cidr", f"{subnet.cidr} is not a /64, which {modes.pop()} needs for EUI-64")


def _check_mtu(network: Network, subnet: Subnet) -> None:
    if network.mtu < (smallest := SMALLEST_MTU[subnet.ip_version]):
        message = (
            f"Subnet {subnet.cidr} needs an MTU of {smallest}, and its network's would be {network.mtu}."
        )
        raise Conflict("NetworkMTUSubnetConflict", message)
