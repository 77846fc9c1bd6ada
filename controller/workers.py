"""Work in the background, which as a rule only the leader does, and all that it sees of the engine."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import ClassVar, NamedTuple, Protocol

from prometheus_client import Metric

from baryon.v1.shim_pb2 import ShimReport
from controller.model.record import Record, RecordKey
from controller.model.shim import Namespace
from controller.pipeline.actions import Action
from controller.pipeline.audience import Audience, MeterCounters
from controller.pipeline.conntrack import Connection
from controller.pipeline.flow import Flow
from controller.pipeline.packet_ins import PacketIn, PacketInReason
from controller.pipeline.program import R, Snapshot
from controller.pipeline.table import Table
from controller.plugin import Plugins
from controller.settings import Settings
from controller.store.store import Store


class FlowCounters(NamedTuple):
    node_id: str
    # The flow's place among those that were asked about.
    position: int
    packets: int
    bytes: int
    # Seconds since the switch was given the flow, at some time between these two.
    age: float
    asked_at: float
    answered_at: float


class ShimReports(Protocol):
    @property
    def streams(self) -> Collection[str]:
        """The ids of the nodes whose shims have a stream."""

    def is_alive(self, node_id: str) -> bool | None: ...

    def is_connected(self, node_id: str) -> bool: ...

    def counters(self, space: Namespace) -> Sequence[ShimReport.Status]: ...

    def conntrack(self, node_id: str) -> ShimReport.Conntrack | None: ...


class WorkerWindow(Protocol):
    settings: Settings
    store: Store
    plugins: Plugins
    view: Snapshot
    shims: ShimReports

    def every(self, model: type[R]) -> list[R]: ...

    @property
    def pass_number(self) -> int:
        """The pass that `view` shows."""

    @property
    def next_pass(self) -> int:
        """The pass that takes in all that has been told."""

    @property
    def next_move(self) -> asyncio.Event:
        """It is set at the next pass, confirmation or announcement, and a few times a second."""

    @property
    def touched(self) -> Collection[str]:
        """The ids of the nodes whose flows that pass changed."""

    def has_confirmed(self, node_id: str, pass_number: int) -> bool:
        """Whether the node holds what passes up to that one gave it. One that is gone owes nothing."""

    def is_responsive(self, node_id: str) -> bool: ...

    async def counters(self, audience: Audience, flows: Iterable[Flow]) -> list[FlowCounters]:
        """Of these flows, on each node of the audience that holds them and answers."""

    async def meter_counters(self, node_id: str, number: int) -> MeterCounters | None:
        """None if the node lacks that meter, or does not answer."""

    def send(self, node_id: str, frame: bytes, table: Table, registers: Mapping[str, int]) -> None:
        """Put a frame into a table of the node's br-int. It is lost if the node is not connected."""

    def inject(self, node_id: str, frame: bytes, actions: Iterable[Action]) -> None:
        """The same, with actions in place of a table."""

    def tell(self, news: Mapping[RecordKey, Record | None]) -> None:
        """Give the next pass records that were learned from the nodes. None takes one away."""

    def forget_connection(self, node_id: str, zone: int, connection: Connection) -> None:
        """Delete its conntrack entry, if the node is connected."""

    def latest(self, model: type[R], record_id: str) -> R | None:
        """A record that was told, as it will be after the next pass."""

    async def catch_up(self) -> None:
        """Return once `view` shows all that was committed or told before the call."""

    async def until(self, condition: Callable[[], object], seconds: float | None = None) -> None:
        """Ask after each pass, confirmation and announcement, for `seconds` at most."""

    def announce(self) -> None:
        """Wake those that wait, as when a worker has become idle."""


class Worker(ABC):
    """One is made each time that this controller takes the lead."""

    # The packet-ins that go to `answer`.
    answers: ClassVar[Collection[PacketInReason]] = ()
    # One that writes nothing may run on a standby too, to be ready. It then outlives a change of leader.
    on_standby: ClassVar[bool] = False
    # Whether `collect` names nothing of a tenant's, so that `metrics_token` may read it. Else only admins do.
    shares_metrics: ClassVar[bool] = False

    def __init__(self, window: WorkerWindow) -> None:
        self.window, self.view = window, window.view
        self.settings, self.store = window.settings, window.store
        # For `baryon status`, under keys of its own. It is healthy while it has none.
        self.problems: dict[str, str] = {}

    @classmethod
    def is_wanted(cls, settings: Settings) -> bool:
        return True

    @abstractmethod
    async def run(self) -> None:
        """Cancelled when the lead is lost. If any method raises, a new worker takes its place."""

    def review(self, changed: set[RecordKey]) -> None:  # noqa: B027
        """Hear what each later pass has changed, in several calls for a large one."""

    def answer(self, packet: PacketIn, project_id: str) -> None:  # noqa: B027
        """`project_id` is the sender's, or empty for a copy. A guest wrote it, so an error is only logged."""

    def review_all(self, *models: type[Record]) -> None:
        """For a new worker that keeps notes of what it has heard."""
        self.review({(model, id_) for model in models for id_ in self.view.records[model]})

    @property
    def idle(self) -> bool:
        """While it is not, the cloud has not converged."""
        return True

    def is_done_with(self, pass_number: int) -> bool:
        """In place of `idle`, for a worker that a busy cloud never leaves idle."""
        return self.idle

    def collect(self) -> Iterable[Metric]:
        """Its part of /metrics."""
        return ()

    def outages(self) -> Iterable[str]:
        """For `baryon status`: what is down outside the worker itself, each with what to do."""
        return ()

    def mistakes(self) -> Iterable[str]:
        """The same for what is set up wrongly."""
        return ()

    def notices(self) -> Iterable[str]:
        """The same for what needs no operator, such as a tenant's trouble."""
        return ()
