"""Keeps a session for each peer of each speaker, and tells it what each pass changes."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from baryon_plugins.bgp.exabgp import ESTABLISHED, Peering
from baryon_plugins.bgp.flows.adverts import next_hop
from baryon_plugins.bgp.model import Advert, BgpPeer, BgpSpeaker
from baryon_plugins.bgp.session import Session
from controller.model.record import RecordKey
from controller.workers import Worker, WorkerWindow


class Speakers(Worker):
    shares_metrics = True

    def __init__(self, window: WorkerWindow) -> None:
        super().__init__(window)
        self._sessions: dict[Peering, Session] = {}
        # Those that have been replaced with another password, and whose peer is to keep its routes.
        self._replaced: set[Session] = set()
        # By speaker, the next hop of each destination.
        self._routes: dict[str, dict[str, str]] = defaultdict(dict)
        # As they last were, since one that has gone no longer says what to withdraw.
        self._adverts: dict[str, Advert] = {}
        self._sessions_changed = asyncio.Event()
        self.review_all(Advert, BgpSpeaker)

    @property
    def idle(self) -> bool:
        return all(session.idle for session in self._sessions.values())

    def review(self, changed: set[RecordKey]) -> None:
        if not (self.view.records[BgpSpeaker] or self._routes or self._adverts):
            return
        self._follow_adverts(id_ for model, id_ in changed if model is Advert)
        if any(model in (BgpSpeaker, BgpPeer) for model, _ in changed):
            self._follow_speakers()

    async def run(self) -> None:
        running: dict[Session, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as tasks:
            while True:
                self._sessions_changed.clear()
                wanted = set(self._sessions.values())
                for session in running.keys() - wanted:
                    task = running.pop(session)
                    if session in self._replaced:
                        task.cancel()
                    session.end()
                self._replaced.clear()
                for session in wanted - running.keys():
                    running[session] = tasks.create_task(session.run())
                await self._sessions_changed.wait()

    def collect(self) -> Iterator[Metric]:
        routes = GaugeMetricFamily("baryon_bgp_routes", "Routes that a speaker announces", labels=["speaker"])
        sessions = GaugeMetricFamily(
            "baryon_bgp_session_up", "Whether a speaker has a session with a peer", labels=["speaker", "peer"]
        )
        for speaker_id in {each.speaker_id for each in self._sessions}:
            routes.add_metric([speaker_id], len(self._routes[speaker_id]))
        for peering, session in self._sessions.items():
            sessions.add_metric([peering.speaker_id, peering.address], session.state == ESTABLISHED)
        yield from (routes, sessions)

    def outages(self) -> Iterator[str]:
        for peering, session in self._sessions.items():
            if session.state != ESTABLISHED:
                yield (
                    f"BGP speaker {peering.speaker_id} has no session with {peering.address}. "
                    "The controller's log has the cause. Check the peer, its AS number and its password."
                )

    def _follow_speakers(self) -> None:
        wanted = {
            Peering(
                speaker.id, speaker.local_as, speaker.ip_version, peer.peer_ip, peer.remote_as, peer.password
            )
            for speaker in self.window.every(BgpSpeaker)
            for peer in filter(None, (self.view.get(BgpPeer, each) for each in speaker.peers))
        }
        pairs = {(each.speaker_id, each.address) for each in wanted}
        for peering in self._sessions.keys() - wanted:
            session = self._sessions.pop(peering)
            if (peering.speaker_id, peering.address) in pairs:
                self._replaced.add(session)
        for peering in wanted - self._sessions.keys():
            routes = self._routes[peering.speaker_id]
            self._sessions[peering] = Session(self.settings, peering, routes, self.window.announce)
        for speaker_id in self._routes.keys() - self.view.records[BgpSpeaker].keys():
            del self._routes[speaker_id]
        self._sessions_changed.set()

    def _follow_adverts(self, ids: Iterable[str]) -> None:
        for id_ in ids:
            if old := self._adverts.pop(id_, None):
                self._offer(old.next_hops)
            if new := self.view.get(Advert, id_):
                self._adverts[id_] = new
                self._offer(new.next_hops)

    def _offer(self, routes: Iterable[tuple[str, str]]) -> None:
        for speaker_id, destination in routes:
            if not self.view.get(BgpSpeaker, speaker_id):
                continue
            known = self._routes[speaker_id]
            old, new = known.pop(destination, None), next_hop(self.view, speaker_id, destination)
            if new:
                known[destination] = new
            for peering, session in self._sessions.items() if new != old else ():
                if peering.speaker_id == speaker_id:
                    session.note_route(destination, old)
