"""Random changes are asked about and then made. Real packets must show what was foretold, and no more."""

import itertools
import os
import random
import select
import socket
import time
from contextlib import ExitStack, suppress

import pytest

from controller.lab.waiting import PATIENCE, wait_until
from tests.features.firewall.support import allow, deny, firewall, policy
from tests.support.balancing import Balancer
from tests.support.what_if import Change, what_if

CHANGES = int(os.environ.get("BARYON_TEST_CHANGES", "6"))
SERVICES = ("tcp", 80), ("tcp", 81), ("udp", 53)
KINDS = {"tcp": socket.SOCK_STREAM, "udp": socket.SOCK_DGRAM}
PAIR, OUTSIDE = "10.0.0.200", "203.0.113.1"
ONE_WAY, BOTH_WAYS = 1, 2
# After all that should pass has, what should not gets this long too.
LINGER_SECONDS = 0.2


class Site:
    """It starts with nothing allowed, so all that passes later has been foretold."""

    def __init__(self, cloud):
        self.cloud, self.public = cloud, cloud.public()
        front = cloud.network("10.0.0.0/24")
        self.own = own = {"project_id": front["project_id"]}
        back = cloud.network("10.0.1.0/24", **own)
        self.subnets = [cloud.api.get("network", each.id)["subnets"][0] for each in (front, back)]
        self.router = cloud.router(front, back, gateway=self.public)
        self.groups = [cloud.security_group(**own) for _ in range(2)]
        cloud.security_group({"direction": "ingress", "remote_ip_prefix": OUTSIDE} | own, **own)
        self.addresses = cloud.create("address_group", **own)
        places = (front, "hv1", 0), (front, "hv2", 0), (front, "hv2", 1), (back, "hv3", 1), (back, "hv1", 1)
        self.guests = [cloud.guest(it, on=on, security_groups=[self.groups[n].id]) for it, on, n in places]
        self.guests[0].add_address(f"{PAIR}/32")
        self.floating, self.shared = (cloud.floating_ip(self.public, **own) for _ in range(2))
        self.balancer = Balancer(cloud, front)
        member = {"address": self.guests[2].ip, "protocol_port": 53}
        self.listener = self.balancer.listen(53, member, protocol="UDP")
        self.policy = rules = policy(cloud.api, [deny("tcp", "81") | own, allow() | own], **own)
        policies = {f"{way}_firewall_policy_id": rules.id for way in ("ingress", "egress")}
        self.firewall = firewall(cloud, [], **policies, **own)
        self.hosts = {each.port.id: each for each in self.guests} | {None: cloud.outside}
        self.servers, self._round_number = {}, 0
        for port_id, host in self.hosts.items():
            for address, (protocol, number) in itertools.product(self._held_by(host), SERVICES):
                self.servers[server := host.socket(KINDS[protocol], address, number)] = port_id
                if protocol == "tcp":
                    server.listen(1024)

    def _held_by(self, host):
        return [host.ip, PAIR] if host is self.guests[0] else [host.ip]

    def probes(self):
        """Each is a sender's port and address, the address that it calls, and a service."""
        floating = [self.floating.ip, self.shared.ip]
        inside = [*(each.ip for each in self.guests), PAIR, self.balancer.ip, OUTSIDE]
        for port_id, host in self.hosts.items():
            for source, target in itertools.product(self._held_by(host), floating + inside * bool(port_id)):
                if target not in self._held_by(host):
                    yield from ((port_id, source, target, service) for service in SERVICES)

    def measure(self, expected):
        """By probe and receiver, how well it passes. It tries until all that is expected has."""
        seen, deadline = {}, time.monotonic() + PATIENCE
        for host in self.hosts.values():
            host.forget_neighbours()  # or for a while it would send to a MAC that has lost its address
        self._round(seen)
        while (
            any(seen.get(key, 0) < level for key, level in expected.items()) and time.monotonic() < deadline
        ):
            self._round(seen)
        return seen

    def _round(self, seen):
        probes, self._round_number = list(self.probes()), self._round_number + 1
        with ExitStack() as opened:
            clients, accepted, heard = {}, {}, {}
            for number, (port_id, source, target, (protocol, port)) in enumerate(probes):
                with self.hosts[port_id].host.entered():
                    client = opened.enter_context(socket.socket(socket.AF_INET, KINDS[protocol]))
                client.setblocking(False)
                client.bind((source, 0))
                client.connect_ex((target, port))
                clients[client] = number
            unsent = set(clients)
            while any(
                ready := select.select([*clients, *self.servers, *accepted], unsent, [], LINGER_SECONDS)
            ):
                for client in ready[1]:
                    unsent.remove(client)
                    with suppress(OSError):
                        client.send(f"{self._round_number} {clients[client]}".encode())
                for each in ready[0]:
                    with suppress(OSError):
                        self._serve(each, opened, clients, accepted, heard)
                unsent &= clients.keys()
        for number, (receiver, level) in heard.items():
            receiver = self.balancer.port_id if probes[number][2] == self.balancer.ip else receiver
            # For a while a router goes on sending to the MAC of a pair that is gone.
            if receiver != probes[number][0] and (probes[number][2], level) != (PAIR, ONE_WAY):
                seen[probes[number], receiver] = max(level, seen.get((probes[number], receiver), 0))

    def _serve(self, ready, opened, clients, accepted, heard):
        if ready in clients:
            number = clients.pop(ready)
            if ready.recv(100):
                heard[number] = heard[number][0], BOTH_WAYS
        elif ready in self.servers and ready.type == socket.SOCK_STREAM:
            accepted[opened.enter_context(ready.accept()[0])] = self.servers[ready]
        else:
            receiver = accepted.pop(ready) if ready in accepted else self.servers[ready]
            message, sender = ready.recvfrom(100)
            if message and int(message.split()[0]) == self._round_number:
                heard[int(message.split()[1])] = receiver, ONE_WAY
                ready.sendto(message, sender) if sender else ready.send(message)

    def opening_changes(self):
        for group, direction in itertools.product(self.groups, ("egress", "ingress")):
            rule = {"direction": direction} | ({"protocol": "udp"} if direction == "ingress" else {})
            yield Change.create("security_group_rule", security_group_id=group.id, **rule, **self.own)

    def changes(self, chance):
        """One of each kind. Some will be refused."""
        api, pick, own = self.cloud.api, chance.choice, self.own
        guest, group, router = pick(self.guests), pick(self.groups), f"/v2.0/routers/{self.router.id}"
        remotes = [
            {},
            {"remote_group_id": pick(self.groups).id},
            {"remote_address_group_id": self.addresses.id},
        ]
        remotes += [{"remote_ip_prefix": pick([guest.ip, "10.0.0.0/24", "203.0.113.0/24", "10.0.0.0/8"])}]
        ports = [{}, {"port_range_min": 80, "port_range_max": pick([80, 90])}]
        rule = {
            "direction": pick(["ingress", "ingress", "egress"]),
            "protocol": "tcp",
            **pick(remotes),
            **pick(ports),
        }
        yield from [Change.create("security_group_rule", security_group_id=group.id, **rule, **own)] * 4
        for each in api.list("security_group_rule", security_group_id=group.id)[-1:]:
            yield Change("DELETE", f"/v2.0/security-group-rules/{each['id']}")
        yield Change.update(
            "port", guest.port.id, security_groups=[it.id for it in chance.sample(self.groups, pick([1, 2]))]
        )
        yield Change.update(
            "port", guest.port.id, admin_state_up=not api.get("port", guest.port.id)["admin_state_up"]
        )
        pairs = (
            [] if api.get("port", self.guests[0].port.id)["allowed_address_pairs"] else [{"ip_address": PAIR}]
        )
        yield Change.update("port", self.guests[0].port.id, allowed_address_pairs=pairs)
        verb = (
            "remove"
            if f"{guest.ip}/32" in api.get("address_group", self.addresses.id)["addresses"]
            else "add"
        )
        yield Change(
            "PUT", f"/v2.0/address-groups/{self.addresses.id}/{verb}_addresses", {"addresses": [guest.ip]}
        )
        interfaces = [each["id"] for each in api.list("port", device_id=self.router.id) if each["project_id"]]
        verb = "remove" if len(api.list("port", device_owner="network:router_interface")) == 2 else "add"
        yield Change("PUT", f"{router}/{verb}_router_interface", {"subnet_id": self.subnets[1]})
        now = api.get("router", self.router.id)
        gateway = None if now["external_gateway_info"] else {"network_id": self.public.id}
        yield Change.update("router", self.router.id, external_gateway_info=gateway)
        routes = [] if now["routes"] else [{"destination": f"{self.guests[3].ip}/32", "nexthop": "10.0.0.99"}]
        yield Change.update("router", self.router.id, routes=routes)
        yield Change.update(
            "floatingip", self.floating.id, port_id=pick([guest.port.id, guest.port.id, None])
        )
        forwardings = f"/v2.0/floatingips/{self.shared.id}/port_forwardings"
        protocol, outer, inner = pick([("tcp", 80, 81), ("tcp", 81, 81), ("udp", 53, 53)])
        forwarding = {"protocol": protocol, "external_port": outer, "internal_port": inner}
        forwarding |= {"internal_port_id": guest.port.id, "internal_ip_address": guest.ip}
        yield Change("POST", forwardings, {"port_forwarding": forwarding})
        for each in api.call("GET", forwardings)["port_forwardings"][:1]:
            yield Change("DELETE", f"{forwardings}/{each['id']}")
        guarded = pick([[], [guest.port.id], interfaces[:1]])
        yield Change(
            "PUT", f"/v2.0/fwaas/firewall_groups/{self.firewall.id}", {"firewall_group": {"ports": guarded}}
        )
        yield from self._firewall_changes(chance)
        listener = pick(
            [{"allowed_cidrs": pick([[], ["10.0.1.0/24"]])}, {"admin_state_up": pick([True, False])}]
        )
        yield Change("PUT", f"/v2/lbaas/listeners/{self.listener['id']}", {"listener": listener})

    def _firewall_changes(self, chance):
        rules = self.policy["firewall_rules"]
        listed = {"firewall_rules": chance.choice([rules, rules[::-1], rules[1:]])}
        yield Change("PUT", f"/v2.0/fwaas/firewall_policies/{self.policy.id}", {"firewall_policy": listed})
        ports = {"destination_port": chance.choice(["80", "81", "80:81"])}
        yield Change("PUT", f"/v2.0/fwaas/firewall_rules/{rules[0]}", {"firewall_rule": ports})


