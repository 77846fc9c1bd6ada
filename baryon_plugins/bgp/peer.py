"""The one place that uses private names of os-ken: those of its `Peer`."""

from contextlib import suppress
from typing import Any

from os_ken.services.protocols.bgp.peer import Peer
from os_ken.services.protocols.bgp.speaker import BgpProtocolException

# By destination. os-ken's own table loses a withdrawal that closely follows its announcement.
PATHS: dict[str, Any] = {}


class ExportOnlyPeer(Peer):  # type: ignore[misc]
    """A peer that is told `PATHS`, and is not listened to."""

    # Why the last try gave no session, or why the session ended.
    trouble = ""

    def _enqueue_init_updates(self) -> None:
        self._fire_route_refresh(None)

    def _fire_route_refresh(self, family: object) -> None:
        for path in PATHS.values():
            self.communicate_path(path)

    def _send_outgoing_route(self, route: object) -> None:
        with suppress(BgpProtocolException):  # the session has just ended, and the next hears everything
            self._protocol.send(self._construct_update(route))

    def _handle_update_msg(self, update: object) -> None:
        """Its routes are neither kept nor passed to other peers."""
