"""Gives each shim its part of what the rules decided, and the rules what the shims report."""

import asyncio
import logging
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import grpc

from baryon.v1.shim_pb2 import ShimReport
from baryon.v1.shim_pb2_grpc import ShimServicer
from controller import tls
from controller.engine.nodes.managed_node import ManagedNode
from controller.engine.plan_loop import PlanLoop
from controller.model.node import Node
from controller.model.record import RecordKey
from controller.model.reports import Interface
from controller.model.shim import Applied, Guest, Namespace, NamespaceState, Shim, ShimSettings
from controller.pipeline.indexes import NODE_BY_NAME
from controller.pipeline.program import Index
from controller.pipeline.shims import GUEST_SERVERS
from controller.settings import Settings
from controller.southbound.shim.stream import AppliedRecords, ShimCall, ShimStream

log = logging.getLogger(__name__)

# A shim speaks once a second, so it is given this long however short `node_timeout` is.
_LEAST_PATIENCE = 3.0
_MISSED_SECONDS = 2.0
_FAILURES_TO_SHOW = 3
# A shim's word for a namespace that has gone. It makes another only once the old interface is unplugged.
_LOST = "lost"
_SPACES = Index(Namespace, lambda space: [space.node_id])
_SERVING_NODES = Index(Namespace, GUEST_SERVERS.keys, lambda space: space.node_id)
_GUESTS = Index(Guest, lambda guest: [guest.network_id])