def names(item, end, port_id, address):
    is_outside = port_id is None and any(each["name"] == "the outside" for each in item[end])
    return is_outside or any(
        each["port_id"] == port_id and address in each["addresses"] for each in item[end]
    )


def covers(item, protocol, number):
    ranges = [
        each.partition("/")[2].split("-") for each in item["traffic"] if each.startswith(f"{protocol}/")
    ]
    return item["traffic"] == ["all"] or any(int(each[0]) <= number <= int(each[-1]) for each in ranges)


def foretold(site, before, answer):
    """And the probes left open: one way to the pair is not measured, so a gain in part may not show."""
    after, left_open = dict(before), set()
    has_pair = site.cloud.api.get("port", site.guests[0].port.id)["allowed_address_pairs"]
    for sign, item in [(-1, each) for each in answer["lost"]] + [(+1, each) for each in answer["gained"]]:
        for probe, receiver in itertools.product(site.probes(), [*site.hosts, site.balancer.port_id]):
            port_id, source, target, service = probe
            concerned = names(item, "sources", port_id, source) and names(item, "targets", receiver, target)
            if (
                concerned
                and covers(item, *service)
                and receiver != port_id
                and (receiver or target == OUTSIDE)
            ):
                if item["partial"] and target == PAIR and sign > 0:
                    left_open.add((probe, receiver))
                    continue
                step = ONE_WAY if item["partial"] and target != PAIR else BOTH_WAYS
                after[probe, receiver] = max(after.get((probe, receiver), 0) + sign * step, 0)
    return {
        key: level for key, level in after.items() if level and (has_pair or key[0][2] != PAIR)
    }, left_open


