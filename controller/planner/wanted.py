"""What one node should hold."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

from controller.pipeline.audience import Claim, Meter, node
from controller.planner.bridge_flows import BridgeFlows
from controller.planner.counting import count
from controller.planner.flow_table import FlowTable, Membership, Suspects


@dataclass(slots=True)
class Common:
    """What all nodes of one planner share."""

    # By role.
    bridges: dict[str, BridgeFlows] = field(default_factory=lambda: defaultdict(BridgeFlows))
    suspects: Suspects = field(default_factory=set)
    # The ids of the nodes with `changed_claims`.
    claimants: set[str] = field(default_factory=set)

    def forget_blocks(self) -> None:
        for flows in self.bridges.values():
            flows.blocks.clear()


class _Tables(dict[str, FlowTable]):
    def __init__(self, common: Common, member: Membership) -> None:
        self._common, self._member = common, member

    def __missing__(self, role: str) -> FlowTable:
        common = self._common
        return self.setdefault(role, FlowTable(role, common.bridges[role], self._member, common.suspects))


class NodeWants:
    def __init__(self, common: Common, member: Membership) -> None:
        self._claimants, self.member = common.claimants, member
        self.tables: dict[str, FlowTable] = _Tables(common, member)
        self.meters: dict[Meter, int] = {}
        self.meters_changed = False
        self.claims: dict[tuple[str, str], tuple[Claim, ...]] = {}
        self.changed_claims: set[tuple[str, str]] = set()
        # By pool: the last number that was given, and the owners that found none.
        self.last_numbers: dict[str, int] = {}
        self.unserved: dict[str, set[str]] = {}

    @classmethod
    def of_new_node(cls, node_id: str, common: Common) -> "NodeWants":
        return cls(common, Membership(node(node_id)))

    def copy(self, common: Common) -> "NodeWants":
        copy = NodeWants(common, replace(self.member))
        for role, table in self.tables.items():
            copy.tables[role].fill_from(table)
        copy.meters, copy.last_numbers = self.meters.copy(), self.last_numbers.copy()
        copy.claims, copy.changed_claims = self.claims.copy(), self.changed_claims.copy()
        copy.unserved = {pool: owners.copy() for pool, owners in self.unserved.items()}
        return copy

    def note_claim(self, pool: str, owner: str) -> None:
        self.changed_claims.add((pool, owner))
        self._claimants.add(self.member.own.id)

    def count(self, item: Claim | Meter, step: int) -> None:
        if isinstance(item, Meter):
            self.meters_changed |= count(self.meters, item, step)
            return
        claims = list(self.claims.pop(key := (item.pool, item.owner), ()))
        if step > 0:
            claims.append(item)
        else:
            claims.remove(item)
        if claims:
            self.claims[key] = tuple(claims)
        self.note_claim(*key)

    def withhold(self, resource_id: str, withheld: bool) -> None:
        """Leave out, or put back, all the flows of one resource."""
        before = self.member.withheld
        self.member.withheld = before | {resource_id} if withheld else before - {resource_id}
