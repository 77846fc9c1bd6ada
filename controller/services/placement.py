"""Which node runs what. Each kind of thing that is placed has a subclass of `Placement`."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

import sqlalchemy as sa

from controller.model.network import Network
from controller.model.node import Node
from controller.model.placement import NodeHealth
from controller.model.port import Port
from controller.model.record import Record
from controller.model.scheduling import Needs
from controller.model.shim import Shim
from controller.pipeline.program import Snapshot
from controller.services.service import Context
from controller.settings import Settings
from controller.store.tables import table_of
from controller.store.transaction import Transaction


def answers(tx: Transaction, node: Node) -> bool:
    health = tx.get(NodeHealth, node.id)
    return health is not None and health.alive


class Candidate(NamedTuple):
    node: Node
    # Why it should be given nothing.
    trouble: str
    # It may have died just now, so nothing that already runs is moved to it.
    missed: bool = False


class Workload(NamedTuple):
    """Something that runs on `home`. Two with one `id` never share a node."""

    id: str
    home: Node
    needs: Needs
    move: Callable[[Node], object]


class Placement(ABC):
    """An instance lives for one decision: it reads the nodes and their load once."""

    # As `baryon rebalance` calls one, and as a message calls several.
    kind: ClassVar[str]
    plural: ClassVar[str]
    # The device_owner of the port that stands for each on its node.
    owner: ClassVar[str]

    def __init__(self, context: Context) -> None:
        self.context, self.tx = context, context.tx

    @cached_property
    @abstractmethod
    def candidates(self) -> list[Candidate]: ...

    @cached_property
    @abstractmethod
    def load(self) -> Counter[str]:
        """By node's id, how many it has."""

    @abstractmethod
    def workloads(self) -> Iterator[Workload]:
        """Each that has a node."""

    def is_fit(self, node: Node) -> bool:
        """Whether a node with these settings may keep those that it has."""
        return True

    def can_leave(self, node: Node, network: Network) -> bool:
        return bool(self.usable(Needs(network, apart_from=[node])))

    def usable(self, needs: Needs, *, moving: bool = False) -> list[Node]:
        well = (each for each in self.candidates if not (each.trouble or (moving and each.missed)))
        return [each.node for each in well if needs.allow(each.node)]

    def ranked(self, needs: Needs) -> list[Candidate]:
        """The best comes first, and those in trouble last."""

        def rank(each: Candidate) -> tuple[Any, ...]:
            return bool(each.trouble), each.missed, needs.rank(each.node, self.load[each.node.id])

        return sorted((each for each in self.candidates if needs.allow(each.node)), key=rank)

    def choose(self, needs: Needs, *, moving: bool) -> Node | None:
        return self.ranked(needs)[0].node if self.usable(needs, moving=moving) else None


class AgentPlacement(Placement):
    """One that admins see and change through the agents' API."""

    agent_type: ClassVar[str]

    @abstractmethod
    def hosted(self, node: Node) -> Collection[str]:
        """The ids of the resources that it serves."""

    @abstractmethod
    def assign(self, resource: Any, node: Node) -> None: ...

    @abstractmethod
    def unassign(self, resource: Any, node: Node) -> None: ...


class ShimPlacement(Placement):
    """What a shim runs is placed by binding its port to the shim's node."""

    # When a record of these changes, or any node or shim does, `place` runs for each of the record's `keys`.
    watches: ClassVar[tuple[type[Record], ...]]

    @staticmethod
    def keys(record: Any) -> Iterable[str]:
        return [record.id]

    @staticmethod
    def is_placed(view: Snapshot, settings: Settings, key: str) -> bool:
        """True spares `place` its transaction. After a start, or a shim's absence, every key is due."""
        return False

    @abstractmethod
    def place(self, key: str) -> str | None:
        """It says what it could not do, if it has done the rest."""

    def served_by(self, port: Port) -> str:
        """The id of the resource that one of the owner's ports is there for, if any."""
        return port.device_id

    @cached_property
    def candidates(self) -> list[Candidate]:
        shims = {shim.node_id: shim for shim in self.tx.find(Shim, alive=True, admin_state_up=True)}
        return [
            Candidate(node, "is drained" if node.drained else "", not shims[node.id].connected)
            for node in self.tx.among(Node, "id", shims)
        ]

    @cached_property
    def load(self) -> Counter[str]:
        ports = table_of(Port).c
        counts = sa.select(ports.host_id, sa.func.count().label("held")).where(
            ports.device_owner == self.owner
        )
        held = Counter[str]()
        for row in self.tx.execute(counts.group_by(ports.host_id)):
            held[row.host_id.lower()] += row.held
        return Counter({each.node.id: held[each.node.lower_name] for each in self.candidates})

    def zone_hints(self, port: Port, network: Network) -> Sequence[str]:
        return network.availability_zone_hints

    def host_for(
        self, network: Network, avoid: Iterable[str], *, moving: bool, port: Port | None = None
    ) -> Node | None:
        """`avoid` has names of nodes."""
        hints = self.zone_hints(port, network) if port else network.availability_zone_hints
        avoided = self.tx.among(Node, "lower_name", {name.lower() for name in avoid})
        return self.choose(Needs(network, hints, apart_from=avoided), moving=moving)

    def workloads(self) -> Iterator[Workload]:
        nodes = {node.lower_name: node for node in self.tx.find(Node)}
        placed = [
            (served, port, home)
            for port in self.tx.find(Port, device_owner=self.owner)
            if (served := self.served_by(port)) and (home := nodes.get(port.host_id.lower()))
        ]
        homes = defaultdict(list)
        for served, _, home in placed:
            homes[served].append(home)
        for served, port, home in placed:
            network = self.context.service(Network).get(port.network_id)
            others = [each for each in homes[served] if each is not home]
            needs = Needs(network, self.zone_hints(port, network), apart_from=others)
            yield Workload(served, home, needs, partial(self._bind, port))

    def keep_served(self, port: Port) -> None:
        """Give it a shim if it has none that works. With nowhere to go it stays: its daemons may well run."""
        usable = self.usable(Needs(self.context.service(Network).get(port.network_id)))
        if port.host_id.lower() not in {node.lower_name for node in usable}:
            self.move_away(port)

    def move_away(self, port: Port) -> bool:
        network = self.context.service(Network).get(port.network_id)
        if node := self.host_for(network, [port.host_id], moving=bool(port.host_id), port=port):
            self._bind(port, node)
        return node is not None

    def _bind(self, port: Port, node: Node) -> None:
        self.context.service(Port).change(port, host_id=node.name)
