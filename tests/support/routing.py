"""What routing tests ask of hosts and switches."""

import errno
import re
import select
import socket
import struct
from collections import defaultdict
from typing import NamedTuple

from controller.lab.waiting import SLOWNESS
from controller.pipeline.tables import NAT_OUT
from tests.support.frames import marker

UPSTREAM, UPSTREAM6 = "203.0.113.1", "2001:db8:ff::1"
# Hosts beyond the upstream router.
FAR, FAR6 = "198.51.100.7", "2001:db8:fa::7"

EXPIRED, NO_ROUTE, NO_HOST, NO_LISTENER, TOO_BIG = "expired", "no route", "no host", "no listener", "too big"
_KINDS = {
    socket.AF_INET: {
        (11, 0): EXPIRED,
        (3, 0): NO_ROUTE,
        (3, 1): NO_HOST,
        (3, 3): NO_LISTENER,
        (3, 4): TOO_BIG,
    },
    socket.AF_INET6: {
        (3, 0): EXPIRED,
        (1, 0): NO_ROUTE,
        (1, 3): NO_HOST,
        (1, 4): NO_LISTENER,
        (2, 0): TOO_BIG,
    },
}
# The level, IP_RECVERR and IP_TTL, and the size of the IP and UDP headers.
_OPTIONS = {socket.AF_INET: (socket.SOL_IP, 11, 2, 28), socket.AF_INET6: (socket.IPPROTO_IPV6, 25, 16, 48)}
_EXTENDED_ERROR = struct.Struct("=IxBBxI4x")
# A router gives up on a neighbour after three seconds.
_ERROR_SECONDS = 6 * SLOWNESS


class IcmpError(NamedTuple):
    kind: str
    sender: str
    mtu: int = 0


def error_for(host, address, ttl=64, size=100, port=33434):
    """Send one datagram. The host's kernel reports an error only if it quotes that very datagram."""
    with _udp(host, address) as probe:
        level, receive_errors, hop_limit, headers = _OPTIONS[probe.family]
        probe.setsockopt(level, receive_errors, 1)
        probe.setsockopt(level, hop_limit, ttl)
        probe.sendto(bytes(size - headers), (address, port))
        poll = select.poll()
        poll.register(probe, select.POLLERR)
        if not poll.poll(_ERROR_SECONDS * 1000):
            return None
        _, [(_, _, report)], _, _ = probe.recvmsg(1, 512, socket.MSG_ERRQUEUE)
        number, type, code, mtu = _EXTENDED_ERROR.unpack_from(report)
        sender = report[20:24] if probe.family == socket.AF_INET else report[24:40]
        kind = _KINDS[probe.family].get((type, code), (type, code))
        return IcmpError(kind, socket.inet_ntop(probe.family, sender), mtu * (number == errno.EMSGSIZE))


def traceroute(host, address):
    options = "-n", "-q1", "-N1", "-m6", f"-w{3 * SLOWNESS}"
    return [line.split()[1] for line in host.run("traceroute", *options, address).splitlines()[1:]]


def send_datagram(host, address):
    """Through the host's own routes. Returns a mark to look for."""
    mark = marker()
    with _udp(host, address) as sender:
        sender.sendto(mark, (address, 9))
    return mark


def fragmented_udp(client, server, **target):
    """As `udp`. A router cannot cut fragments smaller, so each end may lose one datagram to learn the MTU."""
    return next(filter(None, (client.udp(server, size=4000, **target) for _ in range(3))), None)


def ttl_of(frame):
    return frame[21] if frame[12:14] == b"\x86\xdd" else frame[22]


def add_address(cloud, host, address):
    """One that goes with the test, for a host that does not."""
    host.add_address(address)
    cloud.cleanup.callback(host.host.netns.ip, f"address delete {address} dev eth0")


def add_route(cloud, host, prefix, via):
    host.host.netns.ip(f"route add {prefix} via {via}")
    cloud.cleanup.callback(host.host.netns.ip, f"route delete {prefix}")


def nodes_knowing(cloud, mac):
    in_a_register = hex(int(mac.replace(":", ""), 16))
    return {node for node in cloud.lab.nodes if in_a_register in str(cloud.flows(node))}


def translators(cloud):
    """By external address, the nodes that translate to it."""
    found = defaultdict(set)
    for node in cloud.lab.nodes:
        for address in re.findall(
            rf"table={NAT_OUT.number},.*nat\(src=([\d.]+)", "\n".join(cloud.flows(node))
        ):
            found[address].add(node)
    return dict(found)


def translator(cloud, router_or_floating_ip):
    [node] = translators(cloud)[router_or_floating_ip.ip]
    return node


def recirculations(cloud, node):
    """The longest chain among the flows that the node's datapath has cached."""
    leads_to = defaultdict(set)
    for flow in cloud.node(node).ovs.appctl("dpctl/dump-flows").splitlines():
        if start := re.search(r"recirc_id\((\w+)\)", flow):
            leads_to[int(start[1], 0)] |= {int(each, 0) for each in re.findall(r"\brecirc\((\w+)\)", flow)}

    def depth(stage):
        return max((1 + depth(following) for following in leads_to[stage]), default=0)

    return depth(0)


def _udp(host, address):
    return host.socket(socket.SOCK_DGRAM, "::" if ":" in address else "0.0.0.0")
