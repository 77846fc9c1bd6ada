"""Evens out what is placed on nodes, with no more moves than that takes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from controller.model.node import Node
from controller.services.placement import Placement, Workload
from controller.services.service import Context


@dataclass(frozen=True, slots=True)
class Move:
    kind: str
    # Of the resource that is served.
    id: str
    source: str
    target: str


def rebalance(context: Context) -> list[Move]:
    return [move for placement in context.registry.placements for move in _even_out(placement(context))]


def _even_out(placement: Placement) -> Iterator[Move]:
    workloads = list(placement.workloads())
    choices = [_as_good(placement, workload) for workload in workloads]
    load = Counter(workload.home.id for workload in workloads)
    places = [workload.home for workload in workloads]
    taken = {(workload.id, workload.home.id) for workload in workloads}
    moved = True
    while moved:
        moved = False
        for index, workload in enumerate(workloads):
            here = places[index]
            free = (node for node in choices[index] if (workload.id, node.id) not in taken)
            best = min(free, key=lambda node: (load[node.id], node.name), default=here)
            if load[best.id] + 1 < load[here.id]:
                load.update({here.id: -1, best.id: 1})
                taken ^= {(workload.id, here.id), (workload.id, best.id)}
                places[index], moved = best, True
    for workload, place in zip(workloads, places, strict=True):
        if place != workload.home:
            workload.move(place)
            yield Move(placement.kind, workload.id, workload.home.name, place.name)


def _as_good(placement: Placement, workload: Workload) -> list[Node]:
    """Where it could go at no loss. One whose node is in trouble is moved by whatever placed it."""
    home, needs = workload.home, workload.needs
    if home not in placement.usable(needs):
        return []
    return [
        node
        for node in placement.usable(needs, moving=True)
        if needs.suitability(node) <= needs.suitability(home)
        and (node.availability_zone == home.availability_zone or not needs.crowding(node))
    ]
