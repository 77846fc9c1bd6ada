"""A shim for a sandbox: it confirms all that it is told, and runs no daemon."""

import queue
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import cycle
from threading import Event, Thread

import grpc

from baryon.v1.shim_pb2 import ShimReport
from baryon.v1.shim_pb2_grpc import ShimStub

_HEARTBEAT_SECONDS = 1.0
_REDIAL_SECONDS = 0.2
_OPTIONS = (
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_receive_message_length", -1),
    # Or a new channel would inherit the last one's growing pause.
    ("grpc.use_local_subchannel_pool", 1),
    # As a real shim has them. Or it would stay with a frozen leader.
    ("grpc.keepalive_time_ms", 1000),
    ("grpc.keepalive_timeout_ms", 3000),
    ("grpc.http2.ping_timeout_ms", 3000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.min_reconnect_backoff_ms", 2000),
)


@contextmanager
def stand_in_shims(nodes: Iterable[str], controllers: Sequence[str]) -> Iterator[None]:
    stop = Event()
    for node in nodes:
        Thread(target=_follow_the_leader, args=(node, controllers, stop), daemon=True).start()
    try:
        yield
    finally:
        stop.set()


def _follow_the_leader(node: str, controllers: Sequence[str], stop: Event) -> None:
    for address in cycle(controllers):
        answers: queue.Queue[ShimReport | None] = queue.Queue()
        with grpc.insecure_channel(address, _OPTIONS) as channel, suppress(grpc.RpcError):
            for update in ShimStub(channel).Follow(_reports(node, answers, stop)):
                states = [ShimReport.Namespace(id=each.id) for each in update.namespaces]
                answers.put(ShimReport(serial=update.serial, namespaces=states))
        answers.put(None)
        if stop.wait(_REDIAL_SECONDS / len(controllers)):
            return


def _reports(node: str, answers: queue.Queue[ShimReport | None], stop: Event) -> Iterator[ShimReport]:
    report: ShimReport | None = ShimReport(node=node)
    while report and not stop.is_set():
        yield report
        serial = report.serial
        try:
            report = answers.get(timeout=_HEARTBEAT_SECONDS)
        except queue.Empty:
            report = ShimReport(serial=serial)
