"""Another site on the external network: a plain strongSwan, set up with swanctl as its manual says."""

import shutil
import subprocess

from controller.lab.openvswitch import Datapath
from controller.lab.waiting import wait_until

_DAEMON = """
charon {{
  load = random nonce openssl hmac kdf {esp} kernel-netlink socket-default vici
  filelog {{ stderr {{ default = 0 }} }}
}}
swanctl {{ load = random openssl }}
"""
_CONNECTION = """
connections {{ cloud {{
  version = 2
  remote_addrs = {peer}
  proposals = {ike}
  local {{ auth = psk
           id = {address} }}
  remote {{ auth = psk
            id = {peer} }}
  children {{ subnets {{
    local_ts = {inside}/24
    remote_ts = {cidr}
    esp_proposals = {esp}
  }} }}
}} }}
secrets {{ ike {{ secret = 0x{key} }} }}
"""


class Office:
    address, inside, cidr = "203.0.113.5", "172.31.0.1", "172.31.0.0/24"

    def __init__(self, cloud):
        self.end = cloud.stranger("public", f"{self.address}/24")
        self.end.host.netns.ip(f"address add {self.inside}/32 dev lo")
        self._run = self.end.host.folder / "run"
        self._run.mkdir()
        esp = "" if cloud.lab.plan.datapath == Datapath.SYSTEM else "kernel-libipsec"
        (self._run / "charon.conf").write_text(_DAEMON.format(esp=esp))
        self._cleanup, self._process = cloud.cleanup, None
        self._cleanup.callback(self.stop)

    def start(self):
        host, program = self.end.host, shutil.which("charon", path="/usr/lib/ipsec")
        self._process = subprocess.Popen(host.command(*self._command(program)), env=host.environment())
        wait_until(
            lambda: not host.run(*self._command("swanctl", "--stats"), check=False).returncode, "charon"
        )

    def stop(self):
        """Without a word to its peer."""
        if self._process:
            self._process.kill()
            self._process.wait()
            (self._run / "charon.pid").unlink(missing_ok=True)

    def expect(self, peer, cidr, key, ike="aes128-sha256-ecp256", esp="aes128-sha256-ecp256"):
        ends = {"peer": peer, "cidr": cidr, "address": self.address, "inside": self.inside}
        text = _CONNECTION.format(key=key.encode().hex(), ike=ike, esp=esp, **ends)
        (self._run / "swanctl.conf").write_text(text)
        self.swanctl("--load-all", "--clear", "--file", "/run/swanctl.conf")

    def swanctl(self, *words):
        return self.end.run(*self._command("swanctl", *words))

    def _command(self, *words):
        script = 'mount -n --bind "$0" /run && STRONGSWAN_CONF=/run/charon.conf exec "$@"'
        return "sh", "-c", script, str(self._run), *words
