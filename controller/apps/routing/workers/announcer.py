"""What a router says unasked: where its addresses now live, and its IPv6 prefixes."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

from controller.apps.routing.workers import frames
from controller.apps.routing.workers.advertisements import Advertisements
from controller.apps.routing.workers.packet_out import node_for, places, send_from
from controller.model.network import TUNNEL_TYPES, Network
from controller.model.router_port import Role, RouterPort
from controller.workers import WorkerWindow

# Seconds before each repeat. One frame is too easily lost.
REPEATS = (0.3, 0.7, 1.0)


@dataclass(slots=True)
class _News:
    # Nothing is said before the port's node has confirmed this pass.
    pass_number: int
    said: int = 0
    due: float = 0.0
    # The node that was last found not to have confirmed it.
    awaited: str = ""


class Announcer:
    def __init__(
        self, window: WorkerWindow, advertisements: Advertisements, on_gateway: Callable[[RouterPort], None]
    ) -> None:
        self._window, self._view = window, window.view
        self._interval, self._on_gateway = window.settings.advertisement_interval, on_gateway
        self._advertisements = advertisements
        self._news: dict[str, _News] = {}
        self._next_advertisement: dict[str, float] = {}

    def note(self, port: RouterPort, unchanged: bool) -> None:
        """An interface that has only moved, or has a new leader, is no news to guests behind tunnels."""
        network = self._view.get(Network, port.network_id)
        tunnelled = port.role is Role.INTERFACE and network and network.network_type in TUNNEL_TYPES
        if not (unchanged and tunnelled) or port.link_local or port.id in self._advertisements.told:
            self._news[port.id] = _News(self._window.pass_number)
        if port.role is Role.INTERFACE and port.link_local:
            self._next_advertisement[port.id] = time.monotonic() + self._interval

    def note_gone(self, port_id: str) -> None:
        """Guests that took it for their IPv6 router must hear that it is none."""
        if port_id in self._advertisements.told:
            self._news[port_id] = _News(self._window.pass_number)

    @property
    def waiting(self) -> int:
        return len(self._news)

    def tick(self) -> Iterator[None]:
        """It pauses between ports, since a new leader has news of them all."""
        is_behind = cache(self._is_behind)  # many wait for one node
        for port_id in list(self._news):
            yield
            if (now := time.monotonic()) < (news := self._news[port_id]).due:
                continue
            if news.awaited and is_behind(news.awaited, news.pass_number):
                continue
            port = self._view.get(RouterPort, port_id) or self._advertisements.sender(port_id)
            if port is None or not places(self._window, port):
                self._end(port_id)
            elif node_id := node_for(self._window, port):
                if self._window.has_confirmed(node_id, news.pass_number):
                    self._announce(port, node_id, news, now)
                else:
                    news.awaited = node_id

    def _is_behind(self, node_id: str, pass_number: int) -> bool:
        return self._window.is_responsive(node_id) and not self._window.has_confirmed(node_id, pass_number)

    def advertise_due(self) -> None:
        now = time.monotonic()
        for port_id in [port_id for port_id, due in self._next_advertisement.items() if now >= due]:
            del self._next_advertisement[port_id]
            if self._view.get(RouterPort, port_id):
                self._next_advertisement[port_id] = now + self._interval
                self.advertise(port_id)

    def advertise(self, port_id: str, node_id: str | None = None, to: str = frames.ALL_NODES_MAC) -> None:
        frame = self._advertisements.frame(port_id, to)
        if frame and (port := self._advertisements.sender(port_id)):
            send_from(self._window, port, frame, node_id)

    def _announce(self, port: RouterPort, node_id: str, news: _News, now: float) -> None:
        for address in port.addresses if self._view.get(RouterPort, port.id) else ():
            send_from(self._window, port, frames.announcement(port.mac_address, address.ip_address), node_id)
        self.advertise(port.id, node_id)
        if port.role is Role.GATEWAY and not news.said:
            self._on_gateway(port)
        if news.said < len(REPEATS):
            news.due, news.said = now + REPEATS[news.said], news.said + 1
        else:
            self._end(port.id)

    def _end(self, port_id: str) -> None:
        del self._news[port_id]
        if not self._view.get(RouterPort, port_id):
            self._advertisements.forget(port_id)
