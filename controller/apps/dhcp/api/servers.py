"""A network's DHCP servers. Each is a port, bound to the node whose shim runs it.

Guests know these ports' addresses as their DHCP, DNS and metadata servers, so a port lasts as long as the
network has DHCP. Without DHCP, a routed network with instances has servers with no address, for metadata.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import sqlalchemy as sa

from controller.ipam.addresses import has_room
from controller.model.agent import DHCP_AGENT
from controller.model.derived import MetadataOnly
from controller.model.errors import Conflict
from controller.model.network import Network
from controller.model.node import Node, reaches
from controller.model.port import (
    DHCP_OWNER,
    ROUTER_INTERFACE_PREFIX,
    TRUSTED_OWNER_PREFIX,
    FixedIpRequest,
    Port,
    dhcp_device,
)
from controller.model.scheduling import Needs
from controller.model.shim import Shim
from controller.model.subnet import Subnet
from controller.pipeline.indexes import NODE_BY_NAME, PORTS_BY_DEVICE, SUBNETS_BY_NETWORK
from controller.pipeline.program import Index, Snapshot
from controller.services.placement import AgentPlacement, ShimPlacement
from controller.settings import Settings
from controller.store.tables import table_of

# Neutron's device_id for the port of a server that an admin removed. The network's next server gets it.
_RESERVED = "reserved_dhcp_port"
_WORKING_SHIMS = Index(Shim, lambda shim: [shim.node_id] if shim.alive and shim.admin_state_up else [])


class _Servers:
    def __init__(self, placement: ShimPlacement, network: Network) -> None:
        context = self._context = placement.context.elevated()
        self._network, self._choose = network, partial(placement.host_for, network)
        self._usable = {node.lower_name for node in placement.usable(Needs(network))}
        self._service = self._context.service(Port)
        ports = context.tx.find(Port, device_id=dhcp_device(network.id))
        self.ports = [port for port in ports if port.serves_dhcp]
        subnets = context.tx.find(Subnet, network_id=network.id)
        self._subnets = [each for each in subnets if each.enable_dhcp and each.has_prefix]
        self._needed = bool(self._subnets) or (
            any(each.ip_version == 4 for each in subnets) and self._has_routed_instances()
        )
        self.full: dict[str, str] = {}  # by id, the prefixes of the subnets that had no address for a server

    def place(self) -> None:
        """Give the network its servers, each on a working shim and with an address on each subnet it can."""
        if self._context.settings.follow_neutron:  # which makes the ports, and gives them their addresses
            for index, port in enumerate(self.ports):
                self.ports[index] = self._service.change(port, host_id=self._host_for(port))
            return
        if not self._needed:
            for port in (*self.ports, *self._reserved()):
                self._service.remove(port)
            self.ports.clear()
            return
        for index, port in enumerate(self.ports):
            host = self._host_for(port)
            moved = {} if host == port.host_id else {"host_id": host}
            self.ports[index] = self._service.change(port, fixed_ips=self._addresses(port), **moved)
        for node in self._context.tx.among(Node, "name", self._network.dhcp_promised):
            if node.lower_name in self._usable and not self._on(node.name):
                self._add(node)
        self._promise(())
        for _ in range(self._wanted - len(self.ports)):
            if chosen := self._choose(self._hosts, moving=False):
                self._add(chosen)

    def add_by_hand(self, node: Node) -> None:
        name, network = node.name, self._network
        if self._on(name) or name in network.dhcp_promised:
            message = f"The DHCP agent on {name} already serves network {network.id}."
            raise Conflict("NetworkHostedByDHCPAgent", message)
        if node.lower_name not in self._usable:
            cause = "is dead, disabled or drained" if reaches(node, network) else "does not reach the network"
            raise Conflict("InvalidDHCPAgent", f"The DHCP agent on {name} {cause}. Choose another.")
        if not self._needed:
            self._promise((*network.dhcp_promised, name))
            return
        if not self._add(node):
            raise Conflict("IpAddressGenerationFailure", f"{_no_room(self.full.values())}.")
        self._want(max(self._wanted, len(self.ports)))

    def remove_by_hand(self, node: Node) -> None:
        if node.name in self._network.dhcp_promised:
            self._promise(tuple(name for name in self._network.dhcp_promised if name != node.name))
            return
        if not (ports := self._on(node.name)):
            message = f"The DHCP agent on {node.name} does not serve network {self._network.id}."
            raise Conflict("NetworkNotHostedByDhcpAgent", message)
        for port in ports:
            self._service.change(port, device_id=_RESERVED, host_id="")
            self.ports.remove(port)
        self._want(len(self.ports))

    @property
    def _hosts(self) -> list[str]:
        return [port.host_id for port in self.ports]

    @property
    def _wanted(self) -> int:
        chosen = self._network.dhcp_servers
        return self._context.settings.dhcp_agents_per_network if chosen is None else chosen

    def _has_routed_instances(self) -> bool:
        ports = table_of(Port).c
        devices = sa.select(ports.id).where(ports.network_id == self._network.id, ports.device_id != "")
        owner_is = ports.device_owner.startswith
        kinds = owner_is(ROUTER_INTERFACE_PREFIX), ~owner_is(TRUSTED_OWNER_PREFIX)
        return all(list(self._context.tx.scalars(devices.where(kind).limit(1))) for kind in kinds)

    def _want(self, count: int) -> None:
        """Or the scheduler would undo what an admin did."""
        chosen = None if count == self._context.settings.dhcp_agents_per_network else count
        self._context.service(Network).save(self._network, replace(self._network, dhcp_servers=chosen))

    def _promise(self, names: tuple[str, ...]) -> None:
        self._context.service(Network).save(self._network, replace(self._network, dhcp_promised=names))

    def _host_for(self, port: Port) -> str:
        """A shim of its own, or else one that it shares with another of the network's servers."""
        host, tx = port.host_id, self._context.tx
        if host.lower() in self._usable and len(self._on(host)) == 1:
            return host
        if node := self._choose(self._hosts, moving=bool(host)):
            return node.name
        homes = [
            home
            for home in tx.find(Node, lower_name=host.lower())
            if reaches(home, self._network) and tx.find(Shim, node_id=home.id, admin_state_up=True)
        ]
        if homes and not homes[0].drained:  # even with its shim dead, its dnsmasq may well still run
            return host
        if node := self._choose([host], moving=bool(host)):
            return node.name
        return host if homes else ""

    def _on(self, host: str) -> list[Port]:
        return [port for port in self.ports if port.host_id.lower() == host.lower()]

    def _reserved(self) -> list[Port]:
        network_id = self._network.id
        return self._context.tx.find(
            Port, network_id=network_id, device_owner=DHCP_OWNER, device_id=_RESERVED
        )

    def _addresses(self, port: Port | None) -> tuple[FixedIpRequest, ...]:
        """A full subnet must not cost the others their server."""
        held = {fixed.subnet_id for fixed in port.fixed_ips} if port else set()
        wanted = []
        for subnet in self._subnets:
            if subnet.id in held or subnet.autoconfigured or has_room(self._context.tx, subnet):
                wanted.append(FixedIpRequest(subnet_id=subnet.id))
            else:
                self.full[subnet.id] = subnet.cidr
        return tuple(wanted)

    def _add(self, node: Node) -> bool:
        network, service, reserved = self._network, self._service, next(iter(self._reserved()), None)
        if not (addresses := self._addresses(reserved)) and self._subnets:
            return False
        server = {"device_id": dhcp_device(network.id), "host_id": node.name, "fixed_ips": addresses}
        if reserved:
            self.ports.append(service.change(reserved, **server))
        else:
            place = {"project_id": network.project_id, "network_id": network.id}
            self.ports.append(service.add(device_owner=DHCP_OWNER, **place, **server))
        return True


