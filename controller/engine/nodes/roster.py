"""The managed nodes, and which few of them need a look, so that no change costs a visit to all."""

from collections import deque
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from controller.engine.nodes.managed_node import ManagedNode

# Of the nodes that seem well, so many are reviewed at a time.
_REVIEWED_IN_TURN = 200


class Roster:
    def __init__(self) -> None:
        self.nodes: dict[str, ManagedNode] = {}
        # A node adds itself whenever it may have stopped being settled.
        self.stirred: set[ManagedNode] = set()
        # The ids of the nodes that follow another database.
        self.foreign: set[str] = set()
        self._to_review = deque[str]()

    def has(self, node: "ManagedNode") -> bool:
        return self.nodes.get(node.node.id) is node

    def unsettled(self) -> list["ManagedNode"]:
        """Any other node is connected, has been heard out, and has confirmed everything."""
        self.stirred = {node for node in self.stirred if self.has(node) and not node.is_settled}
        return list(self.stirred)

    def review(self) -> None:
        if not self._to_review:
            self._to_review.extend(self.nodes)
        in_turn = [self._to_review.popleft() for _ in range(min(len(self._to_review), _REVIEWED_IN_TURN))]
        silent = [node for node in self.unsettled() if not node.responsive]
        for node in {*silent, *filter(None, map(self.nodes.get, in_turn))}:
            node.review_health()
            node.audit_if_due()
