"""strongSwan's IKE daemon in a namespace: how it starts, and what is kept of its log."""

import os
import shutil
import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from node_shim.daemon import PATIENCE, Daemon, DaemonError, Refusal, read, text_of, write
from node_shim.namespace import Namespace

_PLACES = "/usr/lib/ipsec:/usr/libexec/ipsec:/usr/libexec/strongswan"
_PLUGINS = "random nonce openssl! hmac kdf xcbc cmac {esp} kernel-netlink socket-default! vici!"
_CONFIG = """
charon {{
  load_modular = no
  load = {plugins}
  user = nobody
  install_routes = {userspace}
  retransmit_base = 1
  retransmit_timeout = {seconds}
  retransmit_tries = {tries}
  # It concerns only connections whose IKE policy asks for that mode.
  i_dont_care_about_security_and_use_aggressive_mode_psk = yes
  plugins {{ kernel-libipsec {{ allow_peer_ts = yes }} }}
  filelog {{ stderr {{
    default = 1
    net = -1
    esp = -1
    ike_name = yes
    flush_line = yes
  }} }}
}}
"""
# Its log has the connections' ids, so all that is kept is the word for each one's last fault.
_FAULTS = {
    "silent": "retransmit 1 of request with message ID 0|sending retransmit 1 of request message ID 0, seq 1",
    "unresolved": "unable to resolve",
    "key": "received AUTHENTICATION_FAILED|tried .* MAC mismatched|invalid .* decryption failed"
    "|calculated HASH does not match",
    "id": "no shared key found|no matching peer config|IDir .* does not match|constraint check failed",
    "ike": "received NO_PROPOSAL_CHOSEN notify error|received proposals unacceptable|no proposal found",
    "esp": "received NO_PROPOSAL_CHOSEN notify, no CHILD|no acceptable proposal"
    "|no matching proposal found, sending",
    "proposal": "received NO_PROPOSAL_CHOSEN error notify",  # of either phase of IKEv1
    "selectors": "received TS_UNACCEPTABLE|received INVALID_ID_INFORMATION|traffic selectors .* unacceptable"
    "|no matching CHILD_SA config",
    "algorithm": ".* not supported!|(configured|requested|negotiated) DH group .* not supported"
    "|unable to install .*IPsec SA",
}
# Of its main thread, which knows no connection, and of the commands before it.
_START_FAULTS = (
    r"s/^00\[...\] (.*(critical|unable|failed to create).*)/fault.start \1/p",
    r"s/^(mount|unshare|\/[^ ]*): .*/fault.start &/p",
)
_FILTER = text_of(
    rf"s/^[0-9]+\[[A-Z]+\] <(([0-9a-f.-]+)\|)?[0-9]+> ({pattern}).*/fault.\2 {word}/p"
    for word, pattern in _FAULTS.items()
) + text_of(_START_FAULTS)
# charon's pid file and socket have fixed places, so it gets a /run of its own. It ignores its argument.
_START = """
exec <&- >/dev/null 2>&1
unshare --mount sh -c '
    echo $$ >"$0" && mount -n --bind "$1/run" /run || exit
    case $3 in /run/*) install -D /dev/null "$3" ;; esac
    mount -n --bind /run/resolv.conf "$3"
    STRONGSWAN_CONF=/run/charon.conf exec "$2" "$0"
' "$0" "$@" 2>&1 | sed -Enu "$4" | while read -r name word; do echo "$word" >"$1/$name"; done
: >"$1/ended"
"""
_TRIAL_SA = "src 192.0.2.1 dst 192.0.2.2 proto esp spi 256 mode tunnel enc cbc(aes) 0x" + "01" * 16


class Charon:
    def __init__(self, namespace: Namespace) -> None:
        self.daemon = Daemon(namespace.folder / "charon")
        # Only root may enter it. Its socket is `nobody`'s, who also runs dnsmasq.
        self.folder = namespace.folder / "charon.files"
        self._namespace, self._run = namespace, self.folder / "run"
        self._config, self._socket = self._run / "charon.conf", self._run / "charon.vici"

    @property
    def in_userspace(self) -> bool:
        """Whether it does ESP itself, behind the interface ipsec0, because the kernel cannot."""
        return "kernel-libipsec!" in read(self._config)

    def keep_running(self, nameservers: Iterable[str], seconds: int, tries: int) -> None:
        """A request is sent again after `seconds`, `tries` times."""
        runs = self.daemon.pid and self._socket.exists()
        if not runs:
            self.daemon.stop()
            shutil.rmtree(self.folder, ignore_errors=True)
            self.folder.mkdir(0o700)
            self._run.mkdir()
        # In place, since it is mounted.
        if read(resolvers := self._run / "resolv.conf") != (text := _resolv_conf(nameservers)):
            resolvers.write_text(text)
        userspace = self.in_userspace if runs else not self._kernel_has_esp()
        plugins = _PLUGINS.format(esp="kernel-libipsec!" if userspace else "")
        config = _CONFIG.format(plugins=plugins, userspace=int(userspace), seconds=seconds, tries=tries)
        if read(self._config) == config:
            return
        write(self._config, config)
        if not runs:
            self._start()
            return
        with self.session() as session:
            session.reload_settings()

    @contextmanager
    def session(self, seconds: float = PATIENCE) -> Iterator[Any]:
        import vici  # a shim that runs no VPN does without it

        # The socket's own path is too long for an address.
        folder = os.open(self._run, os.O_PATH)
        try:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(seconds)
                connection.connect(f"/proc/self/fd/{folder}/{self._socket.name}")
                yield vici.Session(connection)
        finally:
            os.close(folder)

    def fault_file(self, name: str) -> Path:
        """It has the last fault of that connection. With no name, of a caller that matched none."""
        return self.folder / f"fault.{name}"

    def _kernel_has_esp(self) -> bool:
        """If so, this also takes away what a charon that died has left there."""
        with suppress(Refusal):
            commands = ["state flush", f"state add {_TRIAL_SA}", "state flush", "policy flush"]
            self._namespace.run("ip", "-batch", "-", stdin=text_of(f"xfrm {each}" for each in commands))
            return True
        return False

    def _start(self) -> None:
        if not (program := shutil.which("charon", path=_PLACES)):
            raise DaemonError("strongSwan's charon is not installed. Install it.")
        arguments = self.folder, program, Path("/etc/resolv.conf").resolve(), _FILTER
        self._namespace.run("setsid", "--fork", "sh", "-c", _START, self.daemon.pid_file, *arguments)
        deadline = time.monotonic() + PATIENCE
        # Not by its pid: during an exec, a process has no command line to be known by.
        while time.monotonic() < deadline and not (self.folder / "ended").exists():
            with suppress(OSError), self.session() as session:
                session.version()
                return
            time.sleep(0.02)
        ended = (self.folder / "ended").exists()
        self.daemon.stop()
        cause = read(self.fault_file("start")).strip() if ended else f"it did not answer in {PATIENCE} s"
        raise DaemonError(f"strongSwan did not start: {cause or 'it ended at once'}")


def _resolv_conf(nameservers: Iterable[str]) -> str:
    return text_of(["options timeout:2", *(f"nameserver {each}" for each in nameservers)])
