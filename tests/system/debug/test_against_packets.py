"""In random clouds, a trace's verdict is what real packets do."""

import random
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.asking import trace

OUTSIDE = "203.0.113.1"
TRAFFIC = ("icmp", "tcp/80", "tcp/22", "udp/5000")
EACH_WAY = 10


def random_rule(chance, groups):
    protocol, _, port = chance.choice(TRAFFIC).partition("/")
    version = chance.choice((4, 4, 6))
    rule = {"direction": chance.choice(("ingress", "ingress", "egress")), "ethertype": f"IPv{version}"}
    if chance.random() < 0.8:
        rule["protocol"] = protocol
        rule |= {"port_range_min": int(port) - 3, "port_range_max": int(port)} if port else {}
    prefix = chance.choice(("10.0.0.0/23", "203.0.113.0/24")) if version == 4 else "fd00:1::/64"
    return rule | chance.choice(
        ({}, {}, {"remote_group_id": chance.choice(groups).id}, {"remote_ip_prefix": prefix})
    )


def random_cloud(cloud, chance):
    """Each guest, with the addresses that it can be called by."""
    own, public = {"project_id": "random"}, cloud.public()
    segments = [
        {"type": "vxlan"},
        {"type": "gre"},
        {"type": "geneve"},
        {"type": "vlan", "physnet": "physnet1", "segment": 150},
    ]
    networks = [
        cloud.network(f"10.0.{number}.0/24", f"fd00:{number}::/64", **segment, **own)
        for number, segment in enumerate(chance.sample(segments, 3))
    ]
    routed = networks[: chance.choice((2, 3))]
    cloud.router(*routed, gateway=public)
    groups = [cloud.create("security_group", **own) for _ in range(2)] + [cloud.security_group(**own)]
    for group in groups:
        for rule in {str(each): each for each in (random_rule(chance, groups) for _ in range(5))}.values():
            if rule["direction"] == "ingress" or group is groups[-1]:
                cloud.create("security_group_rule", security_group_id=group.id, **rule)
    stateless = cloud.create("security_group", stateful=False, **own)
    cloud.rule(stateless, protocol=chance.choice(("icmp", "udp")))
    choices = [[each.id] for each in (*groups, stateless)] + [[groups[0].id, groups[2].id], None]

    addresses = {}
    for number, chosen in enumerate(chance.sample(choices, len(choices))):
        network = networks[number % len(networks)]
        security = {"security_groups": chosen} if chosen else {"port_security_enabled": False}
        guest = cloud.guest(network, on=chance.choice(("hv1", "hv2", "hv3")), **security)
        addresses[guest] = sorted(each["ip_address"] for each in guest.port["fixed_ips"])
        if network in routed and chance.random() < 0.5:
            addresses[guest].append(cloud.floating_ip(public, guest, fixed_ip_address=guest.ip).ip)
    return addresses


def gets_through(client, server, address, traffic):
    protocol, _, port = traffic.partition("/")
    if protocol == "icmp":
        return client.pings(address)
    return getattr(client, protocol)(server, int(port), address, size=100) is not None


@pytest.mark.parametrize("seed", [1, 2])
def test_a_trace_says_what_real_packets_do(cloud, seed):
    chance, outside = random.Random(seed), cloud.outside
    addresses = random_cloud(cloud, chance) | {outside: [OUTSIDE]}
    cases = [
        (client, server, address, traffic)
        for client in addresses
        for server in addresses
        for address in addresses[server]
        for traffic in TRAFFIC
        if client is not server and (client is not outside or address.startswith("203."))
    ]
    tried, dropped = Counter(), defaultdict(list)
    for client, server, address, traffic in chance.sample(cases, len(cases)):
        outcome = trace(cloud, OUTSIDE if client is outside else client.port.id, address, traffic)
        # The wire's far side is not Baryon's to know, and what strays there reaches nobody.
        delivered = outcome["delivered"] and (server is outside or "Delivered to port" in outcome["verdict"])
        if tried[delivered] < (3 * EACH_WAY if delivered else EACH_WAY):
            tried[delivered] += 1
            if delivered:
                assert gets_through(client, server, address, traffic), outcome
            else:
                dropped[server, traffic].append((client, address, outcome))
        if tried.total() == 4 * EACH_WAY:
            break
    assert min(tried[True], tried[False]) >= EACH_WAY

    def see_dropped(server, traffic):
        for client, address, outcome in dropped[server, traffic]:
            assert not gets_through(client, server, address, traffic), outcome

    # A drop takes a second to see, so those that need different listeners wait together.
    with ThreadPoolExecutor(len(dropped)) as pool:
        for seen in [pool.submit(see_dropped, *listener) for listener in dropped]:
            seen.result()
