"""The veth pairs by which moved instances go on using the Linux Bridge agent's networks."""

import re
import shutil

from controller.apps.nodes.moving.host import SHORT_ID, Host, ip, run, vsctl
from controller.apps.nodes.moving.plan import Plan
from controller.pipeline.old_bridges import JOIN_PREFIX

_INNER_PREFIX = "lbb"
_OUTER = re.compile(JOIN_PREFIX + SHORT_ID)
# The rules for taps come earlier in it, and decide.
_FORWARD_CHAIN = "neutron-linuxbri-FORWARD"


def ends(bridge: str) -> tuple[str, str]:
    """On the Linux bridge, and on br-int."""
    return _INNER_PREFIX + bridge[3:], JOIN_PREFIX + bridge[3:]


def is_whole(host: Host, bridge: str) -> bool:
    outer = ends(bridge)[1]
    return outer in host.plugged and outer in host.links and host.links[outer].is_up


def make(host: Host, bridge: str, network_id: str) -> None:
    inner, outer = ends(bridge)
    _let_through()
    host.make_veth(bridge, inner, outer, host.links[bridge].mtu)
    vsctl(
        f"--may-exist add-port {host.bridge} {outer}",
        f"set Interface {outer} external_ids:iface-id={network_id}",
    )


def add_removal(plan: Plan, host: Host) -> None:
    if joins := outer_ends(host):
        plan.add(f"Remove {', '.join(joins)}", _remove, host, joins)


def outer_ends(host: Host) -> list[str]:
    return sorted(filter(_OUTER.fullmatch, host.links.keys() | host.plugged))


def _remove(host: Host, joins: list[str]) -> None:
    vsctl(*(f"--if-exists del-port {name}" for name in joins))
    ip(*(f"link delete {name}" for name in joins if name in host.links))


def _let_through() -> None:
    """The agent accepts only its own taps' frames, and the host's policy may drop the rest."""
    for program in filter(shutil.which, ("iptables", "ip6tables")):
        if run(program, "--wait", "--list-rules", _FORWARD_CHAIN, check=False).returncode:
            continue  # the agent filtered nothing
        for way in ("in", "out"):
            rule = (
                f"{_FORWARD_CHAIN} -m physdev --physdev-{way} {_INNER_PREFIX}+ --physdev-is-bridged -j ACCEPT"
            )
            if run(program, "--wait", "--check", *rule.split(), check=False).returncode:
                run(program, "--wait", "--append", *rule.split())
