"""The health checks that haproxy cannot make, as the shim's prober is given them."""

from dataclasses import dataclass

from controller.apps.loadbalancer.model import Tree

DAEMON = "probes"
TYPES = ("UDP-CONNECT", "PING")
# Where haproxy asks for its verdicts, on the namespace's loopback.
AGENT_PORT = 1025


@dataclass(frozen=True, slots=True)
class Check:
    member_id: str
    address: str
    port: int
    delay: int
    timeout: int
    rise: int
    fall: int
    by_ping: bool


@dataclass(frozen=True, slots=True)
class Probes:
    checks: tuple[Check, ...]
    agent_port: int = AGENT_PORT


def checks(tree: Tree) -> tuple[Check, ...]:
    pools = {pool.id: pool for listener in tree.open_listeners() for pool in tree.pools_behind(listener)}
    return tuple(
        Check(
            member.id,
            member.monitor_address or member.address,
            member.monitor_port or member.protocol_port,
            monitor.delay,
            monitor.timeout,
            monitor.max_retries,
            monitor.max_retries_down,
            monitor.type == "PING",
        )
        for pool in pools.values()
        if (monitor := tree.working_monitor(pool)) and monitor.type in TYPES
        for member in tree.members[pool.id]
        if member.admin_state_up
    )
