"""This host's interfaces and switch."""

import json
import os
import re
import shlex
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from controller.cli.output import Exit, fail

# Neutron's agents and os-vif name a device by a prefix and this much of an id.
ID_LENGTH = 11
SHORT_ID = "[0-9a-f]{8}-[0-9a-f]{2}"
_OLD_BRIDGE = re.compile(f"(brq|qbr){SHORT_ID}")
# A tap's alias is set before it leaves its bridge, and lasts exactly as long as the tap.
_ALIAS = re.compile(f"baryon-was:(?P<bridge>{_OLD_BRIDGE.pattern}):(?P<state>up|down)")
_TUNNEL_PORT = "baryon-vxlan"
_SWITCH_SECONDS = 60


class Home(NamedTuple):
    """Where a tap was before the move, and whether it was `up` or `down`."""

    bridge: str
    state: str

    @property
    def alias(self) -> str:
        return f"baryon-was:{self.bridge}:{self.state}"

    @property
    def is_hybrid(self) -> bool:
        return self.bridge.startswith("qbr")


@dataclass(frozen=True)
class Link:
    name: str
    kind: str
    master: str
    parent: str
    mtu: int
    is_up: bool
    addresses: tuple[str, ...]
    udp_port: int | None
    came_from: Home | None

    @property
    def home(self) -> Home | None:
        """Of a tap that is on an old bridge, or was."""
        if self.name.startswith("tap") and _OLD_BRIDGE.fullmatch(self.master):
            return self.came_from or Home(self.master, "up" if self.is_up else "down")
        return self.came_from


@contextmanager
def only_run() -> Iterator[None]:
    """Two at once could leave a tap up on no bridge. The name is held in the taps' network namespace."""
    with socket.socket(socket.AF_UNIX) as lock:
        try:
            lock.bind("\0baryon-node-move")
        except OSError:
            fail("another `baryon node move` is running on this host. Wait for its end.", Exit.WRONG_CALL)
        yield


def run(*words: str, stdin: str = "", check: bool = True) -> subprocess.CompletedProcess[str]:
    try:
        done = subprocess.run(words, input=stdin, capture_output=True, text=True)
    except FileNotFoundError:
        fail(f"{words[0]} is not on this host's PATH. Run this as root, on the node.", Exit.WRONG_CALL)
    if check and done.returncode:
        fail(f"`{shlex.join(words)}` failed: {done.stderr.strip()}", Exit.FAILED)
    return done


def ip(*commands: str) -> None:
    run("ip", "-batch", "-", stdin="".join(f"{each}\n" for each in commands))


def vsctl(*commands: str, wait: bool = True) -> str:
    """In one transaction. `wait` is for the switch to act on it."""
    words = [] if wait else ["--no-wait"]
    words += (word for each in commands for word in ("--", *each.split()))
    return run("ovs-vsctl", f"--timeout={_SWITCH_SECONDS}", *words).stdout.strip() if commands else ""


def ofports(interfaces: list[str]) -> dict[str, str]:
    """Of those that the switch has taken."""
    numbers = vsctl(*(f"get Interface {name} ofport" for name in interfaces)).split()
    return {name: number for name, number in zip(interfaces, numbers, strict=True) if number.isdecimal()}


def _link(shown: dict[str, Any]) -> Link:
    info, alias = shown.get("linkinfo", {}), _ALIAS.fullmatch(shown.get("ifalias", ""))
    return Link(
        name=shown["ifname"],
        kind=info.get("info_kind", ""),
        master=shown.get("master", ""),
        parent=shown.get("link") or "",
        mtu=shown["mtu"],
        is_up="UP" in shown["flags"],
        addresses=tuple(each["local"] for each in shown["addr_info"] if each["scope"] == "global"),
        udp_port=info.get("info_data", {}).get("port"),
        came_from=Home(alias["bridge"], alias["state"]) if alias else None,
    )


def _text(table: str, record: str, column: str) -> str:
    return vsctl(f"--if-exists get {table} {record} {column}").strip('"')


class Host:
    """As it was when the command began."""

    def __init__(self) -> None:
        if os.geteuid():
            fail("run this as root, on the node.", Exit.WRONG_CALL)
        if not (udp_port := _text("Interface", _TUNNEL_PORT, "options:dst_port")):
            fail("this host is no node of Baryon's yet. See: baryon node add", Exit.WRONG_CALL)
        self.udp_port = int(udp_port)
        tunnels = vsctl(f"port-to-br {_TUNNEL_PORT}")
        patch, names = f"{tunnels}-to-", vsctl(f"list-ports {tunnels}").split()
        self.bridge = next(name.removeprefix(patch) for name in names if name.startswith(patch))
        self.node_id = _text("Bridge", self.bridge, "other_config:dp-desc").split(":")[1]
        self.is_userspace = _text("Bridge", self.bridge, "datapath_type") not in ("", "system")
        self.plugged = set(vsctl(f"list-ports {self.bridge}").split())
        shown = json.loads(run("ip", "-json", "-details", "address").stdout)
        self.links = {each.name: each for each in map(_link, shown)}
        self.homes = {name: each.home for name, each in self.links.items() if each.home}

    @property
    def network_bridges(self) -> list[Link]:
        """The Linux Bridge agent's."""
        return [each for name, each in self.links.items() if _OLD_BRIDGE.fullmatch(name) and name[0] == "b"]

    def members(self, bridge: str) -> list[Link]:
        return [each for each in self.links.values() if each.master == bridge]

    def is_moved(self, tap: str) -> bool:
        link, home = self.links[tap], self.homes[tap]
        left_behind = home.is_hybrid and any(each in self.links for each in (home.bridge, f"qvo{tap[3:]}"))
        return tap in self.plugged and link.is_up and link.master != home.bridge and not left_behind

    def labels(self, interface: str) -> str:
        """The settings that would give another interface this one's port."""
        keys = "iface-id", "attached-mac", "vm-uuid"
        return labels(*(_text("Interface", interface, f"external_ids:{key}") for key in keys))

    def lacks_flows(self, interfaces: list[str]) -> list[str]:
        """Those whose frames the integration bridge still drops on arrival."""
        dump = "ovs-ofctl", "-O", "OpenFlow15", "--no-names", "dump-flows", self.bridge, "table=0"
        served = set(re.findall(r"in_port=(\d+)\b.* actions=.*(?:resubmit|goto_table)", run(*dump).stdout))
        numbers = ofports(interfaces)
        return [name for name in interfaces if numbers.get(name) not in served]

    def make_veth(self, bridge: str, inner: str, outer: str, mtu: int) -> None:
        """`inner` goes on the Linux bridge, and `outer` is left down, for br-int."""
        if inner not in self.links:
            # A bridge takes the lowest MAC of its members.
            ip(f"link add {inner} address fe:ff:ff:ff:ff:ff mtu {mtu} type veth peer name {outer} mtu {mtu}")
        if self.is_userspace:  # which would forward a checksum that the kernel left for a card to fill in
            run("ethtool", "--offload", inner, "tx", "off")
        ip(
            *(f"link set dev {each} addrgenmode none arp off" for each in (inner, outer)),
            f"link set dev {inner} master {bridge} up",
            f"link set dev {inner} type bridge_slave mcast_router 2",
        )


def labels(port_id: str, mac: str, server_id: str) -> str:
    """As os-vif sets them."""
    values = {"iface-id": port_id, "attached-mac": mac, "vm-uuid": server_id, "iface-status": "active"}
    return " ".join(f'external_ids:{key}="{value}"' for key, value in values.items() if value)
