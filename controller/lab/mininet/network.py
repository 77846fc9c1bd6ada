"""Mininet, with its own tests made fit for tenants: many pairs are rightly blocked, or share addresses."""

import os
import re
import select
import subprocess
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import permutations

from mininet.log import output
from mininet.net import Mininet
from mininet.node import Node

from controller.lab.errors import LabError
from controller.lab.mininet import probes
from controller.lab.mininet.probes import Probe
from controller.lab.waiting import PATIENCE, SLOWNESS

_SILENCE = 2.0 * SLOWNESS
_RATE = r"[\d.]+ \w+/sec"

Timeout = str | float | None

# Or it would raise the whole machine's limits. It asks this class, and never a subclass.
Mininet.inited = True


class Network(Mininet):
    """`hosts` are those that `pingall` is about. The other nodes are found by name."""

    def __iter__(self) -> Iterator[str]:
        yield from self.nameToNode

    def __len__(self) -> int:
        return len(self.nameToNode)

    def node(self, name: str) -> Node:
        if name not in self:
            raise LabError(f"There is no node named {name!r}. There are: {', '.join(self)}.")
        return self[name]

    def ping(self, hosts: Sequence[Node] | None = None, timeout: Timeout = None) -> float:
        pings = self._ping_each_other(hosts or self.hosts, timeout)
        if not pings:
            return 0
        received = sum(ping.answered for ping in pings)
        dropped = 100 * (1 - received / len(pings))
        output(f"*** Results: {dropped:.0f}% dropped ({received}/{len(pings)} received)\n")
        return dropped

    def pingFull(
        self, hosts: Sequence[Node] | None = None, timeout: Timeout = None
    ) -> list[tuple[Node, Node, tuple[float, ...]]]:
        results: list[tuple[Node, Node, tuple[float, ...]]] = []
        for ping in self._ping_each_other(hosts or self.hosts, timeout):
            ms = 1000 * (ping.round_trip or 0) * ping.answered
            results.append((ping.source, ping.target, (1, int(ping.answered), ms, ms, ms, 0)))
            if ping.answered:
                output(f" {ping.source}->{ping.target}: rtt {ms:.3f} ms\n")
        return results

    def iperf(
        self,
        hosts: Sequence[Node] | None = None,
        l4Type: str = "TCP",
        udpBw: str = "10M",
        fmt: str | None = None,
        seconds: float = 5,
        port: int = 5001,
    ) -> list[str]:
        """Mininet's own kills every iperf on the machine, and waits forever for a port that is closed."""
        udp = l4Type == "UDP"
        client, server = hosts if hosts and udp else self._first_open_pair(hosts, port)
        output(f"*** Iperf: testing {l4Type} bandwidth between {client} and {server}\n")
        command = ["iperf", "-p", str(port), *(["-u"] if udp else []), *(["-f", fmt] if fmt else [])]
        sending = [*command, "-c", server.IP(), "-t", str(seconds), *(["-b", udpBw] if udp else [])]
        with _running(server, [*command, "-s"]) as receiver:
            _await_words(receiver, "listening", f"iperf did not start on {server}.")
            with _running(client, sending) as sender:
                sent = _await_words(sender, _RATE, f"iperf failed on {client}.", seconds + PATIENCE)
                # TCP may still be draining through a slow link. UDP that has not come by now never will.
                delay = 2 * _SILENCE if udp else PATIENCE
                received = _await_words(receiver, _RATE, _closed(client, server, l4Type, port), delay)
        result = [*([udpBw] if udp else []), received, sent]
        output(f"*** Results: {result}\n")
        return result

    def _ping_each_other(self, hosts: Sequence[Node], timeout: Timeout) -> list[Probe]:
        if not re.fullmatch(r"\d*\.?\d+", seconds := str(timeout or _SILENCE)):
            raise LabError(f"{timeout!r} is no number of seconds to wait for answers.")
        output("*** Ping: testing ping reachability\n")
        for host in hosts:
            host.intf().updateIP()  # someone may have changed it
        pings = [Probe(source, target, target.IP()) for source, target in permutations(hosts, 2)]
        probes.send(pings, float(seconds))
        for host in hosts:
            reached = (ping.target.name if ping.answered else "X" for ping in pings if ping.source is host)
            output(f"{host} -> {' '.join(reached)}\n")
        if shared := [
            ip for ip, holders in Counter(host.IP() for host in hosts).items() if ip and holders > 1
        ]:
            output(f"*** Several instances have {', '.join(shared)}. A name means that very one answered.\n")
        return pings

    def _first_open_pair(self, hosts: Sequence[Node] | None, port: int) -> tuple[Node, Node]:
        pairs = [tuple(hosts)] if hosts else permutations(self.hosts, 2)
        calls = [Probe(client, server, server.IP(), port) for client, server in pairs]
        probes.send(calls, 2 * _SILENCE if hosts else _SILENCE)
        for call in calls:
            if call.answered:
                return call.source, call.target
        if hosts:
            raise LabError(_closed(hosts[0], hosts[1], "TCP", port))
        raise LabError(f"No instance reaches another on tcp/{port}, which iperf uses.")


def _closed(client: Node, server: Node, protocol: str, port: int) -> str:
    service = f"{protocol.lower()}/{port}"
    question = f"baryon trace {client} {server} {service}"
    return f"{client} does not reach {server} on {service}. Ask why with: {question}"


@contextmanager
def _running(node: Node, command: list[str]) -> Iterator[subprocess.Popen[bytes]]:
    with node.popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT) as process:
        try:
            yield process
        finally:
            process.kill()


def _await_words(
    process: subprocess.Popen[bytes], pattern: str, otherwise: str, seconds: float = PATIENCE
) -> str:
    assert process.stdout
    said = ""
    while not (found := re.search(pattern, said)):
        ready, _, _ = select.select([process.stdout], [], [], seconds)
        if not (ready and (more := os.read(process.stdout.fileno(), 4096))):
            # While it runs, it has said only its banner.
            raise LabError(f"{otherwise}\n{said}".strip() if ready else otherwise)
        said += more.decode(errors="replace")
    return found[0]
