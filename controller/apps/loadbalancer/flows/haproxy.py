"""A load balancer as haproxy's configuration.

Sections and servers are named by id. No name or description is ever written, and the few texts that are
have the narrow forms of values.py.
"""

import hashlib
from collections.abc import Iterator

from controller.apps.loadbalancer.model import HealthMonitor, Listener, Member, Pool, Tree

DAEMON = "haproxy"
# An empty backend is named by this and a digest of the rest, so haproxy's statistics say which file it runs.
STAMP = "config:"

# On a reload the old process hands its stick tables to the new one, as its local peer.
_PREAMBLE = """\
global
  localpeer self
  max-spread-checks 500ms
peers handover
  peer self 127.0.0.1:1024
defaults
  retries 3
  option redispatch 1
  option allbackups
"""
_BALANCE = {
    "ROUND_ROBIN": "roundrobin",
    "LEAST_CONNECTIONS": "leastconn",
    "SOURCE_IP": "source",
    "SOURCE_IP_PORT": "hash src,concat(:,sess.port)",
}
_HEADER_RULES = {
    "X-Forwarded-For": "option forwardfor",
    "X-Forwarded-Port": "http-request set-header X-Forwarded-Port %[dst_port]",
    "X-Forwarded-Proto": "http-request set-header X-Forwarded-Proto http",
}
_PROXY_OPTIONS = {"PROXY": "send-proxy", "PROXYV2": "send-proxy-v2"}
_HIGHEST_NUMBER = 2**31 - 1
_TABLE_KEYS = {"SOURCE_IP": "ipv6", "APP_COOKIE": "binary len 20"}


def configuration(tree: Tree) -> str:
    sections = [_stick_table(pool) for pool in tree.pools.values()]
    backends = {}
    for listener in tree.open_listeners():
        sections.append(_frontend(tree, listener))
        if pool := tree.pool_behind(listener):
            backends[backend_name(listener, pool)] = _backend(tree, listener, pool)
    sections += backends.values()
    text = _PREAMBLE + "".join("\n  ".join(lines) + "\n" for lines in map(list, sections) if lines)
    return f"{text}backend {STAMP}{hashlib.sha256(text.encode()).hexdigest()[:16]}\n"


def stamp_of(config: str) -> str:
    return config.rsplit(maxsplit=1)[1]


def backend_name(listener: Listener, pool: Pool) -> str:
    """Listeners share a pool's servers and their checks, unless they differ in a backend's settings."""
    mode = "http" if _speaks_http(listener, pool) else "tcp"
    return f"{pool.id}:{mode}:{listener.timeout_member_connect}:{listener.timeout_member_data}"


def _speaks_http(listener: Listener, pool: Pool | None) -> bool:
    return listener.protocol == "HTTP" or (pool is not None and pool.protocol == "HTTP")


def _stick_table(pool: Pool) -> Iterator[str]:
    """It is the pool's, so a client keeps its member through every listener."""
    if pool.session_persistence and (key := _TABLE_KEYS.get(pool.session_persistence.type)):
        yield f"backend {pool.id}"
        yield f"stick-table type {key} size 10k peers handover"


def _frontend(tree: Tree, listener: Listener) -> Iterator[str]:
    pool = tree.pool_behind(listener)
    yield f"frontend {listener.id}"
    yield from (f"bind {_endpoint(vip, listener.protocol_port)}" for vip in tree.balancer.addresses)
    if _speaks_http(listener, pool):
        yield "mode http"
        yield "option idle-close-on-response"  # or a reload would close idle keep-alive connections
    if listener.connection_limit > 0:
        yield f"maxconn {listener.connection_limit}"
    yield f"timeout client {listener.timeout_client_data}"
    if listener.allowed_cidrs:
        yield from (f"acl allowed src {cidr}" for cidr in listener.allowed_cidrs)
        yield "tcp-request connection reject unless allowed"
    yield from (rule for name, rule in _HEADER_RULES.items() if listener.insert_headers.get(name) == "true")
    if pool:
        if pool.lb_algorithm == "SOURCE_IP_PORT":
            yield "tcp-request session set-var(sess.port) src_port"
        yield f"default_backend {backend_name(listener, pool)}"


