"""Whatever the API accepts, the real dnsmasq, haproxy and `ip` accept, and it means what it said."""

import json
import random
import subprocess
from contextlib import suppress
from ipaddress import ip_address, ip_network
from itertools import product

import pytest

from baryon.v1.shim_pb2 import ShimDhcpOption
from controller.lab.api import ApiError
from controller.lab.guest import Guest
from controller.lab.plan import METADATA_ADDRESS
from controller.lab.waiting import wait_until
from controller.model.dhcp import ExtraDhcpOption
from node_shim.daemons.dhcp import _option_line
from tests.support.balancing import Balancer
from tests.support.dhcp import ask_ipv4, ask_ipv6

CIDRS = {
    4: ["10.0.0.0/24", "10.0.0.0/8", "100.64.0.0/28", "240.0.0.0/4", "1.0.0.0/29", "192.0.2.128/25"],
    6: ["2001:db8::/64", "2001:db8::/56", "2001:db8::/32", "fd00::/8", "2001:db8::100/120", "fec0::/63"],
}
ODD_HOPS = {
    4: ["0.0.0.0", "224.0.0.1", "127.0.0.1", "255.255.255.255", METADATA_ADDRESS, "198.51.100.1", "0.0.0.1"],
    6: ["::", "ff02::2", "::1", "fe80::1", "2001:db9::1", "::ffff:10.0.0.1", "::2"],
}
DESTINATIONS = {
    4: ["0.0.0.0/0", "172.16.0.0/12", "198.51.100.7/32", "224.0.0.0/4", "127.0.0.0/8", "128.0.0.0/1"],
    6: ["::/0", "2001:db9::/48", "2001:db9::7/128", "ff00::/8", "fe80::/64", "::1/128"],
}
NAMES = [
    "ignore",
    "infinite",
    "101",
    "5m",
    "0",
    "1w",
    "set",
    "a" * 63,
    "xn--0",
    "web.example",
    "localhost",
    "",
]
DOMAINS = ["", "example.", "1.example.", "local", "ignore.", "5m.", ".".join(["d" * 60] * 3)]
TEXTS = ["12b", "1:2", "10.0.0.1/8", "-", 'a,b "c" \\n #d', "tag:x,3", "\\", "é ü", "x" * 200, '"' * 200]


def packed(*addresses):
    return b"".join(ip_address(each).packed for each in addresses)


def labels(name):
    return b"".join(bytes([len(label)]) + label.encode() for label in name.split(".")) + b"\0"


# By IP version and code: values, each with the bytes that it means.
OPTIONS = {
    (4, 23): [("255", b"\xff"), ("300", None), ("-1", None)],
    (4, 2): [("-3600", (-3600).to_bytes(4, signed=True))],
    (4, 26): [("1300", (1300).to_bytes(2)), ("70000", None)],
    (4, 42): [("10.0.0.7; 10.0.0.8", packed("10.0.0.7", "10.0.0.8"))],
    (4, 43): [("01:04:de:ad:be:ef", b"\1\4\xde\xad\xbe\xef"), ("5", None)],
    (4, 119): [("101, a.example", labels("101") + labels("a.example"))],
    (4, 224): [("256", b"\1\0"), ("AB:cd", b"\xab\xcd"), *((text, text.encode()) for text in TEXTS)],
    (4, 17): [(text, text.encode()) for text in ("10.0.0.1", "12", "aa:bb", *TEXTS[:8])],
    (6, 31): [("[2001:db8::7],2001:db8::8", packed("2001:db8::7", "2001:db8::8"))],
    (6, 59): [(text, text.encode()) for text in ("tftp://[2001:db8::1]/a", *TEXTS)],
    (6, 999): [("00:11:22:33:44:55:66:77", bytes(range(0, 0x78, 0x11))), ("01:02", b"\1\2")],
}


def accepted(draw):
    """The first that the API takes."""
    for _ in range(50):
        with suppress(ApiError):
            return draw()
    raise AssertionError("the API takes none")


def draw_subnet(cloud, dice, network, version):
    block = ip_network(dice.choice(CIDRS[version]))
    hops = [*ODD_HOPS[version], *(str(block[at]) for at in (0, 1, 2, -1))]
    destinations = dice.sample([*DESTINATIONS[version], str(block)], dice.randint(0, 7))
    return cloud.subnet(
        network,
        str(block),
        enable_dhcp=True,
        gateway_ip=dice.choice([None, *hops]),
        host_routes=[{"destination": each, "nexthop": dice.choice(hops)} for each in destinations],
        dns_nameservers=dice.sample(hops[1:], dice.randint(1, 3)),
    )


def draw_port(cloud, dice, network, subnets):
    options = {key: dice.choice(OPTIONS[key]) for key in dice.sample(sorted(OPTIONS), 5)}
    asked = [{"ip_version": v, "opt_name": str(code), "opt_value": o[0]} for (v, code), o in options.items()]
    blocks = [ip_network(subnet["cidr"]) for subnet in subnets]
    addresses = [str(block[dice.choice([dice.randrange(block.num_addresses), 6, -2])]) for block in blocks]
    port = cloud.port(network, *addresses, on="hv3", dns_name=dice.choice(NAMES), extra_dhcp_opts=asked)
    return port, addresses, {key: meaning for key, (_, meaning) in options.items()}


