"""How nodes rank for something that must run on one. The rules and the API both go by this."""

from collections.abc import Sequence
from dataclasses import dataclass

from controller.model.network import Network
from controller.model.node import Node, reaches


@dataclass(frozen=True, slots=True)
class Needs:
    # Its node must reach this, and had better reach `others`.
    network: Network
    zone_hints: Sequence[str] = ()
    others: Sequence[Network] = ()
    # It shares none of these nodes, and had better not share their zones.
    apart_from: Sequence[Node] = ()
    shunned_node_id: str | None = None

    def allow(self, node: Node) -> bool:
        return reaches(node, self.network) and all(node.id != each.id for each in self.apart_from)

    def suitability(self, node: Node) -> tuple[bool, bool]:
        """Less is better."""
        reaches_others = all(reaches(node, network) for network in self.others)
        return not reaches_others, node.availability_zone not in self.zone_hints

    def crowding(self, node: Node) -> int:
        return sum(each.availability_zone == node.availability_zone for each in self.apart_from)

    def rank(self, node: Node, load: int) -> tuple[object, ...]:
        """Among nodes that are equally well, the least comes first."""
        shunned = node.id == self.shunned_node_id
        return shunned, self.suitability(node), self.crowding(node), load, node.name.lower()
