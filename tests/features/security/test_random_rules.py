"""Random groups, changed at random: the real switch must agree with `Meaning` on random packets."""

import itertools
from collections import Counter
from random import Random

import pytest

from controller.lab.api import ApiError
from controller.lab.frames import BROADCAST
from controller.pipeline.values import ICMPV4, ICMPV6, SCTP, TCP, UDP
from tests.features.security.meaning import Meaning, Packet
from tests.features.security.packets import arrivals, end, opening

ROUNDS = 12
GRE = 47
SERVICES = (1, 79, 80, 81, 1023, 1024, 1025, 4999, 65535)
# An echo request and a timestamp or node query open a connection. An error on its own is invalid.
ICMP_TYPES = {4: (8, 13, 3), 6: (128, 139, 1)}
PREFIXES = {
    4: ("0.0.0.0/0", "10.0.0.4/31", "10.0.0.6", "10.0.0.7/30", "192.0.2.0/24"),
    6: ("::/0", "fd00::4/127", "fd00::6", "fd00::7/126", "::ffff:0:0/96"),
}
EVERYONE = {4: (BROADCAST, "10.0.0.255"), 6: ("33:33:00:00:00:01", "ff02::1")}


class World:
    def __init__(self, cloud, seed):
        self.cloud, self.random, self.meaning = cloud, Random(seed), Meaning()
        self.client_ports = itertools.count(20000)
        network = cloud.network("10.0.0.0/24", "fd00::/64")
        self.groups = [cloud.create("security_group", stateful=n < 3) for n in range(5)]
        self.offices = cloud.create("address_group", addresses=["10.0.0.5", "fd00::6/127"])
        self.guests = [
            cloud.guest(
                network, f"10.0.0.{n}", f"fd00::{n}", on=f"hv{n % 2 + 1}", security_groups=self.some_groups()
            )
            for n in range(4, 8)
        ]
        for guest in self.guests:
            guest.run("ip", "address", "flush", "dev", "eth0")  # so that its kernel answers nothing
        for _ in range(30):
            self.add_rule()

    def some_groups(self):
        kind = self.groups[:3] if self.random.random() < 0.7 else self.groups[3:]
        return [group.id for group in self.random.sample(kind, self.random.choice((0, 1, 1, 1, 2, 2, 2)))]

    def add_rule(self):
        pick, version = self.random.choice, self.random.choice((4, 6))
        ports = sorted((pick(SERVICES), pick(SERVICES)))
        protocol, low, high = pick(
            [
                (None, None, None),
                (pick(("tcp", "17", "icmp", "gre", "sctp")), None, None),
                (pick(("tcp", "udp", "132")), *ports),
                ("udp", *ports),
                ("icmp", pick(ICMP_TYPES[version]), pick((None, 0, 1))),
            ]
        )
        remote = pick(
            [
                {},
                {"remote_ip_prefix": pick(PREFIXES[version])},
                {"remote_group_id": pick(self.groups).id},
                {"remote_address_group_id": self.offices.id},
            ]
        )
        try:
            self.cloud.create(
                "security_group_rule",
                security_group_id=pick(self.groups).id,
                direction=pick(("ingress", "ingress", "ingress", "egress")),
                ethertype=f"IPv{version}",
                protocol=protocol,
                port_range_min=low,
                port_range_max=high,
                **remote,
            )
        except ApiError as error:
            assert "SecurityGroupRuleExists" in str(error)

    def change(self):
        api, pick = self.cloud.api, self.random.choice
        for _ in range(4):
            self.add_rule()
        mine = api.list("security_group_rule", security_group_id=[group.id for group in self.groups])
        for rule in self.random.sample(sorted(mine, key=self.without_ids), 3):
            api.delete("security_group_rule", rule["id"])
        api.update("port", pick(self.guests).port.id, security_groups=self.some_groups())
        pair = {"ip_address": pick(PREFIXES[pick((4, 6))][1:])}
        api.update("port", pick(self.guests).port.id, allowed_address_pairs=pick(([], [pair])))
        prefix = pick(("10.0.0.4/31", "10.0.0.7/32", "fd00::4/128"))
        verb = "remove" if prefix in api.get("address_group", self.offices.id)["addresses"] else "add"
        api.act("address_group", self.offices.id, f"{verb}_addresses", addresses=[prefix])
        self.cloud.converge()
        self.meaning.ports, self.meaning.groups, self.meaning.address_groups = (
            {each["id"]: each for each in api.list(kind)}
            for kind in ("port", "security_group", "address_group")
        )

    def without_ids(self, rule):
        """An order that is the same in every run."""
        names = {group.id: number for number, group in enumerate([*self.groups, self.offices])}
        varying = ("id", "created_at", "updated_at")
        return [
            str(names.get(value, value))
            for key, value in rule.items()
            if key not in varying and key != "tags"
        ]

    def packet(self, sender, receiver, flooded):
        pick, version = self.random.choice, self.random.choice((4, 6))
        # Conntrack may tell these apart by their addresses alone, so they go one way only.
        portless = (GRE, SCTP) if sender.ip < receiver.ip else ()
        protocol = pick((TCP, UDP, UDP, ICMPV4 if version == 4 else ICMPV6, *portless))
        numbers = next(self.client_ports), pick(SERVICES)
        if protocol in (ICMPV4, ICMPV6):
            numbers = pick(ICMP_TYPES[version]), pick((0, 0, 1))
        destination = EVERYONE[version] if flooded else end(receiver, version)
        return Packet(end(sender, version)[1], destination[1], protocol, *numbers)

    def compare(self, sender, receiver, packets):
        """Returns how many packets passed, and how many did not."""
        groups = {address: mac for mac, address in EVERYONE.values()}
        frames, expected = {}, set()
        for number, packet in enumerate(packets):
            destination = groups.get(packet.destination, receiver.mac), packet.destination
            frames[number, packet] = opening(
                (sender.mac, packet.source), destination, packet.protocol, packet.first, packet.second
            )
            if self.meaning.delivers(sender.port.id, receiver.port.id, packet, packet.destination in groups):
                expected.add((number, packet))
        assert arrivals(sender, receiver, frames) == expected, self.meaning
        return Counter(passed=len(expected), dropped=len(frames) - len(expected))


@pytest.mark.parametrize("seed", [1, 2])
def test_the_switch_agrees_with_the_meaning_of_the_rules(cloud, seed):
    world, verdicts, earlier = World(cloud, seed), Counter(), {}
    pairs = list(itertools.permutations(world.guests, 2))

    for _ in range(ROUNDS):
        world.change()
        # The last round's conversations go on under the new rules, from both ends.
        for (client, server), packets in earlier.items():
            verdicts += world.compare(server, client, [packet.reply() for packet in packets])
            verdicts += world.compare(client, server, packets)
        earlier = {}
        for sender, receiver in world.random.sample(pairs, 6):
            unicast = [world.packet(sender, receiver, flooded=False) for _ in range(20)]
            floods = [world.packet(sender, receiver, flooded=True) for _ in range(5)]
            verdicts += world.compare(sender, receiver, unicast + floods)
            earlier[sender, receiver] = [packet for packet in unicast if packet.protocol == UDP]

    print(verdicts)
    assert min(verdicts["passed"], verdicts["dropped"]) > 200