def _no_room(cidrs: Iterable[str]) -> str:
    return f"The allocation pools of {', '.join(cidrs)} have no address left for a DHCP server"


class DhcpPlacement(ShimPlacement, AgentPlacement):
    kind, plural, owner, agent_type = "dhcp", "DHCP servers", DHCP_OWNER, DHCP_AGENT
    watches = (Subnet, Port, MetadataOnly)

    @staticmethod
    def keys(record: Subnet | Port | MetadataOnly) -> list[str]:
        if isinstance(record, MetadataOnly):
            return [record.id]
        concerns = record.enable_dhcp if isinstance(record, Subnet) else record.serves_dhcp
        return [record.network_id] if concerns else []

    @staticmethod
    def is_placed(view: Snapshot, settings: Settings, key: str) -> bool:
        network, ports = view.get(Network, key), view.all(PORTS_BY_DEVICE, dhcp_device(key))
        subnets = {
            each.id for each in view.all(SUBNETS_BY_NETWORK, key) if each.enable_dhcp and each.has_prefix
        }
        if network is None or network.dhcp_promised or not subnets:
            return False
        wanted = settings.dhcp_agents_per_network if network.dhcp_servers is None else network.dhcp_servers
        usable = {
            node.id
            for port in ports
            if port.serves_dhcp and sorted(each.subnet_id for each in port.fixed_ips) == sorted(subnets)
            for node in view.all(NODE_BY_NAME, port.host_id.lower())
            if reaches(node, network) and not node.drained and view.find(_WORKING_SHIMS, node.id)
        }
        return len(usable) == len(ports) >= wanted

    def served_by(self, port: Port) -> str:
        return port.network_id if port.serves_dhcp else ""

    def place(self, key: str) -> str | None:
        if not (network := self.tx.get(Network, key)):
            return None
        servers = _Servers(self, network)
        servers.place()
        return _no_room(servers.full.values()) if servers.full else None

    def hosted(self, node: Node) -> set[str]:
        ports = self.tx.find(Port, host_id=node.name, device_owner=DHCP_OWNER)
        networks = table_of(Network).c
        promised = sa.select(networks.id).where(self.tx.lists_any(networks.dhcp_promised, [node.name]))
        return {port.network_id for port in ports if port.serves_dhcp}.union(self.tx.scalars(promised))

    def assign(self, resource: Network, node: Node) -> None:
        self._by_hand(resource).add_by_hand(node)

    def unassign(self, resource: Network, node: Node) -> None:
        self._by_hand(resource).remove_by_hand(node)

    def _by_hand(self, network: Network) -> _Servers:
        if self.context.settings.follow_neutron:
            raise Conflict("Conflict", "Neutron makes the DHCP ports. To move them, use: baryon node drain")
        return _Servers(self, network)
