"""Metadata: a network's haproxy names the guest, and the node's own signs that and passes it to Nova."""

import logging
import socket
import ssl
import time
from base64 import b64encode
from collections.abc import Sequence
from threading import Thread
from typing import NoReturn

from baryon.v1.shim_pb2 import ShimGuest, ShimNamespace
from node_shim.daemon import DaemonError, run, text_of, write
from node_shim.daemons.haproxy import Haproxy, User, jail
from node_shim.namespace import Namespace
from node_shim.service import Service
from node_shim.settings import Settings

log = logging.getLogger(__name__)

_DEFAULTS = """\
defaults
  mode http
  timeout connect 5s
  timeout http-request 10s
  timeout client 60s
  timeout server 60s
  option http-server-close
backend projects
  stick-table type binary len 20 size 100k expire 1m store conn_cur
"""
# Whatever a guest's own headers claim is dropped. Nova's web server reads "_" in a name as "-".
# The map gives INSTANCE:PROJECT:PORT, with "-" for a blank. All strangers count as one port.
_NAME_THE_GUEST = """\
backend ports
  stick-table type string len 40 size 100k expire 1m store conn_cur
listen metadata
  bind {address}:80
  option http-buffer-request
  tcp-request connection track-sc0 src,map_str({guests},-:-:-),field(3,:) table ports
  tcp-request connection reject if {{ sc0_conn_cur gt {per_port} }}
  tcp-request connection track-sc1 src,map_str({guests},-:-:-),field(2,:),sha1 table projects
  tcp-request connection reject if {{ sc1_conn_cur gt {per_project} }}
  http-request del-header ^(x.(instance|tenant|forwarded|metadata)|forwarded$) -m reg
  http-request set-var(txn.guest) src,map_str({guests},-:-:-)
  http-request deny deny_status 404 if {{ var(txn.guest) -m beg -- -: }}
  http-request set-header X-Instance-ID %[var(txn.guest),field(1,:),b64dec]
  http-request set-header X-Tenant-ID %[var(txn.guest),field(2,:),b64dec]
  http-request set-header X-Forwarded-For %[src]
  server relay unix@/{relay}
"""
# Nova may share its server with other services, so no request may climb out of its path.
_SIGN = """\
listen nova
  bind unix@{relay} uid {user} mode 600
  http-request track-sc0 req.fhdr(X-Tenant-ID),sha1 table projects
  http-request deny deny_status 429 if {{ sc0_conn_cur gt {per_project} }}
  http-request deny deny_status 400 if !{{ path_beg / }} || {{ path_reg -i ([.]|%2e){{2}} }}
  http-request set-uri '{path}%[pathq]'
  http-request set-header X-Instance-ID-Signature %[req.fhdr(X-Instance-ID),hmac(sha256,{secret}),hex,lower]
  http-request set-header Host {host}:{port}
  option redispatch 1
  retries {retries}
"""
_SOCKET = "nova"
# Open connections to one network's haproxy. The last also bounds a project's requests in the node's relay.
_PER_NETWORK, _PER_PORT, _PER_PROJECT = 2048, 32, 256
_MOST_EDITS = 100
_CHECK_SECONDS, _LOOKUP_SECONDS = 1.0, 10.0


class NovaRelay:
    """Runs outside the namespaces, which cannot reach Nova."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._socket = jail(settings.state) / _SOCKET
        self._socket.parent.mkdir(exist_ok=True)
        self._haproxy = Haproxy(settings.state / "relay", run, User.RELAY, settings.state)
        self._addresses: list[str] = []
        self._lookup_at = 0.0

    def run(self) -> NoReturn:
        failing = False
        while True:
            try:
                self.keep()
                failing = False
            except (DaemonError, OSError) as error:
                if not failing:
                    log.error("Metadata cannot be passed to %s: %s", self._settings.nova_metadata_url, error)
                failing = True
            time.sleep(_CHECK_SECONDS)

    def keep(self) -> None:
        url, secret = self._settings.nova_metadata_url, self._settings.metadata_secret
        if not (url and url.host and secret):
            self._haproxy.daemon.stop()
            return
        self._look_up(url.host)
        section = _SIGN.format(
            relay=self._socket,
            user=User.METADATA,
            path=(url.path or "").rstrip("/").replace("'", "%27").replace("%", "%%"),
            secret=_encode(secret.get_secret_value()),
            host=url.host,
            port=url.port,
            per_project=_PER_PROJECT,
            retries=len(self._addresses) + 2,
        )
        authorities = ssl.get_default_verify_paths().cafile
        tls = f"ssl verify required ca-file {authorities} verifyhost {url.host} sni str({url.host})"
        servers = (
            f"  server nova{number} {address}:{url.port} {tls if url.scheme == 'https' else ''}"
            for number, address in enumerate(self._addresses)
        )
        self._haproxy.run(_DEFAULTS + section + text_of(servers))

    def _look_up(self, host: str) -> None:
        """haproxy would ask once, or else past /etc/hosts. While the name fails, its last addresses serve."""
        if time.monotonic() < self._lookup_at:
            return
        try:
            found = socket.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM)
            self._addresses = sorted({str(address[0]) for *_, address in found})
        except OSError:
            if not self._addresses:
                raise
        self._lookup_at = time.monotonic() + _LOOKUP_SECONDS


class MetadataProxy(Service):
    serves_guests = True

    def __init__(self, namespace: Namespace, settings: Settings) -> None:
        stem = namespace.folder / "metadata"
        self._haproxy = Haproxy(stem, namespace.run, User.METADATA, settings.state, _PER_NETWORK)
        self.daemon = self._haproxy.daemon
        self._map, self._nova = namespace.folder / "instances", settings.nova_metadata_url

    @staticmethod
    def prepare_node(settings: Settings) -> None:
        Thread(target=NovaRelay(settings).run, daemon=True).start()  # a slow resolver must not hold up DHCP

    def has_work(self, wanted: ShimNamespace) -> bool:
        return self._nova is not None

    def apply(self, wanted: ShimNamespace, guests: Sequence[ShimGuest]) -> None:
        entries = [
            f"{each.address} {_encode(guest.instance_id)}:{_encode(guest.project_id)}:{guest.id}"
            for guest in guests
            for each in guest.addresses
            if ":" not in each.address
        ]
        write(self._map, text_of(entries), mode=0o600)
        section = _NAME_THE_GUEST.format(
            address=wanted.metadata,
            guests=self._map,
            relay=_SOCKET,
            per_port=_PER_PORT,
            per_project=_PER_PROJECT,
        )
        try:
            self._haproxy.run(_DEFAULTS + section, reload=not (self.daemon.pid and self._edit(set(entries))))
        except (DaemonError, OSError):
            self.daemon.stop()  # it may still know an address by its last holder
            raise

    def _edit(self, entries: set[str]) -> bool:
        """Bring the running haproxy's map up to date, unless a reload is quicker."""
        listed = self._haproxy.ask(f"show map {self._map}").splitlines()
        held = {line.partition(" ")[2] for line in listed if line}
        edits = [f"del map {self._map} {entry.split()[0]}" for entry in held - entries]
        edits += [f"add map {self._map} {entry}" for entry in entries - held]
        return len(edits) <= _MOST_EDITS and not any(self._haproxy.ask(edit).strip() for edit in edits)


SERVICES = (MetadataProxy,)


def _encode(text: str) -> str:
    return b64encode(text.encode()).decode() or "-"
