"""A network namespace, and the veth pair that leads into it."""

import json
import re
import shutil
import socket
from ipaddress import ip_interface
from pathlib import Path

from baryon.v1.shim_pb2 import ShimNamespace
from node_shim.daemon import Daemon, DaemonError, Refusal, read, run, text_of, write

INTERFACE = "eth0"

# A process that only sleeps holds the namespace: a mount would be lost with the shim's mount namespace.
_HOLD = """
cd /proc/sys/net && echo 0 >ipv4/ip_forward && echo 0 >ipv6/conf/all/forwarding || exit
for setting in accept_dad accept_ra; do echo 0 >ipv6/conf/default/$setting; done
echo $$ >"$0" && exec <&- >&- 2>&-
while kill -STOP $$; do :; done
"""


class Namespace:
    """All that the shim knows of one is in its folder, so it needs no memory to adopt or remove it."""

    def __init__(self, folder: Path, joins: str = "") -> None:
        """With `joins`, it is only a further interface in the namespace of that id."""
        self.folder, self._joins = folder, joins
        self._holder = Daemon(folder.with_name(joins or folder.name) / "namespace")
        self._inner_name = f"to{folder.name[:11]}" if joins else INTERFACE
        self._outer_name = folder / "interface"
        self._applied = folder / "link"
        self._refused = folder / "link.refused"

    def run(self, *command: str | Path, stdin: str = "") -> str:
        if not (pid := self._holder.pid):
            raise DaemonError("its namespace has gone")
        return run("nsenter", f"--net=/proc/{pid}/ns/net", *command, stdin=stdin)

    @property
    def was_set_up(self) -> bool:
        return self._applied.exists()

    def is_whole(self, wanted: ShimNamespace) -> bool:
        return bool(self._holder.pid) and self.was_set_up and _exists(wanted.interface)

    def apply(self, wanted: ShimNamespace) -> dict[str, str]:
        """Returns what `ip` refused, by the id of the subnet that it is of, or else of the port."""
        if not self.folder.exists():
            self._create(wanted.interface)
        link = ["link set lo up", f"link set {self._inner_name} address {wanted.mac} mtu {wanted.mtu} up"]
        addresses = dict.fromkeys(wanted.addresses, self._inner_name)
        if wanted.metadata:
            addresses[f"{wanted.metadata}/32"] = "lo"
        subnets = {ip_interface(each.cidr).network: each.id for each in wanted.dhcp.subnets}
        owners = {
            f"address replace {address} dev {device}": subnets.get(ip_interface(address).network, wanted.id)
            for address, device in addresses.items()
        }
        for route in wanted.routes:
            way = f"dev {self._inner_name}"
            way = f"via {route.nexthop} {way} onlink" if route.nexthop else way
            owners[f"route replace {route.destination} {way} proto static"] = route.subnet_id or wanted.id
        if read(self._applied) != (batch := text_of([*link, *owners])):
            run("ip", "link", "set", wanted.interface, "mtu", str(wanted.mtu), "up")
            self.run("ip", "-batch", "-", stdin=self._removals(set(addresses)) + text_of(link))
            write(self._refused, json.dumps(self._try_each(list(owners))))
            write(self._applied, batch)
        refused = json.loads(read(self._refused) or "{}")
        return {
            owners[line]: f"ip refuses `{line}`: {why}" for line, why in refused.items() if line in owners
        }

    def remove(self) -> None:
        if not self.folder.exists():
            return
        if (name := read(self._outer_name)) and _exists(name):
            try:
                run("ip", "link", "delete", name)
            except Refusal:
                if _exists(name):  # else it has just gone with the namespace that it had joined
                    raise
        for pid_file in self.folder.glob("*.pid"):
            Daemon(pid_file).stop()
        shutil.rmtree(self.folder)

    def _create(self, name: str) -> None:
        if _exists(name):
            raise DaemonError(
                f"an interface that the shim did not make is named {name}. Remove or rename it."
            )
        self.folder.mkdir()
        if not self._joins:
            run("unshare", "--net", "setsid", "--fork", "sh", "-c", _HOLD, self._holder.pid_file)
        elif not self._holder.pid:
            raise DaemonError("the namespace that it should join is not there")
        write(self._outer_name, name)
        peer = f"peer name {self._inner_name} netns {self._holder.pid}"
        # The node's own stack must not talk to the tenant's network.
        # If the switch had to turn on `promisc`, it would write back old flags, and could undo `up`.
        batch = f"link add {name} promisc on type veth {peer}\nlink set {name} arp off addrgenmode none\n"
        run("ip", "-batch", "-", stdin=batch)
        # The userspace datapath would forward a checksum that the kernel left for a card to fill in.
        self.run("ethtool", "--offload", self._inner_name, "tx", "off")

    def _try_each(self, commands: list[str]) -> dict[str, str]:
        """Returns those that failed, each with the cause."""
        try:
            self.run("ip", "-force", "-batch", "-", stdin=text_of(commands))
        except Refusal as refusal:
            if not (failures := re.findall(r"(.*?)Command failed -:(\d+)", refusal.output, re.DOTALL)):
                raise
            return {commands[int(line) - 1]: " ".join(why.split()) for why, line in failures}
        return {}

    def _removals(self, wanted: set[str]) -> str:
        if not self.was_set_up:
            return ""
        roots = "0.0.0.0/0", "::/0"
        commands = [f"route flush root {root} proto static dev {self._inner_name}" for root in roots]
        for link in json.loads(self.run("ip", "-json", "address", "show", "scope", "global")):
            if link.get("ifname") not in (self._inner_name, "lo"):
                continue
            held = {f"{each['local']}/{each['prefixlen']}" for each in link.get("addr_info", ()) if each}
            if link["ifname"] == "lo":  # a daemon may have put some there too
                held = {each for each in held if f" {each} dev lo" in read(self._applied)}
            commands += [f"address delete {address} dev {link['ifname']}" for address in held - wanted]
        return text_of(commands)


def _exists(interface: str) -> bool:
    try:
        return bool(socket.if_nametoindex(interface))
    except OSError:
        return False
