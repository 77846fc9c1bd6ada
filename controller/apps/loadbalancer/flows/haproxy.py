"""A load balancer as haproxy's configuration.

Sections and servers are named by id. No name or description is ever written. Other texts are escaped, or have
the narrow forms of values.py.
"""

import hashlib
from collections.abc import Iterator

from controller.apps.loadbalancer.flows import l7, probes, tls
from controller.apps.loadbalancer.flows.text import Files, owned
from controller.apps.loadbalancer.flows.tls import Secret
from controller.apps.loadbalancer.model import HealthMonitor, Listener, Member, Pool, TlsEnd, Tree
from controller.pipeline.program import View

DAEMON = "haproxy"
# Further fields of the shim's message.
_FILES, WAITS = "haproxy_files", "haproxy_waits"
# An empty backend is named by this and a digest of the rest, so haproxy's statistics say which file it runs.
STAMP = "config:"
RETRIES = 3

# On a reload the old process hands its stick tables to the new one, as its local peer.
_PREAMBLE = f"""\
global
  localpeer self
  max-spread-checks 500ms
peers handover
  peer self 127.0.0.1:1024
defaults
  retries {RETRIES}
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
    "X-Forwarded-Proto": "http-request set-header X-Forwarded-Proto %[ssl_fc,iif(https,http)]",
} | {name: f"http-request set-header {name} {sample}" for name, sample in tls.HEADER_SAMPLES.items()}
_PROXY_OPTIONS = {"PROXY": "send-proxy", "PROXYV2": "send-proxy-v2"}
_HIGHEST_NUMBER = 2**31 - 1
_TABLE_KEYS = {"SOURCE_IP": "ipv6", "APP_COOKIE": "binary len 20"}


def instructions(view: View, tree: Tree) -> dict[str, object]:
    """What the shim is told. Until Barbican has answered, it leaves a running haproxy as it is."""
    names = (name.file for end in _tls_ends(tree) for name in end.secrets)
    secrets = {name: view.get(Secret, name) for name in names}
    files = Files({name: secret.pem if secret else "" for name, secret in secrets.items()})
    return {DAEMON: configuration(tree, files), _FILES: files, WAITS: not all(secrets.values())}


def unread_secrets(view: View, tree: Tree) -> dict[str, str]:
    """By listener or pool, why one of its secrets could not be read."""
    secrets = ((end, view.get(Secret, name.file)) for end in _tls_ends(tree) for name in end.secrets)
    return {end.id: secret.problem for end, secret in secrets if secret and secret.problem}


def _tls_ends(tree: Tree) -> Iterator[TlsEnd]:
    for listener in tree.open_listeners():
        yield listener
        yield from (pool for pool in tree.pools_behind(listener) if pool.tls_enabled)


def configuration(tree: Tree, files: Files) -> str:
    """It adds what it refers to to `files`, but for secrets."""
    sections = [_stick_table(pool) for pool in tree.pools.values()]
    backends = {}
    for listener in tree.open_listeners():
        if not tree.in_flows(listener):
            sections.append(_frontend(tree, listener, files))
        for pool in tree.pools_behind(listener) if _has_work(tree, listener) else ():
            backends[backend_name(listener, pool)] = _backend(tree, listener, pool)
    sections += backends.values()
    text = _PREAMBLE + "".join("\n  ".join(lines) + "\n" for lines in map(list, sections) if lines)
    return f"{text}backend {STAMP}{hashlib.sha256(text.encode()).hexdigest()[:16]}\n"


def is_needed(tree: Tree) -> bool:
    return not tree.listeners or any(_has_work(tree, listener) for listener in tree.listeners)


def _has_work(tree: Tree, listener: Listener) -> bool:
    """For a listener in flows, it may still check the members."""
    monitor = (pool := tree.pool_behind(listener)) and tree.working_monitor(pool)
    return not tree.in_flows(listener) or bool(monitor and monitor.type not in probes.TYPES)


def stamp_of(config: str) -> str:
    return config.rsplit(maxsplit=1)[1]


def backend_name(listener: Listener, pool: Pool) -> str:
    """Listeners share a pool's servers and their checks, unless they differ in a backend's settings."""
    mode = "http" if _speaks_http(listener, pool) else "tcp"
    return f"{pool.id}:{mode}:{listener.timeout_member_connect}:{listener.timeout_member_data}"


def _speaks_http(listener: Listener, pool: Pool | None) -> bool:
    return listener.reads_http or listener.protocol == "PROMETHEUS" or bool(pool and pool.protocol == "HTTP")


def _stick_table(pool: Pool) -> Iterator[str]:
    """It is the pool's, so a client keeps its member through every listener."""
    if pool.session_persistence and (key := _TABLE_KEYS.get(pool.session_persistence.type)):
        yield f"backend {pool.id}"
        yield f"stick-table type {key} size 10k peers handover"


