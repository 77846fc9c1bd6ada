"""A flow that a switch rejects becomes a fault of its resource there, until that is tried again."""

from collections.abc import Iterable

from controller.engine.plan_loop import Records
from controller.model.derived import NodeError
from controller.model.node import Node
from controller.pipeline.program import View
from controller.planner.entries import Entry
from controller.planner.planner import FAULTS_BY_NODE


def faults_for(node: Node, rejected: Iterable[tuple[Entry, str]]) -> Records:
    faults = (
        NodeError(
            id=f"{node.id}/{entry.origin.resource_id}",
            node_id=node.id,
            resource_id=entry.origin.resource_id,
            message=f"{node.name}: the switch rejected a {entry.origin.app.name} flow "
            f"of {entry.origin.resource_id}: {why}.",
            rejected=True,
        )
        for entry, why in rejected
    )
    return {(NodeError, fault.id): fault for fault in faults}


def another_try(view: View, node: Node) -> Records:
    return {(NodeError, fault.id): None for fault in view.all(FAULTS_BY_NODE, node.id) if fault.rejected}