def _backend(tree: Tree, listener: Listener, pool: Pool) -> Iterator[str]:
    yield f"backend {backend_name(listener, pool)}"
    if _speaks_http(listener, pool):
        yield "mode http"
    yield f"timeout connect {listener.timeout_member_connect}"
    yield f"timeout server {listener.timeout_member_data}"
    yield f"balance {_BALANCE[pool.lb_algorithm]}"
    if pool.lb_algorithm.startswith("SOURCE_IP"):
        yield "hash-type consistent"
    yield from _persistence(pool)
    if monitor := tree.working_monitor(pool):
        yield f"timeout check {monitor.timeout}s"
        if monitor.url_path:
            yield from _http_check(monitor, tree.balancer.vip_address)
    numbers = _server_numbers(tree.members[pool.id])
    for member in tree.members[pool.id]:
        if member.admin_state_up:
            yield " ".join(_server(member, numbers[member.key], pool, monitor))


def _server_numbers(members: list[Member]) -> dict[int, int]:
    """By key. Source hashing goes by the number, so it must not shift when another member leaves."""
    keys: dict[int, int] = {}
    for key in sorted(member.key for member in members):
        number = (key - 1) % _HIGHEST_NUMBER + 1
        while number in keys:
            number = number % _HIGHEST_NUMBER + 1
        keys[number] = key
    return {key: number for number, key in keys.items()}


def _persistence(pool: Pool) -> Iterator[str]:
    if (persistence := pool.session_persistence) is None:
        return
    if persistence.type == "SOURCE_IP":
        yield f"stick on src table {pool.id}"
    elif persistence.type == "HTTP_COOKIE":
        yield "cookie SRV insert indirect nocache"
    else:
        # Hashed, because long cookies often start alike.
        yield f"stick store-response res.cook({persistence.cookie_name}),sha1 table {pool.id}"
        yield f"stick match req.cook({persistence.cookie_name}),sha1 table {pool.id}"


def _http_check(monitor: HealthMonitor, vip: str) -> Iterator[str]:
    request = f"meth {monitor.http_method} uri '{monitor.url_path}' ver HTTP/{monitor.http_version:.1f}"
    yield "option httpchk"
    yield f"http-check send {request} hdr Host {monitor.domain_name or _host(vip)}"
    yield f"http-check expect status {monitor.expected_codes}"


def _server(member: Member, number: int, pool: Pool, monitor: HealthMonitor | None) -> Iterator[str]:
    yield f"server {member.id} {_endpoint(member.address, member.protocol_port)} id {number}"
    yield f"weight {member.weight}"
    if member.backup:
        yield "backup"
    if pool.session_persistence and pool.session_persistence.type == "HTTP_COOKIE":
        yield f"cookie {member.id}"
    if pool.protocol in _PROXY_OPTIONS:
        yield _PROXY_OPTIONS[pool.protocol]
    if monitor:
        yield f"check inter {monitor.delay}s rise {monitor.max_retries} fall {monitor.max_retries_down}"
        if monitor.type in ("HTTPS", "TLS-HELLO"):
            yield "check-ssl verify none"
            if monitor.domain_name:
                yield f"check-sni {monitor.domain_name}"
        if member.monitor_address:
            yield f"addr {_endpoint(member.monitor_address, member.monitor_port or member.protocol_port)}"
        if member.monitor_port:
            yield f"port {member.monitor_port}"


def _host(address: str) -> str:
    return f"[{address}]" if ":" in address else address


def _endpoint(address: str, port: int) -> str:
    return f"{_host(address)}:{port}"