def _frontend(tree: Tree, listener: Listener, files: Files) -> Iterator[str]:
    pool = tree.pool_behind(listener)
    yield f"frontend {listener.id}"
    bind = f"bind {','.join(_endpoint(vip, listener.protocol_port) for vip in tree.balancer.addresses)}"
    if listener.terminates_tls:
        bind = owned(" ".join((bind, *tls.bind_options(listener, files))), listener.id, "disabled")
    yield bind
    if _speaks_http(listener, pool):
        yield "mode http"
        yield "option idle-close-on-response"  # or a reload would close idle keep-alive connections
    if listener.connection_limit > 0:
        yield f"maxconn {listener.connection_limit}"
    yield f"timeout client {listener.timeout_client_data}"
    if listener.allowed_cidrs:
        yield from (f"acl allowed src {cidr}" for cidr in listener.allowed_cidrs)
        yield "tcp-request connection reject unless allowed"
    if listener.timeout_tcp_inspect:
        yield f"tcp-request inspect-delay {listener.timeout_tcp_inspect}"
    if any(each.lb_algorithm == "SOURCE_IP_PORT" for each in tree.pools_behind(listener)):
        yield "tcp-request session set-var(sess.port) src_port"
    if listener.protocol == "PROMETHEUS":
        yield "http-request use-service prometheus-exporter if { path /metrics }"
    yield from tls.strict_transport(listener)
    yield from (rule for name, rule in _HEADER_RULES.items() if listener.insert_headers.get(name) == "true")
    yield from _policies(tree, listener, files)
    if pool:
        yield f"default_backend {backend_name(listener, pool)}"


def _policies(tree: Tree, listener: Listener, files: Files) -> Iterator[str]:
    policies = sorted(tree.working_policies(listener), key=lambda each: l7.PRECEDENCE[each[0].action])
    for policy, rules in policies:
        yield from l7.tests(policy, rules, files)
    for policy, rules in policies:
        pool = tree.pools.get(policy.redirect_pool_id or "")
        yield l7.action(policy, rules, backend_name(listener, pool) if pool else "")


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
    encryption = list(tls.server_options(pool)) if pool.tls_enabled else []
    for member in tree.members[pool.id]:
        if member.admin_state_up:
            line = " ".join((*_server(member, numbers[member.key], pool, monitor), *encryption))
            yield owned(line, pool.id) if encryption else line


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
    if monitor and monitor.type in probes.TYPES:
        yield f"agent-check agent-addr 127.0.0.1 agent-port {probes.AGENT_PORT} agent-send {member.id}"
        yield f"agent-inter {min(monitor.delay, 5)}s"
    elif monitor:
        yield f"check inter {monitor.delay}s rise {monitor.max_retries} fall {monitor.max_retries_down}"
        if monitor.type in ("HTTPS", "TLS-HELLO"):
            yield "check-ssl" if pool.tls_enabled else "check-ssl verify none"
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
