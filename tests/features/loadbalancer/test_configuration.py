"""haproxy itself judges the file of any load balancer that the API would take."""

import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

from controller.apps.loadbalancer.flows.haproxy import configuration
from controller.apps.loadbalancer.flows.text import Files
from controller.apps.loadbalancer.model import HealthMonitor, Listener, LoadBalancer, Member, Pool, Tree
from controller.apps.loadbalancer.values import HEADERS, Persistence, Vip
from controller.lab.processes import environment

TYPED = "typed\n  by a tenant"
COMMON = {"name": TYPED, "description": TYPED, "tags": (TYPED,)}
PART = COMMON | {"loadbalancer_id": "lb"}
ADDRESSES = st.sampled_from(["10.0.0.5", "2001:db8::5"])
PORTS = st.integers(1, 65535)
TIMEOUTS = st.sampled_from([0, 1, 2**31 - 1])
PERSISTENCE = [None, Persistence("SOURCE_IP"), Persistence("HTTP_COOKIE"), Persistence("APP_COOKIE", "a.b-c")]


@st.composite
def trees(draw):
    def pick(*choices):
        return draw(st.sampled_from(choices))

    protocol, pool_protocol = pick(
        ("HTTP", "HTTP"), ("HTTP", "PROXY"), ("TCP", "HTTP"), ("TCP", "PROXYV2"), ("HTTPS", "HTTPS")
    )
    pool = Pool(
        id="pool",
        protocol=pool_protocol,
        lb_algorithm=pick("ROUND_ROBIN", "LEAST_CONNECTIONS", "SOURCE_IP", "SOURCE_IP_PORT"),
        session_persistence=pick(*PERSISTENCE[: 4 if "HTTP" in (protocol, pool_protocol) else 2]),
        **PART,
    )
    listeners = [
        Listener(
            id=f"listener{port}",
            protocol=protocol,
            protocol_port=port,
            default_pool_id=pick("pool", "pool", None),
            connection_limit=pick(-1, 1, 1_000_000),
            allowed_cidrs=pick((), ("10.0.0.0/8", "::/0")),
            insert_headers=dict.fromkeys(HEADERS, "true") if protocol == "HTTP" else {},
            timeout_client_data=draw(TIMEOUTS),
            timeout_member_connect=draw(TIMEOUTS),
            **PART,
        )
        for port in draw(st.sets(PORTS, max_size=3))
    ]
    members = [
        Member(
            id=f"member{key}",
            key=key,
            pool_id="pool",
            address=draw(ADDRESSES),
            protocol_port=draw(PORTS),
            weight=pick(0, 1, 256),
            backup=pick(False, True),
            monitor_address=draw(st.none() | ADDRESSES),
            monitor_port=draw(st.none() | PORTS),
            **PART,
        )
        for key in pick((1, 2), (), (1, 2**31 - 1, 2**31, 2**32 - 1, 2**63 - 1))
    ]
    monitor_type = pick("HTTP", "HTTPS", "TCP", "TLS-HELLO")
    request = {
        "http_method": "HEAD",
        "http_version": pick(1.0, 1.1),
        "url_path": "/._~!$&()*+,;=:@/?%-",
        "expected_codes": pick("200,204", "200-299"),
        "domain_name": pick(None, "site.test"),
    }
    timing = {"delay": pick(1, 86_400), "timeout": pick(1, 86_400), "max_retries": 10}
    monitor = HealthMonitor(
        id="monitor",
        pool_id="pool",
        type=monitor_type,
        **timing,
        **PART,
        **request if "HTTP" in monitor_type else {},
    )
    vip = dict.fromkeys(("vip_port_id", "vip_network_id", "vip_subnet_id"), "")
    first, second = draw(st.permutations(["10.0.0.9", "2001:db8::9"]))
    balancer = LoadBalancer(id="lb", vip_address=first, additional_vips=(Vip("", second),), **vip, **COMMON)
    return Tree(balancer, listeners, {"pool": pool}, {"pool": members}, pick({"pool": monitor}, {}), {}, {})


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(trees())
def test_haproxy_takes_every_configuration(tree):
    text = configuration(tree, Files())
    command = ["haproxy", "-c", "-f", "/dev/stdin"]
    check = subprocess.run(command, input=text, capture_output=True, text=True, env=environment({}))

    assert check.returncode == 0, check.stderr
    assert "tenant" not in text