def draw_listener(dice, balancer, number):
    def timeout():
        return dice.choice([0, 1, 2**31 - 1])

    protocols = ["TCP", "HTTP", "HTTPS"]
    pool = {
        "protocol": dice.choice([*protocols, "PROXY", "PROXYV2"]),
        "lb_algorithm": dice.choice(["LEAST_CONNECTIONS", "SOURCE_IP", "SOURCE_IP_PORT"]),
        "session_persistence": dice.choice(
            [{"type": "SOURCE_IP"}, {"type": "HTTP_COOKIE"}, {"type": "APP_COOKIE", "cookie_name": "-"}]
        ),
    }
    monitor = {"type": "HTTPS", "delay": 86_400, "timeout": 1, "max_retries": 1, "domain_name": "0-."}
    balancer.listen(
        number,
        {"address": "198.51.100.9", "protocol_port": 65535, "weight": dice.choice([0, 256])},
        protocol=dice.choice(protocols),
        pool=pool,
        monitor=dice.choice([None, monitor | {"url_path": "/%$(", "http_version": 1.1}]),
        allowed_cidrs=dice.choice([[], ["0.0.0.0/0"], ["224.0.0.0/4", "0.0.0.0/32"]]),
        timeout_client_data=timeout(),
        timeout_member_connect=timeout(),
        timeout_member_data=timeout(),
    )


def classless_routes(data):
    routes = {}
    while data:
        size = (data[0] + 7) // 8
        destination = ip_address(data[1 : 1 + size].ljust(4, b"\0"))
        routes[f"{destination}/{data[0]}"] = str(ip_address(data[1 + size : 5 + size]))
        data = data[5 + size :]
    return routes


def plug(cloud, port):
    """A guest with no address but its link-local one."""
    host = Guest(f"g{port.id[:8]}", cloud.node("hv3"), port.id)
    host.plug(port["mac_address"], 1400)
    return host


@pytest.mark.parametrize("seed", [0, 1, 2, 10])
def test_a_guest_gets_what_was_asked_for(cloud, services, seed):
    dice = random.Random(seed)
    network = accepted(lambda: cloud.network(dns_domain=dice.choice(DOMAINS)))
    domain = network["dns_domain"].rstrip(".") or "openstacklocal"
    four, six = (accepted(lambda v=v: draw_subnet(cloud, dice, network, v)) for v in (4, 6))
    balancer = Balancer(cloud, network)
    accepted(lambda: draw_listener(dice, balancer, dice.choice([1, 1024, 65535])))
    ports = [accepted(lambda: draw_port(cloud, dice, network, (four, six))) for _ in range(2)]
    hosts = [plug(cloud, port) for port, *_ in ports]
    cloud.converge()

    assert services.errors() == []
    for server in services.servers(network).values():
        enter = ("nsenter", "-n", "-t", services.pids(server)["namespace"], "ip", "-json")
        for subnet in (four, six):
            shown = subprocess.check_output(
                [*enter, f"-{subnet['ip_version']}", "route", "show", subnet["cidr"]]
            )
            assert [route["protocol"] for route in json.loads(shown)] == ["kernel"]
    routes = {"0.0.0.0/0": four["gateway_ip"]} if four["gateway_ip"] else {}
    routes |= {route["destination"]: route["nexthop"] for route in four["host_routes"]}
    router = routes.get("0.0.0.0/0", "0.0.0.0")
    for host, (port, addresses, options) in zip(hosts, ports, strict=True):
        assert cloud.status(port) == "ACTIVE"
        codes = {v: [code for version, code in options if version == v] for v in (4, 6)}
        address, got = ask_ipv4(host, port["mac_address"], [1, 3, 6, 12, 15, 121, *codes[4]])
        name = port["dns_name"].partition(".")[0] or f"host-{address.replace('.', '-')}"
        assert (address, got[12], got[15]) == (addresses[0], name.encode(), domain.encode())
        assert (got[1], int.from_bytes(got[51])) == (ip_network(four["cidr"]).netmask.packed, 86_400)
        assert got[6] == packed(*four["dns_nameservers"])
        assert got.get(3) == (None if router == "0.0.0.0" else packed(router))
        assert classless_routes(got[121]) == {f"{METADATA_ADDRESS}/32": str(ip_address(got[54]))} | routes
        wait_until(lambda h=host: h.run("ip", "-6", "address", "show", "eth0", "-tentative").stdout, "DAD")
        leased, got6 = ask_ipv6(host, port["mac_address"], [23, 24, *codes[6]])
        assert (leased, got6[24]) == ({addresses[1]}, labels(domain))
        assert got6[23] == packed(*six["dns_nameservers"])
        assert {key: {4: got, 6: got6}[key[0]].get(key[1], b"absent") for key in options} == options


def test_dnsmasq_takes_every_option_that_the_api_does():
    values = [
        "",
        "5",
        "-5",
        "999999999",
        "10.0.0.1",
        "::1",
        "10.0.0.0/8,0.0.0.0",
        "01:ab",
        "a.example",
        "a b",
    ]
    values += [",".join(f"{n:x}.{n}z" for n in range(40))[:255], "::1," * 63 + "::1", *TEXTS]
    lines = []
    for version, code, value in product((4, 6), range(256), values):
        with suppress(ValueError):
            option = ExtraDhcpOption(str(code), value, version)
            option.check_fit()
            served = option.parse()
            message = ShimDhcpOption(
                ip_version=version, name=str(code), values=served.values, text=served.text
            )
            lines += [_option_line(message, "port")] if option.is_served else []
    test = subprocess.run(
        ["dnsmasq", "--test", "-C-"], input="\n".join(lines), capture_output=True, text=True
    )

    assert len(lines) > 5000
    assert test.returncode == 0, (test.stderr, lines[int(test.stderr.split()[-3]) - 1])
