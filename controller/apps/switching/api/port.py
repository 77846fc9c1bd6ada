"""Ports: their MAC, addresses and binding, and what they keep from being deleted."""

import re
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import sqlalchemy as sa

from controller.apps.switching.api.port_addresses import Addressing
from controller.apps.switching.api.port_bindings import BindingService, check_profile, inactive_but
from controller.apps.switching.api.port_options import check_dns_name, dns_assignment, with_options_merged
from controller.apps.switching.api.port_security import PortSecurity
from controller.ipam.addresses import AddressAllocator, serves
from controller.ipam.layout import eui64_address
from controller.ipam.macs import allocate_macs
from controller.model.errors import Conflict, Malformed
from controller.model.network import Network
from controller.model.node import Node
from controller.model.port import (
    DHCP_OWNER,
    TRUSTED_OWNER_PREFIX,
    FixedIp,
    FixedIpRequest,
    Port,
    is_interface,
)
from controller.model.quota import FIXED_IPS
from controller.model.resource import DOWN
from controller.model.router_port import role_of
from controller.model.subnet import Subnet
from controller.model.values import AddressOrCidr, Mac
from controller.services.listing import item_filter
from controller.services.policy import ADMINS, NETWORK_OWNERS, OWNERS_AND_SERVICES, SERVICE_API, to_set
from controller.services.service import Event, on
from controller.services.sharing import is_shared_with
from controller.services.validation import Values, parse
from controller.store.tables import rows_of
from controller.store.transaction import Condition

_SUBSTRING = "ip_address_substr="
_PAIR_FIELDS = {"ip_address": AddressOrCidr, "mac_address": Mac}
_CHOOSE_MAC = to_set("port:mac_address", NETWORK_OWNERS)
_CHOOSE_IP = to_set("port:fixed_ips:ip_address", NETWORK_OWNERS)
_TRUSTED_OWNER = to_set("port:device_owner", ADMINS)


