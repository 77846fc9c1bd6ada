"""What the engine tells its callers."""

from collections.abc import Sequence
from dataclasses import dataclass

from controller.store.election import Tally

API_ROLE = "api"


@dataclass(frozen=True, slots=True)
class Convergence:
    converged: bool
    revision: int
    lagging: list[str]
    disconnected: list[str]


@dataclass(frozen=True, slots=True)
class NodeStatus:
    name: str
    connected: bool
    lagging: bool
    lag_seconds: float
    flows: int
    problems: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class ControllerStatus:
    rest: str
    role: str
    alive: bool


def controller_statuses(tally: Tally) -> list[ControllerStatus]:
    return [
        ControllerStatus(each.rest, "leader" if each.openflow == tally.leader else "standby", each.alive)
        for each in tally.members
    ] + [ControllerStatus(each.rest, API_ROLE, each.alive) for each in tally.apis]


@dataclass(frozen=True, slots=True)
class WorkerStatus:
    name: str
    running: bool
    healthy: bool
    failures: int
    problems: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class EngineStatus:
    role: str
    revision: int
    nodes: Sequence[NodeStatus]
    errors: list[str]
    controllers: list[ControllerStatus]
    workers: list[WorkerStatus]