class Shims(ShimServicer):
    MODELS = (Node, NamespaceState, Namespace, Guest, Interface)

    def __init__(self, settings: Settings, plan_loop: PlanLoop, nodes: Mapping[str, ManagedNode]) -> None:
        self._plan_loop, self._nodes, self._view = plan_loop, nodes, plan_loop.planner.snapshot
        self._patience = max(settings.node_timeout, _LEAST_PATIENCE)
        self._tls = settings.tls
        # For `baryon status`, by node.
        self.problems: dict[str, str] = {}
        # By node, how many streams in a row have ended before their first update was confirmed.
        self._failed_streams: Counter[str] = Counter()
        self.streams: dict[str, ShimStream] = {}
        # The nodes whose switches were last found to have all of their shims' interfaces.
        self._plugged: set[str] = set()
        self._heard_at: dict[str, float] = {}
        # As they were last published: one that has changed or gone concerns the node that it had, too.
        self._published: dict[RecordKey, Namespace | Guest] = {}
        self._told: dict[str, set[RecordKey]] = defaultdict(set)  # by node
        known = ShimSettings(
            metadata_address=str(settings.metadata_address),
            dns_domain=settings.dns_domain,
            lease_seconds=settings.dhcp_lease_seconds,
        )
        # Not through the plan loop, whose first pass must be the one that loads the database.
        list(plan_loop.planner.tell({(ShimSettings, known.id): known}))

    def is_alive(self, node_id: str) -> bool | None:
        """None for a shim that has not spoken lately, but may yet."""
        if node_id in self.streams:
            return True
        missed_since = self._heard_at.setdefault(node_id, time.monotonic())
        return False if time.monotonic() - missed_since > self._patience else None

    def is_connected(self, node_id: str) -> bool:
        """Whether a service that was moved there now would start, and be reached."""
        stream = self.streams.get(node_id)
        heard = stream is not None and time.monotonic() - stream.heard_at < _MISSED_SECONDS
        return heard and node_id in self._nodes and bool(self._nodes[node_id].links)

    def start_afresh(self) -> None:
        """Shims follow the leader alone, and each has its full time to find a new one."""
        self._heard_at.clear()
        self._failed_streams.clear()
        self.problems.clear()
        for stream in self.streams.values():
            stream.close()

    def counters(self, space: Namespace) -> Sequence[ShimReport.Status]:
        stream = self.streams.get(space.node_id)
        return stream.reports[space.id].statuses if stream and space.id in stream.reports else ()

    def conntrack(self, node_id: str) -> ShimReport.Conntrack | None:
        return self.streams[node_id].conntrack if node_id in self.streams else None

    def lagging(self, pass_number: int) -> list[str]:
        """The ids of the nodes whose shims are connected, and behind."""
        return [
            node_id
            for node_id, stream in self.streams.items()
            if not (stream.has_confirmed(pass_number) and self._is_plugged(stream))
        ]

    def missing(self) -> set[str]:
        """The ids of the nodes that have had a shim, and whose shim is not connected."""
        return {shim.node_id for shim in self._view.records[Shim].values()} - self.streams.keys()

    def publish(self, changed: set[RecordKey]) -> None:
        spaces: list[Namespace] = []
        guests: dict[str, set[RecordKey]] = defaultdict(set)  # by network
        replug = set()
        for key in changed:
            model, record_id = key
            if model is Node and record_id not in self._nodes:
                self._forget_failures(record_id)
                if record_id in self.streams:
                    self.streams[record_id].close()
            if model is NamespaceState and (state := self._view.records[model].get(record_id)):
                replug.add(state.node_id)
            if model is Interface:
                self._plugged.discard(record_id.partition("/")[0])
            if model is not Namespace and model is not Guest:
                continue
            old, new = self._published.pop(key, None), self._view.records[model].get(record_id)
            if new:
                self._published[key] = new
            for record in filter(None, (old, new)):
                if isinstance(record, Guest):
                    guests[record.network_id].add(key)
                else:
                    spaces.append(record)
        stale: dict[str, set[RecordKey]] = defaultdict(set)
        for space in spaces:
            replug.add(space.node_id)
            stale[space.node_id] |= self._keys_of(space) | guests[space.network_id]
        for network_id, keys in guests.items():
            for node_id in self._view.find(_SERVING_NODES, network_id) if keys else ():
                stale[node_id] |= keys
        self._plugged -= replug
        for node_id in replug & self._nodes.keys():
            states = self._view.records[NamespaceState]
            plugs = {
                space.interface: space.id
                for space in self._view.all(_SPACES, node_id)
                if not (space.id in states and states[space.id].problem == _LOST)
            }
            self._nodes[node_id].database.plug(plugs)
        for node_id in stale.keys() & self.streams.keys():
            self.streams[node_id].review(stale[node_id], self._plan_loop.progress.started)

    async def Follow(self, reports: AsyncIterator[ShimReport], call: ShimCall) -> None:  # type: ignore[override]  # noqa: N802
        name = (await anext(reports, ShimReport())).node
        if self._tls and (message := _certificate_fault(call, name, self._tls)):
            log.warning("A shim was refused: %s", message)
            await call.abort(grpc.StatusCode.PERMISSION_DENIED, message)
        # A shim removes whatever its first update leaves out, so that waits for the whole database.
        progress = self._plan_loop.progress
        await progress.between_passes()
        node_id = next(iter(self._view.find(NODE_BY_NAME, name.lower())), None)
        if node_id is None:
            message = f"no node is named {name!r}. Add it with `baryon node add`, or correct --node"
            await call.abort(grpc.StatusCode.NOT_FOUND, message)
        node = self._nodes[node_id]
        if not node.may_write:
            await call.abort(grpc.StatusCode.UNAVAILABLE, "it is not the leader")
        await node.database.sync()
        if node.database.is_foreign:
            await call.abort(
                grpc.StatusCode.UNAVAILABLE, "its database is not the one that manages this node"
            )
        stream = self._open(node_id)
        log.info("%s: its shim has connected", name)
        listening = asyncio.create_task(self._listen(stream, reports))
        sending = asyncio.create_task(
            stream.send(call, lambda: node.may_write and not node.database.is_foreign)
        )
        try:
            await asyncio.wait([listening, sending], return_when=asyncio.FIRST_COMPLETED)
        finally:
            listening.cancel()
            sending.cancel()
            if not (stream.confirmed_any or stream.closed) and node.may_write:
                self._note_failure(node_id, name)
            if self.streams.get(node_id) is stream:
                log.info("%s: its shim has gone", name)
                self._heard_at[node_id] = self.streams.pop(node_id).heard_at
                progress.announce()

    def _note_failure(self, node_id: str, name: str) -> None:
        self._failed_streams[node_id] += 1
        if self._failed_streams[node_id] >= _FAILURES_TO_SHOW:
            self.problems[node_id] = (
                f"{name}: its shim keeps connecting, and each stream ends before it has confirmed anything. "
                "Its services follow no change. The shim's log has the cause"
            )

    def _forget_failures(self, node_id: str) -> None:
        self._failed_streams.pop(node_id, None)
        self.problems.pop(node_id, None)

    def _open(self, node_id: str) -> ShimStream:
        if old := self.streams.get(node_id):
            old.close()
        stream = self.streams[node_id] = ShimStream(node_id, partial(self._wanted, node_id))
        for space in self._view.all(_SPACES, node_id):
            stream.review(self._keys_of(space), 0)
        self._plan_loop.progress.announce()
        return stream

    async def _listen(self, stream: ShimStream, reports: AsyncIterator[ShimReport]) -> None:
        # What its last stream said stands until this one has said it all again.
        outdated = set(self._told[stream.node_id])
        while True:
            try:
                async with asyncio.timeout(self._patience):
                    report = await anext(reports)
            except (TimeoutError, StopAsyncIteration):
                return
            news = stream.take(report)
            if report.namespaces:
                self._plugged.discard(stream.node_id)
            if report.serial:
                self._forget_failures(stream.node_id)
                news, outdated = dict.fromkeys(outdated) | news, set()
            self._tell(stream.node_id, news)

    def _tell(self, node_id: str, news: AppliedRecords) -> None:
        for key, record in news.items():
            (self._told[node_id].add if record else self._told[node_id].discard)(key)
        latest = partial(self._plan_loop.latest, Applied)
        self._plan_loop.tell({key: record for key, record in news.items() if record != latest(key[1])})
        self._plan_loop.progress.announce()

    def _keys_of(self, space: Namespace) -> set[RecordKey]:
        guests = self._view.find(_GUESTS, space.network_id) if space.serves_guests else ()
        return {(Namespace, space.id), *((Guest, id_) for id_ in guests)}

    def _wanted(self, node_id: str, key: RecordKey) -> Namespace | Guest | None:
        record = self._published.get(key)
        if isinstance(record, Guest):
            return record if node_id in self._view.find(_SERVING_NODES, record.network_id) else None
        return record if record and record.node_id == node_id else None

    def _is_plugged(self, stream: ShimStream) -> bool:
        """The switch takes a moment to find an interface that the shim has just made."""
        node = self._nodes.get(stream.node_id)
        if stream.node_id in self._plugged or not (node and node.links and node.database.connected):
            return True
        if all(
            self._view.get(Interface, f"{stream.node_id}/{space.interface}")
            for space in self._view.all(_SPACES, stream.node_id)
            if space.id in stream.reports and not stream.reports[space.id].problem
        ):
            self._plugged.add(stream.node_id)
        return stream.node_id in self._plugged


def _certificate_fault(call: ShimCall, name: str, folder: Path) -> str:
    if list(call.peer_identities() or ()) != [name.lower().encode()]:
        return f"only a shim with the certificate of {name!r} may speak for it, at the address in `shims`"
    if any(tls.is_revoked(each, folder) for each in call.auth_context()["x509_pem_cert"]):
        return f"this certificate of {name!r} is revoked. Give the node a new one from `baryon pki node`"
    return ""
