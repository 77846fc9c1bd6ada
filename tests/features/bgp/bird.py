"""BIRD on the lab's outside host, which routes by what it hears."""

import json
import re
from pathlib import Path

from controller.lab.plan import MANAGEMENT
from controller.lab.waiting import wait_until
from controller.lab.wires import socket_name

ADDRESS, SECOND_ADDRESS, ADDRESS6 = "198.18.3.1", "198.18.4.1", "2001:db8:179::1"
# What BIRD announces, and no speaker may pass on.
OWN_PREFIX = "192.0.2.0/24"

_PREAMBLE = f"""
log stderr all;
router id {ADDRESS};
protocol device {{ }}
protocol direct {{ ipv4; ipv6; interface "eth0"; }}
protocol static {{ ipv4; route {OWN_PREFIX} blackhole; }}
protocol kernel {{ ipv4 {{ export where source = RTS_BGP; }}; }}
protocol kernel {{ ipv6 {{ export where source = RTS_BGP; }}; }}
"""


def session(name, controller, speaker_as, own_as, family="ipv4", local=ADDRESS, password=None, imports="all"):
    """With `multihop`, since the next hops are not on the session's link."""
    secret = f'password "{password}";' if password else ""
    return f"""
protocol bgp {name} {{
    local {local} as {own_as}; neighbor {controller} as {speaker_as};
    multihop; passive; strict bind; error wait time 1, 1; {secret}
    {family} {{ import {imports}; export where source = RTS_STATIC; }};
}}"""


class Bird:
    def __init__(self, cloud, *sessions):
        self._host = host = cloud.lab.outside
        cloud.lab.wires.connect(
            host, MANAGEMENT, MANAGEMENT, f"{ADDRESS}/22", f"{SECOND_ADDRESS}/22", f"{ADDRESS6}/64"
        )
        cloud.cleanup.callback(cloud.lab.wires.netns.ip, f"link delete dev {socket_name(host, MANAGEMENT)}")
        (host.folder / "bird.conf").write_text(_PREAMBLE + "".join(sessions))
        server = host.processes / "bird"
        for family in ("-4", "-6"):
            cloud.cleanup.callback(host.run, "ip", family, "route", "flush", "proto", "bird")
        cloud.cleanup.callback(server.kill)
        command = host.command(*self._in_folder("bird", "-f", "-c", "bird.conf"))
        server.start(command, {}, lambda: "up and running" in self.ask("show status"))

    def ask(self, command):
        return self._host.run(*self._in_folder("birdc", command), check=False).stdout

    def routes(self):
        """What the host's kernel routes by: next hops by destination."""
        listings = (
            self._host.run("ip", "-json", each, "route", "list", "proto", "bird") for each in ("-4", "-6")
        )
        return {
            each["dst"]: each.get("gateway") for listing in listings for each in json.loads(listing.stdout)
        }

    def wait_for(self, routes):
        try:
            wait_until(lambda: self.routes() == routes, f"BIRD to route {routes}")
        except Exception:
            print(self.routes(), self.ask("show protocols all"), self.ask("show route all"))
            raise

    def heard(self, name):
        return set(re.findall(r"^(\S+/\d+) ", self.ask(f"show route protocol {name}"), re.MULTILINE))

    def has_session(self, name):
        return "Established" in self.ask(f"show protocols {name}")

    def withdrawals(self):
        """How many routes the host's kernel has lost since BIRD started."""
        return sum(map(int, re.findall(r"Export withdraws: .* (\d+)$", self.ask("show protocols all"), re.M)))

    def updates_from(self, name):
        return int(re.search(r"Import updates: +(\d+)", self.ask(f"show protocols all {name}"))[1])

    def _in_folder(self, program, *words):
        # A socket's path must be short.
        return "env", f"--chdir={self._host.folder}", program, "-s", "bird.ctl", *words


def speaker_pids(lab, controller="controller1"):
    def is_speaker(pid):
        try:
            return b"\0exabgp\0" in Path(f"/proc/{pid}/cmdline").read_bytes()
        except OSError:
            return False

    return list(filter(is_speaker, lab.controllers[controller].server.pids()))
