"""A network's DHCP servers. Each is a port, bound to the node whose shim runs it."""

from dataclasses import replace

from controller.model.errors import Conflict
from controller.model.network import Network
from controller.model.node import Node, reaches
from controller.model.port import DHCP_OWNER, FixedIpRequest, Port, dhcp_device
from controller.model.shim import Shim
from controller.model.subnet import Subnet
from controller.services.placement import choose_nodes, usable_nodes
from controller.services.service import Context


class DhcpServers:
    def __init__(self, context: Context, network: Network) -> None:
        self._context, self._network = context.elevated(), network
        self._service = self._context.service(Port)
        ports = context.tx.find(Port, device_id=dhcp_device(network.id))
        self.ports = [port for port in ports if port.serves_dhcp]
        self._subnets = [each for each in context.tx.find(Subnet, network_id=network.id) if each.enable_dhcp]

    def place(self) -> None:
        """Give the network its servers, each on a working shim and with an address on every subnet."""
        usable = {node.lower_name for node in usable_nodes(self._context, self._network)}
        for port in list(self.ports):
            if not self._subnets:
                self._remove(port)
            elif port.host_id.lower() not in usable:
                self._move(port)
        for port in self.ports:
            self._service.change(port, fixed_ips=self._addresses())
        if self._subnets:
            for node in self._context.tx.among(Node, "name", self._network.dhcp_promised):
                if node.lower_name in usable and not self._on(node):
                    self._add(node)
            self._promise(())
            for node in self._choose(self._wanted - len(self.ports)):
                self._add(node)

    def add_by_hand(self, node: Node) -> None:
        name, network = node.name, self._network
        if self._on(node) or name in network.dhcp_promised:
            message = f"The DHCP agent on {name} already serves network {network.id}."
            raise Conflict("NetworkHostedByDHCPAgent", message)
        if node not in usable_nodes(self._context, network):
            cause = "is dead, disabled or drained" if reaches(node, network) else "does not reach the network"
            raise Conflict("InvalidDHCPAgent", f"The DHCP agent on {name} {cause}. Choose another.")
        if not self._subnets:
            self._promise((*network.dhcp_promised, name))
            return
        self._add(node)
        self._want(max(self._wanted, len(self.ports)))

    def remove_by_hand(self, node: Node) -> None:
        if node.name in self._network.dhcp_promised:
            self._promise(tuple(name for name in self._network.dhcp_promised if name != node.name))
            return
        if (port := self._on(node)) is None:
            message = f"The DHCP agent on {node.name} does not serve network {self._network.id}."
            raise Conflict("NetworkNotHostedByDhcpAgent", message)
        self._remove(port)
        self._want(len(self.ports))

    @property
    def _wanted(self) -> int:
        chosen = self._network.dhcp_servers
        return self._context.settings.dhcp_agents_per_network if chosen is None else chosen

    def _want(self, count: int) -> None:
        """Or the scheduler would undo what an admin did."""
        chosen = None if count == self._context.settings.dhcp_agents_per_network else count
        self._context.service(Network).save(self._network, replace(self._network, dhcp_servers=chosen))

    def _promise(self, names: tuple[str, ...]) -> None:
        self._context.service(Network).save(self._network, replace(self._network, dhcp_promised=names))

    def _move(self, port: Port) -> None:
        """The port keeps its addresses, which guests know as their DHCP and DNS server."""
        if nodes := self._choose(1):
            self.ports[self.ports.index(port)] = self._service.change(port, host_id=nodes[0].name)
            return
        if not port.host_id:  # it was imported, and waits for its first shim
            return
        # With nowhere to go it stays on a dead shim, whose dnsmasq may well still run.
        tx = self._context.tx
        homes = tx.find(Node, lower_name=port.host_id.lower())
        if not any(
            reaches(home, self._network)
            and tx.find(Shim, node_id=home.id, admin_state_up=True)
            and not (home.drained and len(self.ports) > 1)  # a network's last server outstays a drain
            for home in homes
        ):
            self._remove(port)

    def _choose(self, count: int) -> list[Node]:
        return choose_nodes(self._context, DHCP_OWNER, count, [p.host_id for p in self.ports], self._network)

    def _on(self, node: Node) -> Port | None:
        return next((port for port in self.ports if port.host_id.lower() == node.lower_name), None)

    def _addresses(self) -> tuple[FixedIpRequest, ...]:
        return tuple(FixedIpRequest(subnet_id=subnet.id) for subnet in self._subnets)

    def _add(self, node: Node) -> None:
        port = self._service.add(
            project_id=self._network.project_id,
            network_id=self._network.id,
            device_owner=DHCP_OWNER,
            device_id=dhcp_device(self._network.id),
            host_id=node.name,
            fixed_ips=self._addresses(),
        )
        self.ports.append(port)

    def _remove(self, port: Port) -> None:
        self._service.remove(port)
        self.ports.remove(port)


def place_dhcp(context: Context, network_id: str) -> None:
    if network := context.tx.get(Network, network_id):
        DhcpServers(context, network).place()


def networks_to_serve(record: Subnet | Port) -> list[str]:
    concerns = record.enable_dhcp if isinstance(record, Subnet) else record.serves_dhcp
    return [record.network_id] if concerns else []
