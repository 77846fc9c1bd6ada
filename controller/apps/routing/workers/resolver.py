"""Finds, refreshes and forgets the MACs of next hops that no port owns."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network

from controller.apps.routing.flows.indexes import PORTS_AT
from controller.apps.routing.flows.next_hops import connected_hops
from controller.apps.routing.workers import frames
from controller.apps.routing.workers.icmp_errors import port_by_key, send_error
from controller.apps.routing.workers.packet_out import node_for, send_from
from controller.datagrams import claimed_address, is_unicast, source_mac
from controller.model.placement import Attachment, Neighbour
from controller.model.router import Router
from controller.model.router_port import Role, RouterPort
from controller.pipeline import tables as t
from controller.pipeline.indexes import NETWORKS_BY_KEY, PORTS_BY_ADDRESS, PORTS_BY_NETWORK
from controller.pipeline.packet_ins import PacketIn
from controller.pipeline.program import Index
from controller.workers import WorkerWindow

NEIGHBOURS_A_NETWORK = 1024
SEARCHES_A_SENDER = 16
# On each network.
SEARCHES_A_PROJECT = 64
PACKETS_HELD = 3
TRIES, TRY_SECONDS = 3, 1.0
SILENT_REFRESHES = 3
PROBE_SECONDS = 3.0

_BY_NETWORK = Index(Neighbour, lambda neighbour: [neighbour.network_id])
_SPREADING = Index(Router, lambda router: [None] if router.routes and router.hop_sets else [])
_UPSTREAM_IDS = Index(
    RouterPort, lambda port: [_id(port.network_id, a.upstream) for a in port.addresses if a.upstream]
)


def _id(network_id: str, address: str) -> str:
    return f"{network_id}/{address}"


@dataclass(slots=True)
class _Search:
    port: RouterPort
    address: str
    # The port that the first packet entered by, and its source MAC.
    sender: tuple[int, str]
    # The network that is searched, and the sender's project.
    share: tuple[str, str]
    held: list[PacketIn] = field(default_factory=list)
    tries: int = 0
    next_try: float = 0.0


class Resolver:
    def __init__(self, window: WorkerWindow) -> None:
        self._window, self._view, self._refresh = window, window.view, window.settings.neighbour_refresh
        self._searches: dict[str, _Search] = {}
        self._load: Counter[object] = Counter()
        # Upstream routers that are asked for until they answer, with the time of the next try.
        self._upstreams: dict[str, float] = {}
        self._probed: set[str] = set()
        self._next_probe = 0.0
        self._next_refresh: dict[str, float] = {}
        self._unanswered: dict[str, int] = defaultdict(int)
        self._waiting_for_flows: list[tuple[int, PacketIn]] = []

    def expect_upstreams(self, gateway: RouterPort) -> None:
        """So that the upstream router is known before the first guest needs it."""
        for address in gateway.addresses:
            if address.upstream:
                self._upstreams[_id(gateway.network_id, address.upstream)] = 0.0

    def search(self, packet: PacketIn, project_id: str) -> None:
        if (port := port_by_key(self._view, packet["exit"])) is None:
            return
        wanted = packet.address
        name, sender = _id(port.network_id, wanted), (packet["target"], source_mac(packet.frame))
        if name not in self._searches:
            share = port.network_id, project_id
            if self._load[sender] >= SEARCHES_A_SENDER or self._load[share] >= SEARCHES_A_PROJECT:
                return
            self._load.update((sender, share))
            self._searches[name] = _Search(port, wanted, sender, share)
        search = self._searches[name]
        if len(search.held) < PACKETS_HELD:
            search.held.append(packet)
        if not search.tries:
            self._try(search, time.monotonic())

    def hear(self, packet: PacketIn) -> None:
        claim = claimed_address(packet.frame)
        for network_id in self._view.find(NETWORKS_BY_KEY, packet["network"]):
            if claim and is_unicast(claim[1]):
                self._learn(network_id, *claim)

    def tick(self) -> None:
        now = time.monotonic()
        for name, search in list(self._searches.items()):
            if now >= search.next_try and search.tries < TRIES:
                self._try(search, now)
            elif now >= search.next_try:
                for packet in self._end(name):
                    send_error(self._window, packet)
        for name, due in list(self._upstreams.items()):
            if not self._view.find(_UPSTREAM_IDS, name):
                del self._upstreams[name]
            elif now >= due and not self._view.get(Neighbour, name):
                self._upstreams[name] = now + TRY_SECONDS
                network_id, address = name.split("/")
                self._ask(network_id, address)

    def release_held(self) -> None:
        """A held packet goes on once its node has the neighbour's flow."""
        waiting, self._waiting_for_flows = self._waiting_for_flows, []
        for due, packet in waiting:
            if self._window.pass_number >= due and self._window.has_confirmed(packet.node_id, due):
                # With no source it cannot be asked about a second time.
                self._window.send(packet.node_id, packet.frame, t.NEXT_HOP, packet.registers | {"source": 0})
            elif self._window.is_responsive(packet.node_id):
                self._waiting_for_flows.append((due, packet))

    def _try(self, search: _Search, now: float) -> None:
        search.tries, search.next_try = search.tries + 1, now + TRY_SECONDS
        self._ask(search.port.network_id, search.address, search.port)

    def _end(self, name: str) -> list[PacketIn]:
        if (search := self._searches.pop(name, None)) is None:
            return []
        for user in (search.sender, search.share):
            self._load[user] -= 1
            if not self._load[user]:
                del self._load[user]
        return search.held

    def _ask(self, network_id: str, wanted: str, asker: RouterPort | None = None) -> None:
        # Another router's address is no secret. It only has no flow here until it is used.
        for owner in self._view.all(PORTS_BY_ADDRESS, (network_id, wanted)):
            if self._view.get(Attachment, owner.id):
                return self._learn(network_id, wanted, owner.mac_address)
        if asker := asker or self._any_asker(network_id, wanted):
            target = ip_address(wanted)
            near = [a.ip_address for a in asker.addresses if target in ip_network(a.cidr)]
            own = asker.address(target.version)
            if source := near[0] if near else own and own.ip_address:
                send_from(self._window, asker, frames.solicitation(asker.mac_address, source, wanted))
        return None

    def _any_asker(self, network_id: str, wanted: str) -> RouterPort | None:
        version = ip_address(wanted).version
        ids = (each for role in Role for each in self._view.find(PORTS_BY_NETWORK, (network_id, role)))
        ports = (self._view.need(RouterPort, each) for each in ids)
        return next((port for port in ports if port.address(version) and node_for(self._window, port)), None)

    def _learn(self, network_id: str, address: str, mac: str) -> None:
        """Only what was asked for, is known already or is a port's, so that nobody can fill the tables."""
        name = _id(network_id, address)
        known = self._window.latest(Neighbour, name)
        owners = self._view.all(PORTS_AT, (network_id, address))
        moved = any(port.may_change_mac and port.mac_address != mac for port in owners)
        if not (known or moved or name in self._searches or name in self._upstreams or name in self._probed):
            return
        self._unanswered.pop(name, None)
        if not known:
            self._make_room(network_id)
        if not known or known.mac_address != mac:
            learned = Neighbour(id=name, network_id=network_id, ip_address=address, mac_address=mac)
            self._window.tell({(Neighbour, name): learned})
        self._waiting_for_flows += [(self._window.next_pass, packet) for packet in self._end(name)]

    def _make_room(self, network_id: str) -> None:
        names = self._view.find(_BY_NETWORK, network_id)
        if len(names) >= NEIGHBOURS_A_NETWORK:
            ages = list(self._view.records[Neighbour])
            here = set(names) - self._upstreams.keys()
            oldest = next(each for each in ages if each in here and self._window.latest(Neighbour, each))
            self._window.tell({(Neighbour, oldest): None})

    def probe_next_hops(self) -> None:
        """One of a route's several gets no packet, and so no search, until it is known."""
        if (now := time.monotonic()) < self._next_probe:
            return
        self._next_probe, self._probed = now + PROBE_SECONDS, set()
        for router in self._view.all(_SPREADING, None):
            sharing = {address for hops in router.hop_sets for address in hops}
            for port, address in connected_hops(self._view, router).values():
                name = _id(port.network_id, address)
                known = self._view.get(Neighbour, name) or self._view.find(
                    PORTS_AT, (port.network_id, address)
                )
                if address in sharing and not known and name not in self._probed:
                    self._probed.add(name)
                    self._ask(port.network_id, address, port)

    def age(self) -> None:
        now = time.monotonic()
        known = self._view.records[Neighbour]
        self._next_refresh = {name: self._next_refresh.get(name, now + self._refresh) for name in known}
        for name in self._unanswered.keys() - known.keys():
            del self._unanswered[name]
        for name in [name for name, due in self._next_refresh.items() if now >= due]:
            self._next_refresh[name], neighbour = now + self._refresh, known[name]
            if self._unanswered[name] >= SILENT_REFRESHES:
                self._window.tell({(Neighbour, name): None})
            # Silence counts only when someone could ask: a node that lost its controller still routes.
            elif asker := self._any_asker(neighbour.network_id, neighbour.ip_address):
                self._unanswered[name] += 1
                self._ask(neighbour.network_id, neighbour.ip_address, asker)
