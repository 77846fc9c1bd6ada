"""The stream to whichever controller leads."""

import itertools
import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from queue import Empty
from threading import Thread

import grpc

from baryon.v1.shim_pb2 import ShimReport
from baryon.v1.shim_pb2_grpc import ShimStub
from node_shim.conntrack import ConntrackGauge
from node_shim.keeper import Feed, Keeper
from node_shim.settings import TLS_FILES, Settings

log = logging.getLogger(__name__)

_REDIAL_SECONDS = 0.2
_HEARTBEAT_SECONDS = 1.0
_OPTIONS = (
    ("grpc.max_receive_message_length", -1),  # the first update holds everything
    ("grpc.enable_http_proxy", False),
    # Notice within seconds a controller that is frozen or cut off.
    ("grpc.keepalive_time_ms", 1000),
    ("grpc.keepalive_timeout_ms", 3000),
    ("grpc.http2.ping_timeout_ms", 3000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.min_reconnect_backoff_ms", 2000),
    ("grpc.use_local_subchannel_pool", True),
)


def follow(settings: Settings, keeper: Keeper) -> None:
    complaints: dict[str, str | None] = {}
    Thread(target=(conntrack := ConntrackGauge()).run, daemon=True).start()
    for controller in itertools.cycle(settings.controllers):
        feed = Feed()
        try:
            with _channel(controller, settings.tls) as channel:
                for update in ShimStub(channel).Follow(_reports(settings.node, feed, conntrack)):
                    if update.serial == 1:
                        log.info("Following %s", controller)
                        complaints.clear()
                    keeper.inbox.put((feed, update))
        except OSError as error:
            log.warning("%s: %s. Trying again.", error.filename, error.strerror)
        except grpc.RpcError as error:
            if complaints.get(controller) != error.details():
                complaints[controller] = error.details()
                log.warning("%s: %s. What runs here goes on as it is.", controller, error.details())
        feed.closed = True
        time.sleep(_REDIAL_SECONDS)


def _channel(controller: str, tls: Path | None) -> grpc.Channel:
    if tls is None:
        return grpc.insecure_channel(controller, _OPTIONS)
    credentials = grpc.ssl_channel_credentials(*((tls / name).read_bytes() for name in TLS_FILES))
    return grpc.secure_channel(controller, credentials, _OPTIONS)


def _reports(node: str, feed: Feed, conntrack: ConntrackGauge) -> Iterator[ShimReport]:
    """Never silent for long, however busy the keeper is: silence is how a controller knows a dead shim."""
    report = ShimReport(node=node)
    while not feed.closed:
        report.MergeFrom(ShimReport(conntrack=conntrack.latest))
        yield report
        report = ShimReport(serial=report.serial)
        with suppress(Empty):
            report = feed.reports.get(timeout=_HEARTBEAT_SECONDS)
