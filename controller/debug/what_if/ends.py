"""The classes of senders and receivers. One of each class is traced for all."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_network
from itertools import islice
from typing import NamedTuple

from controller.debug.what_if.mentions import Mentions, Region
from controller.debug.what_if.scope import Scope, ids_in
from controller.debug.what_if.worlds import World, Worlds
from controller.model.derived import LivePort, Verdict
from controller.model.floatingip import FloatingIp
from controller.model.network import PROVIDER_TYPES, Network
from controller.model.node import Node
from controller.model.placement import Attachment
from controller.model.port import TENANT_SERVICE_OWNERS, Port
from controller.model.record import RecordKey
from controller.model.subnet import Subnet
from controller.pipeline.health import is_dead
from controller.pipeline.indexes import FLOATING_IPS_OF, PORTS_WITH_ADDRESS

_MOST_ADDRESSES_TRIED = 300


class Member(NamedTuple):
    # Of a floating IP, the port that it leads to, if that is one port and stays so.
    port_id: str
    address: str
    # The address stands for all of this, if it is a pair's prefix.
    prefix: str = ""


@dataclass(eq=False, slots=True)
class EndClass:
    version: int
    members: list[Member] = field(default_factory=list)
    sends: bool = True
    # For the outside: its addresses, and the physical networks on which they may come.
    region: Region | None = None
    wires: list[str] = field(default_factory=list)


def is_service(port: Port | None) -> bool:
    return port is not None and port.device_owner in TENANT_SERVICE_OWNERS


class Ends:
    def __init__(self, worlds: Worlds, scope: Scope, mentions: Mentions) -> None:
        self._worlds, self._scope, self._mentions = worlds, scope, mentions
        self._classes: dict[Hashable, EndClass] = {}
        self._signatures: dict[str, Hashable] = {}
        self._changed = {id_ for _, id_ in worlds.after.planner.changed}
        # Other projects' ports that hold an address which stands for the outside.
        self.strangers: set[RecordKey] = set()

    @property
    def all(self) -> list[EndClass]:
        return list(self._classes.values())

    def gather(self) -> Iterator[None]:
        own = [each for each in self._scope.of(Port) if each.project_id in self._scope.projects]
        for port in own:
            is_live = any(world.view.get(LivePort, port.id) for world in self._worlds)
            if is_live and (is_service(port) or not port.trusted):
                self._add_port(port)
            yield
        for floating in self._scope.of(FloatingIp):
            self._add_floating(floating)
            yield
        self._prefer_few_nodes()
        wires = [each.id for each in self._scope.of(Network) if each.network_type in PROVIDER_TYPES]
        for region in self._mentions.regions:
            self._add_outside(region, wires)
            yield

    def _add(self, signature: Hashable, member: Member, sends: bool = True) -> None:
        version = 6 if ":" in member.address else 4
        self._classes.setdefault(signature, EndClass(version, sends=sends)).members.append(member)

    def _add_port(self, port: Port) -> None:
        held: dict[Member, list[Hashable]] = defaultdict(list)
        for number, version in enumerate(world.view.get(Port, port.id) for world in self._worlds):
            for place, fixed in enumerate(version.fixed_ips if version else ()):
                held[Member(port.id, fixed.ip_address)].append((number, place))
            for pair in version.allowed_address_pairs if version else ():
                for member in self._within(port, pair.ip_address):
                    held[member].append((number, pair.ip_address))
        for member, places in held.items():
            region = self._mentions.region_of(member.address)
            self._add((self._signature(port.id), region, *places), member)

    def _within(self, port: Port, pair: str) -> Iterator[Member]:
        """An address of each part of a pair's prefix that rules tell apart."""
        prefix = ip_network(pair, strict=False)
        if prefix.num_addresses == 1:
            yield Member(port.id, str(prefix.network_address))
            return
        for region in self._mentions.regions:
            first = region.ranges[0][0]
            is_inside = int(prefix.network_address) <= first <= int(prefix.broadcast_address)
            if region.version == prefix.version and is_inside and region.is_routed:
                free = (each for each in _addresses(region) if not self._holders(each, [port.network_id]))
                yield from (Member(port.id, each, str(prefix)) for each in islice(free, 1))

    def _signature(self, port_id: str) -> Hashable:
        if port_id not in self._signatures:
            worlds = self._worlds if port_id in self._changed else [self._worlds.after]
            states = tuple(self._state(world, port_id) for world in worlds)
            floating = tuple(self._floating(world, port_id) for world in self._worlds)
            self._signatures[port_id] = states, floating, frozenset(self._mentions.of_ports.get(port_id, ()))
        return self._signatures[port_id]

    def _state(self, world: World, port_id: str) -> Hashable:
        view = world.view
        if (port := view.get(Port, port_id)) is None:
            return None
        notes = (each for key in self._scope.notes_on(port_id) if (each := view.get(*key)))
        noted = frozenset(
            (type(each), frozenset(filter(self._scope.keys.__contains__, ids_in(each) - {port_id})))
            for each in notes
        )
        node = view.need(Node, at.node_id) if (at := view.get(Attachment, port_id)) else None
        is_local = view.need(Network, port.network_id).network_type == "local"
        place = node and (node.id if is_local else node.bridge_mappings, is_dead(view, node.id))
        filters = port.filtered, frozenset(port.security_groups), port.allowed_address_pairs
        subnets = tuple(each.subnet_id for each in port.fixed_ips)
        return subnets, filters, port.admin_state_up, is_service(port) and port_id, noted, place

    def _floating(self, world: World, port_id: str) -> Hashable:
        fixed = [each.ip_address for each in getattr(world.view.get(Port, port_id), "fixed_ips", ())]
        return frozenset(
            (
                each.router_id,
                self._mentions.region_of(each.floating_ip_address),
                *(it == each.fixed_ip_address for it in fixed),
            )
            for each in world.view.all(FLOATING_IPS_OF, port_id)
        )

    def _add_floating(self, floating: FloatingIp) -> None:
        address = floating.floating_ip_address
        old, new = (world.view.get(FloatingIp, floating.id) for world in self._worlds)
        if old == new and (port_id := floating.port_id or "") in self._signatures:
            regions = map(self._mentions.region_of, (address, floating.fixed_ip_address or address))
            verdicts = (world.view.get(Verdict, floating.id) for world in self._worlds)
            statuses = (each and each.status for each in verdicts)
            signature = self._signature(port_id), floating.router_id, *regions, *statuses
            self._add(signature, Member(port_id, address), sends=False)
        else:
            self._add(floating.id, Member("", address), sends=False)

    def _prefer_few_nodes(self) -> None:
        """Reading a node's flows costs more than many traces."""
        view = self._worlds.before.view

        def node_of(member: Member) -> str:
            return getattr(view.get(Attachment, member.port_id), "node_id", "")

        uses = Counter(node for each in self.all for node in set(map(node_of, each.members)))
        for each in self.all:
            each.members.sort(key=lambda member: (-uses[node_of(member)], node_of(member)))

    def _add_outside(self, region: Region, wires: list[str]) -> None:
        homes = {each.network_id for each in region.records if isinstance(each, Subnet)}
        if not region.is_routed or (homes and homes.isdisjoint(wires)):
            return
        wires = [each for each in wires if each in homes or not homes]
        holders = {each: self._holders(each, wires) for each in _addresses(region)}
        free = (each for each, ports in holders.items() if not ports)
        foreign = (
            each for each, ports in holders.items() if not any(it.id in self._scope.keys for it in ports)
        )
        if address := next(free, None) or next(foreign, None):
            self.strangers |= {(Port, each.id) for each in holders[address]}
            self._classes[region] = EndClass(
                region.version, [Member("", address)], region=region, wires=wires
            )

    def _holders(self, address: str, network_ids: list[str]) -> list[Port]:
        ports = (each for world in self._worlds for each in world.view.all(PORTS_WITH_ADDRESS, address))
        return [each for each in ports if each.network_id in network_ids]


def _addresses(region: Region) -> Iterator[str]:
    """Some that a host could have."""
    subnets = [each for each in region.records if isinstance(each, Subnet)]
    blocks = [block for each in subnets if (block := ip_network(each.cidr)).num_addresses > 2]
    edges = {int(edge) for block in blocks for edge in (block.network_address, block.broadcast_address)}
    kind = IPv4Address if region.version == 4 else IPv6Address
    gateways = {int(kind(each.gateway_ip)) for each in subnets if each.gateway_ip}
    numbers = (each for first, last in region.ranges for each in range(first, last + 1) if each not in edges)
    some = sorted(islice(numbers, _MOST_ADDRESSES_TRIED), key=gateways.__contains__)
    return (str(kind(each)) for each in some)
