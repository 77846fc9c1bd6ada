"""Keeps a process for each speaker that has a peer, and tells it what each pass changes."""

import asyncio
from collections.abc import Iterable, Iterator

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from baryon_plugins.bgp.child import Child
from baryon_plugins.bgp.flows.adverts import next_hop
from baryon_plugins.bgp.model import Advert, BgpPeer, BgpSpeaker
from baryon_plugins.bgp.orders import ESTABLISHED, PeerOrder
from controller.model.record import RecordKey
from controller.workers import Worker, WorkerWindow


class Speakers(Worker):
    def __init__(self, window: WorkerWindow) -> None:
        super().__init__(window)
        self._children: dict[str, Child] = {}
        # As they last were, since one that has gone no longer says what to withdraw.
        self._adverts: dict[str, Advert] = {}
        self._children_changed = asyncio.Event()
        self._follow_speakers()
        self._follow_adverts(self.view.records[Advert])

    @property
    def idle(self) -> bool:
        return all(child.idle for child in self._children.values())

    def review(self, changed: set[RecordKey]) -> None:
        if not (self.view.records[BgpSpeaker] or self._children or self._adverts):
            return
        if any(model in (BgpSpeaker, BgpPeer) for model, _ in changed):
            self._follow_speakers()
        self._follow_adverts(id_ for model, id_ in changed if model is Advert)

    async def run(self) -> None:
        running: dict[Child, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as tasks:
            while True:
                self._children_changed.clear()
                wanted = set(self._children.values())
                for child in running.keys() - wanted:
                    running.pop(child).cancel()
                for child in wanted - running.keys():
                    running[child] = tasks.create_task(child.run())
                await self._children_changed.wait()

    def collect(self) -> Iterator[Metric]:
        routes = GaugeMetricFamily("baryon_bgp_routes", "Routes that a speaker announces", labels=["speaker"])
        sessions = GaugeMetricFamily(
            "baryon_bgp_session_up", "Whether a speaker has a session with a peer", labels=["speaker", "peer"]
        )
        for speaker_id, child in list(self._children.items()):
            routes.add_metric([speaker_id], len(child.routes))
            for address in child.peers:
                sessions.add_metric([speaker_id, address], child.report.get(address) == ESTABLISHED)
        yield from (routes, sessions)

    def _follow_speakers(self) -> None:
        speakers = {each.id: each for each in self.window.every(BgpSpeaker) if each.peers}
        for speaker_id in self._children.keys() - speakers.keys():
            del self._children[speaker_id]
        for speaker in speakers.values():
            if speaker.id not in self._children:
                self._children[speaker.id] = Child(self.settings, speaker, self.window.announce)
                routes = (route for each in self._adverts.values() for route in each.next_hops)
                self._offer(route for route in routes if route[0] == speaker.id)
            peers = filter(None, (self.view.get(BgpPeer, each) for each in speaker.peers))
            self._children[speaker.id].set_peers(
                {each.peer_ip: PeerOrder(remote_as=each.remote_as, password=each.password) for each in peers}
            )
        self._children_changed.set()

    def _follow_adverts(self, ids: Iterable[str]) -> None:
        for id_ in ids:
            if old := self._adverts.pop(id_, None):
                self._offer(old.next_hops)
            if new := self.view.get(Advert, id_):
                self._adverts[id_] = new
                self._offer(new.next_hops)

    def _offer(self, routes: Iterable[tuple[str, str]]) -> None:
        for speaker_id, destination in routes:
            if child := self._children.get(speaker_id):
                child.set_route(destination, next_hop(self.view, speaker_id, destination))
