"""What the engine tells its callers."""

from collections.abc import Sequence
from dataclasses import dataclass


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