@pytest.mark.parametrize("seed", [int(os.environ.get("BARYON_TEST_SEED", "1"))])
def test_nothing_is_missed_and_nothing_invented(cloud, seed):
    site, chance, passing, counts = Site(cloud), random.Random(seed), {}, {"lost": 0, "gained": 0}
    later = (chance.choice(list(site.changes(chance))) for _ in range(CHANGES))
    for change in itertools.chain(site.opening_changes(), later):
        asked, made = what_if(cloud.api.http, change), change.send(cloud.api.http)
        if not made.is_success:
            assert (asked.status_code, asked.json()) == (made.status_code, made.json()), change
            continue
        site.balancer.settle()
        answer = asked.json()
        print(change[:3], *(each["text"] for each in answer["lost"] + answer["gained"]), sep="\n  ")
        assert not answer["unjudged"], change
        expected, left_open = foretold(site, passing, answer)
        passing = site.measure(expected)
        assert {key for key, _ in passing.items() ^ expected.items()} <= left_open, change
        counts = {kind: count + bool(answer[kind]) for kind, count in counts.items()}
    assert all(counts.values())


def test_lost_traffic_is_marked_if_it_is_flowing(cloud):
    public, network = cloud.public(name="public"), cloud.network("10.0.0.0/24")
    own = {"project_id": network["project_id"]}
    cloud.router(network, gateway=public)
    groups = [cloud.security_group({"direction": "egress"} | own, **own) for _ in range(2)]
    rules = [cloud.rule(each, protocol="icmp", **own) for each in groups]
    web = cloud.guest(network, name="web", security_groups=[groups[0].id])
    db = cloud.guest(network, name="db", security_groups=[groups[1].id])
    floating = cloud.floating_ip(
        public, cloud.guest(network, on="hv2", name="bare", port_security_enabled=False)
    )
    # The upstream router gets a flow once it is heard, which no convergence waits for.
    assert wait_until(lambda: cloud.outside.pings(floating.ip), "an answer")
    cloud.converge()
    tables = cloud.tables()

    def flowing(*changes):
        lost = what_if(cloud.api.http, *changes, listen=1).json()["lost"]
        assert lost
        pairs = (itertools.product(each["sources"], each["targets"]) for each in lost if each["flowing"])
        return {(source["name"], target["name"]) for each in pairs for source, target in each}

    no_pings = [Change.delete("security_group_rule", each.id) for each in rules]
    assert flowing(*no_pings) == set()
    with web.keeps_pinging(db.ip), cloud.outside.keeps_pinging(floating.ip):
        assert wait_until(lambda: flowing(*no_pings), "the pings") == {("web", "db")}
        unplugged = Change.update("floatingip", floating.id, port_id=None)
        marked = wait_until(lambda: flowing(unplugged), "the pings from outside")
        assert marked == {("other hosts on network public", f"bare at {floating.ip}")}
    cloud.converge()
    assert cloud.tables() == tables
