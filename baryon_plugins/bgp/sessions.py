"""os-ken's speaker, made to announce and nothing else."""

import socket
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_network
from typing import Any

from os_ken.lib.packet import bgp
from os_ken.lib.sockopt import set_tcp_md5sig
from os_ken.services.protocols.bgp.bgpspeaker import BGPSpeaker
from os_ken.services.protocols.bgp.core_manager import CORE_MANAGER
from os_ken.services.protocols.bgp.core_managers import peer_manager
from os_ken.services.protocols.bgp.info_base.ipv4 import Ipv4Path
from os_ken.services.protocols.bgp.info_base.ipv6 import Ipv6Path
from os_ken.services.protocols.bgp.rtconf.neighbors import CONNECT_MODE_PASSIVE
from os_ken.services.protocols.bgp.signals.emit import BgpSignalBus

from baryon_plugins.bgp.orders import DIALLING, ESTABLISHED, PeerOrder, Report
from baryon_plugins.bgp.peer import PATHS, ExportOnlyPeer

_BGP_PORT = 179
_CONNECT_SECONDS = 4.0
_OPEN_SECONDS = 30.0
_REDIAL_SECONDS = 2.0


class _Dialler(threading.Thread):
    """os-ken's own has no timeout, rests for 30 s, and does not say why it failed."""

    def __init__(self, address: str, order: PeerOrder) -> None:
        super().__init__()
        self.order, self.unwanted = order, threading.Event()
        self._address, self._core = address, CORE_MANAGER.get_core_service()
        self.peer = self._core.peer_manager.get_by_addr(address)
        listen = self._core.signal_bus.register_listener
        listen((*BgpSignalBus.BGP_ERROR, self.peer), lambda _, sent: self._note("speaker", sent["reason"]))
        listen(
            (*BgpSignalBus.BGP_NOTIFICATION_RECEIVED, self.peer),
            lambda _, got: self._note("peer", got.reason),
        )

    def run(self) -> None:
        while not self.unwanted.is_set():
            with socket.socket(socket.AF_INET6 if ":" in self._address else socket.AF_INET) as connection:
                try:
                    self._hold_session(connection)
                except TimeoutError:
                    self.peer.trouble = "it does not answer, or its password differs"
                except OSError as error:
                    self.peer.trouble = str(error.strerror).lower()
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)  # closing alone would not wake os-ken's reader
            self.unwanted.wait(_REDIAL_SECONDS)

    def _note(self, who: str, reason: str | None) -> None:
        self.peer.trouble = f"the {who} ended it ({reason or 'no known reason'})"

    def _hold_session(self, connection: socket.socket) -> None:
        if password := self.order["password"]:
            set_tcp_md5sig(connection, self._address, password.encode())
        connection.settimeout(_CONNECT_SECONDS)
        connection.connect((self._address, _BGP_PORT))
        connection.settimeout(None)
        if self.unwanted.is_set():
            return
        self.peer.trouble = ""
        # os-ken closes the socket that it is given, and ours must stay open to be shut down.
        self._core.start_protocol(connection.dup())
        deadline = time.monotonic() + _OPEN_SECONDS
        while not (self.unwanted.wait(1) or self.peer.in_idle()):
            if not self.peer.in_established() and time.monotonic() > deadline:
                break
        self.peer.trouble = self.peer.trouble or "the connection has ended"


class Sessions:
    def __init__(self, local_as: int, ip_version: int, router_id: str) -> None:
        peer_manager.Peer = ExportOnlyPeer
        self._speaker = BGPSpeaker(local_as, router_id, bgp_server_port=0)
        self._families = {"enable_ipv4": ip_version == 4, "enable_ipv6": ip_version == 6}
        self._diallers: dict[str, _Dialler] = {}

    def set_peers(self, peers: Mapping[str, PeerOrder]) -> None:
        for address, dialler in list(self._diallers.items()):
            if peers.get(address) != dialler.order:
                self._speaker.neighbor_del(address)
                self._diallers.pop(address).unwanted.set()
        for address in peers.keys() - self._diallers.keys():
            self._speaker.neighbor_add(
                address, peers[address]["remote_as"], connect_mode=CONNECT_MODE_PASSIVE, **self._families
            )
            self._diallers[address] = _Dialler(address, peers[address])
            self._diallers[address].start()

    def change_routes(self, routes: Mapping[str, str | None]) -> None:
        for destination, next_hop in routes.items():
            if next_hop:
                path = PATHS[destination] = _path(destination, next_hop)
            elif destination in PATHS:
                path = PATHS.pop(destination).clone(for_withdrawal=True)
            else:
                continue
            for dialler in self._diallers.values():
                dialler.peer.communicate_path(path)

    def report(self) -> Report:
        return {
            address: ESTABLISHED if dialler.peer.in_established() else dialler.peer.trouble or DIALLING
            for address, dialler in self._diallers.items()
        }


def _path(destination: str, next_hop: str) -> Any:
    prefix = ip_network(destination)
    kind, nlri = (Ipv4Path, bgp.IPAddrPrefix) if prefix.version == 4 else (Ipv6Path, bgp.IP6AddrPrefix)
    attributes = {
        bgp.BGP_ATTR_TYPE_ORIGIN: bgp.BGPPathAttributeOrigin(bgp.BGP_ATTR_ORIGIN_IGP),
        bgp.BGP_ATTR_TYPE_AS_PATH: bgp.BGPPathAttributeAsPath([[]]),
    }
    return kind(None, nlri(prefix.prefixlen, str(prefix.network_address)), 1, attributes, next_hop)