class PortService(BindingService):
    model = Port
    paths = ("/v2.0/ports",)
    belongs_to = "network_id"
    by_network = frozenset({"create", "update", "delete"})
    readers, elevates = OWNERS_AND_SERVICES, SERVICE_API
    extensions = (
        ("binding", "Port Binding"),
        ("binding-extended", "Port Bindings Extended"),
        ("ip_allocation", "IP Allocation"),
        ("ip-substring-filtering", "IP address substring filtering"),
        ("dns-integration", "DNS Integration"),
        ("dns-domain-ports", "dns_domain for ports"),
        ("port-mac-address-regenerate", "Neutron Port MAC address regenerate"),
        ("aap-reject-multicast", "Allowed address pairs reject multicast extension"),
        ("extra_dhcp_opt", "Neutron Extra DHCP options"),
        ("tag-ports-during-bulk-creation", "Tag Ports During Bulk Creation"),
    )

    def shared_with_caller(self) -> Condition:
        """Seeing a network is not enough."""
        networks = self.context.service(Network).table.c
        return self.table.c.network_id.in_(
            sa.select(networks.id).where(networks.project_id == self.caller.project_id)
        )

    def narrow(self, name: str, texts: Sequence[str]) -> Condition | None:
        if name == "allowed_address_pairs":
            return self._has_pair(texts)
        parts = [text.removeprefix(_SUBSTRING).lower() for text in texts if text.startswith(_SUBSTRING)]
        if name != "fixed_ips" or not parts:
            return None
        # Nothing else can be part of an address, so no client's text is ever taken for a pattern.
        patterns = [part.replace(".", r"\.") for part in parts if re.fullmatch(r"[0-9a-f.:]{0,45}", part)]
        addresses = sa.cast(self.table.c.fixed_ips, sa.Text)
        found = (
            addresses.regexp_match(f'"ip_address": ?"[^"]*({"|".join(patterns)})') if patterns else sa.false()
        )
        exact = [text for text in texts if not text.startswith(_SUBSTRING)]
        return found & item_filter(self, self.kind.attributes[name], exact) if exact else found

    def demand(self, requests: Sequence[Values]) -> Counter[tuple[str, str]]:
        """A port also gets an address on each SLAAC subnet, whether or not it names it."""
        if len(requests) == 1:  # it is little work, and what it adds is counted afterwards anyway
            return Counter()
        demand = super().demand(requests)
        subnets = self.tx.among(Subnet, "network_id", {values["network_id"] for values in requests})
        slaac = Counter(
            (each.network_id, owner)
            for each in subnets
            if each.autoconfigured
            for owner in set(each.service_types) or [None]
        )
        for values in requests:
            network_id, owner = values["network_id"], values.get("device_owner", "")
            if not owner.startswith(TRUSTED_OWNER_PREFIX):
                made = slaac[network_id, None] + slaac[network_id, owner]
                demand[values["project_id"], FIXED_IPS] += max(made - len(values.get("fixed_ips", ())), 0)
        return demand

    def store_new(self, requests: Sequence[Values]) -> list[Port]:
        """Ports are made as a set, with a few statements however many there are."""
        allocator = AddressAllocator(self.tx)
        networks = {
            id_: self._network_to_join(id_) for id_ in dict.fromkeys(r["network_id"] for r in requests)
        }
        addressing = {id_: Addressing(self.context, allocator, id_) for id_ in networks}
        chosen = [(each["network_id"], each["mac_address"]) for each in requests if each.get("mac_address")]
        self._check_macs_are_free(chosen)
        macs = allocate_macs(self.tx, len(requests) - len(chosen), {mac for _, mac in chosen})
        ports, security = {}, PortSecurity(self.context)
        # Ports that name their addresses go first, so that no other is given one of those.
        for values in sorted(requests, key=lambda values: not _named_addresses(values)):
            self._check_request("create", networks[values["network_id"]], values, held=())
            values["mac_address"] = values.get("mac_address") or macs.pop()
            wanted = values.pop("fixed_ips", None)
            values["bound_at"] = time.time() if values.get("host_id") else 0.0
            port, rules = Port(**values), addressing[values["network_id"]]
            port = security.for_new(port, networks[port.network_id], values)
            check_dns_name(port, networks[port.network_id], self.settings.dns_domain)
            port = with_options_merged(port)
            fixed_ips = rules.by_default(port) if wanted is None else rules.for_new(port, wanted)
            ports[port.id] = replace(
                port,
                fixed_ips=fixed_ips,
                ip_allocation=rules.allocation(wanted, fixed_ips),
            )
        allocator.finish()
        return self.tx.insert([ports[values["id"]] for values in requests])

    def revise(self, old: Port, values: Values) -> Port:
        values = {name: value for name, value in values.items() if value != getattr(old, name)}
        network: Network = self.parent_of(old)
        self._check_request("update", network, values, held=old.fixed_ips)
        # A router's interface is its project's to readdress.
        readdressed = "fixed_ips" in values and not is_interface(old)
        if readdressed or values.keys() & {"device_owner", "device_id"}:
            self._check_owner("update", old.device_owner)
        wanted = values.pop("fixed_ips", None)
        if values.get("mac_address", "") is None:
            [values["mac_address"]] = allocate_macs(self.tx, 1, ())
        port = PortSecurity(self.context).for_changed(old, replace(old, **values), network, values)
        if "dns_name" in values:
            check_dns_name(port, network, self.settings.dns_domain)
        if "extra_dhcp_opts" in values:
            port = with_options_merged(port, held=old.extra_dhcp_opts)
        if port.host_id.lower() != old.host_id.lower():
            others = inactive_but(port, port.host_id)
            port = replace(port, status=DOWN, inactive_bindings=others, bound_at=time.time())
        if wanted is None and "mac_address" not in values:
            return port
        return self._readdressed(old, port, wanted)

    def derive(self, resources: Sequence[Port]) -> Sequence[Values]:
        networks = self.tx.among(Network, "id", {port.network_id for port in resources})
        domains = {network.id: network.domain(self.settings.dns_domain) for network in networks}
        return [
            binding | {"dns_assignment": dns_assignment(port, domains[port.network_id])}
            for port, binding in zip(resources, super().derive(resources), strict=True)
        ]

    @on(Event.CREATED, Subnet)
    def autoconfigure(self, subnet: Subnet) -> None:
        if subnet.autoconfigured and subnet.has_prefix:
            changes = []
            for port in self.tx.find(Port, network_id=subnet.network_id):
                if port.autoconfigures and serves(subnet, port):
                    fixed = FixedIp(subnet.id, eui64_address(subnet.cidr, port.mac_address))
                    changes.append((port, replace(port, fixed_ips=(*port.fixed_ips, fixed))))
            self.save_all(changes)

    @on(Event.UPDATED, Subnet)
    def hold_gateway(self, old: Subnet, new: Subnet) -> None:
        if old.gateway_ip and new.gateway_ip != old.gateway_ip:
            for port in self._holders(old, old.gateway_ip):
                if role_of(port.device_owner):
                    message = f"The gateway {old.gateway_ip} cannot change while port {port.id} has it."
                    raise Conflict("GatewayIpInUse", message)

    @on(Event.DELETING, Subnet)
    def hold_subnet(self, subnet: Subnet) -> None:
        changes = []
        for port in self._holders(subnet):
            if not (port.device_owner == DHCP_OWNER or (subnet.autoconfigured and port.autoconfigures)):
                message = (
                    f"Unable to delete subnet {subnet.id}: ports such as {port.id} have addresses on it."
                )
                raise Conflict("SubnetInUse", message)
            others = tuple(fixed for fixed in port.fixed_ips if fixed.subnet_id != subnet.id)
            changes.append((port, replace(port, fixed_ips=others)))
        self.save_all(changes)

    def _readdressed(self, old: Port, port: Port, wanted: Sequence[FixedIpRequest] | None) -> Port:
        allocator = AddressAllocator(self.tx)
        addressing = Addressing(self.context, allocator, port.network_id)
        if wanted is not None:
            port = replace(port, fixed_ips=addressing.as_asked(port, wanted))
        if port.mac_address != old.mac_address:
            if port.trusted:
                message = f"Port {old.id} belongs to {port.device_owner}, so its MAC cannot change."
                raise Conflict("UnsupportedPortDeviceOwner", message)
            if self.tx.find(Node, lower_name=old.host_id.lower()):
                message = f"Port {old.id} is bound to {old.host_id}. Unbind it before changing its MAC."
                raise Conflict("PortBound", message)
            self._check_macs_are_free([(port.network_id, port.mac_address)])
            port = replace(port, fixed_ips=tuple(dict.fromkeys(addressing.for_new_mac(port))))
        allocator.finish()
        return port

    def _has_pair(self, texts: Sequence[str]) -> Condition:
        """Any of the addresses, and any of the MACs."""
        wanted: dict[str, list[str]] = {}
        for key, _, text in (each.partition("=") for each in texts):
            if key not in _PAIR_FIELDS:
                raise Malformed(
                    "The filter allowed_address_pairs takes ip_address=VALUE or mac_address=VALUE."
                )
            wanted.setdefault(key, []).append(re.escape(parse(_PAIR_FIELDS[key], text, key)))
        pairs = sa.cast(self.table.c.allowed_address_pairs, sa.Text)
        return sa.and_(
            *(pairs.regexp_match(f'"{key}": ?"({"|".join(each)})"') for key, each in wanted.items())
        )

    def _holders(self, subnet: Subnet, address: str | None = None) -> list[Port]:
        rows = rows_of(Port, "fixed_ips").c
        holders = sa.select(rows.owner_id).where(rows.subnet_id == subnet.id)
        holders = holders.where(rows.ip_address == address) if address else holders
        with self.tx.unchecked():  # all are on the subnet's network
            return self.find(self.table.c.id.in_(holders))

    def _network_to_join(self, id_: str) -> Network:
        networks = self.context.service(Network)
        network = networks.get(id_)
        creating, own = self.permission("create"), self.caller.project_id
        if not (self.caller.may(creating, network.project_id) or is_shared_with(networks, network.id, own)):
            why = f"Network {network.id} is not shared, so only its project may add ports."
            self.caller.authorize(creating, why=why)
        return network

    def _check_request(
        self, operation: str, network: Network, values: Values, held: Sequence[FixedIp]
    ) -> None:
        self._check_owner(operation, values.get("device_owner", ""))
        check_profile(values.get("profile", {}))
        if values.get("mac_address"):
            self.caller.authorize(_CHOOSE_MAC[operation], network.project_id)
        if _named_addresses(values) - {fixed.ip_address for fixed in held}:
            self.caller.authorize(_CHOOSE_IP[operation], network.project_id)

    def _check_owner(self, operation: str, device_owner: str) -> None:
        if device_owner.lower().startswith(TRUSTED_OWNER_PREFIX):
            why = f"Only an admin may make or repurpose a port owned by {device_owner!r}."
            self.caller.authorize(_TRUSTED_OWNER[operation], why=why)

    def _check_macs_are_free(self, chosen: Sequence[tuple[str, str]]) -> None:
        with self.tx.unchecked():  # those on other networks do not count
            holders = self.tx.among(Port, "mac_address", {mac for _, mac in chosen})
        taken = {(port.network_id, port.mac_address) for port in holders}
        for network_id, mac in chosen:
            if (network_id, mac) in taken:
                raise Conflict("MacAddressInUse", f"The MAC address {mac} is in use on network {network_id}.")
            taken.add((network_id, mac))


def _named_addresses(values: Values) -> set[str]:
    return {request.ip_address for request in values.get("fixed_ips", ()) if request.ip_address}
