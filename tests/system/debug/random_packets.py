"""Random packets for a random cloud, each with the question that traces it."""

from ipaddress import ip_address
from typing import NamedTuple

from tests.system.debug import raw_frames as raw
from tests.system.debug.random_cloud import BEYOND, OTHER_SITE, PORTS
from tests.system.debug.raw_frames import Marked
from tests.system.debug.raw_hosts import RawHost

FORGED = "172.31.0.9", "fd00:bad::9"
GROUPS = "224.0.0.18", "239.1.2.3", "255.255.255.255", "ff02::12", "ff05::1:3"
NAMED = {"vrrp": 112, "esp": 50, "ipip": 4, "gre": 47, "ospf": 89, "igmp": 2, "ah": 51, "sctp": raw.SCTP}
# To IPv6 these are extension headers.
_IPV4_ONLY = {0, 43, 44, 51, 60}
_OTHERS = sorted(set(range(256)) - {raw.ICMP, raw.TCP, raw.UDP, raw.ICMPV6})


class Case(NamedTuple):
    sender: RawHost
    packet: Marked
    # The words of `baryon trace`.
    question: dict


def random_cases(world, count):
    """They can be sent together: conntrack could not tell apart two of one protocol without ports."""
    unused = world.chance.sample(_OTHERS, len(_OTHERS))
    unused.sort(key=lambda number: number in NAMED.values())
    return [_case(world, unused) for _ in range(count)]


def _case(world, unused):
    chance = world.chance
    sender = chance.choice([*world.hosts, world.hosts[0]])
    destination, ports = _destination(world, sender)
    own = [each for each in sender.held if each.version == destination.version]
    source, is_forged = chance.choice(own), False
    if sender in world.pods and destination.version == 4 and world.maybe(0.4):
        source = world.pods[sender]
    elif sender.node and world.maybe(0.04):
        source, is_forged = ip_address(FORGED[destination.version == 6]), True
    elif sender is world.hosts[0] and any(destination in each for each in world.public.prefixes):
        source = chance.choice((source, ip_address(BEYOND[destination.version == 6])))
        source = ip_address(OTHER_SITE) if source.version == 4 and world.maybe(0.2) else source

    protocol = chance.choice((raw.TCP, raw.TCP, raw.UDP, raw.UDP, raw.ICMP, None))
    if protocol is None:
        unfit = _IPV4_ONLY if destination.version == 6 else set()
        # Before Open vSwitch 3.2, conntrack ignores SCTP's ports, so this would pass for its own reply.
        unfit = unfit | {raw.SCTP} if destination in world.gateways else unfit
        protocol = next(number for number in reversed(unused) if number not in unfit)
        unused.remove(protocol)
    traffic = {number: name for name, number in NAMED.items()}.get(protocol, str(protocol))
    mark = world.raw.new_mark()
    numbers = 50000 + mark % 15000, chance.choice(ports)
    if protocol == raw.ICMP:
        traffic, protocol, numbers = (
            "icmp",
            raw.ICMP if destination.version == 4 else raw.ICMPV6,
            numbers[:1] * 2,
        )
    elif protocol in (raw.TCP, raw.UDP, raw.SCTP):
        traffic += f"/{numbers[1]}"
    size = chance.choice(
        [100] * 9 + [each for each in (1300, 1380, 1440) if each <= world.network[sender]["mtu"]]
    )

    question = {"from": str(source), "to": str(destination), "traffic": traffic, "size": size}
    if sender.node and (is_forged or world.maybe(0.3)):
        question |= {"from": sender.name, "from_address": str(source)}
    question["planned"] = world.maybe(0.05)
    return Case(sender, Marked(source, destination, protocol, *numbers, size, mark), question)


def _destination(world, sender):
    chance, network = world.chance, world.network[sender]
    kind = chance.choice(["near"] * 4 + ["any"] * 6 + ["service"] * 6 + ["balanced"] * 2 + ["group"] * 2)
    if kind == "group":
        return chance.choice([*map(ip_address, GROUPS), network.prefixes[0].broadcast_address]), PORTS
    if kind == "balanced":
        return chance.choice(world.balanced), (80, 5000)
    if kind == "service":
        services = sorted(world.services.keys() - {world.pods.get(sender)}, key=str)
        return (address := chance.choice(services)), world.services[address]
    others = [host for host in (world.on(network) if kind == "near" else world.hosts) if host is not sender]
    return chance.choice(list(chance.choice(others or world.instances[:4]).held)), PORTS
