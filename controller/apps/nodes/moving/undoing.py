"""From br-int back to the old bridges, whose iptables and ebtables rules were never touched."""

from controller.apps.nodes.moving import joins, libvirt
from controller.apps.nodes.moving.cloud import Cloud
from controller.apps.nodes.moving.host import Host, ip, vsctl
from controller.apps.nodes.moving.plan import Plan


def plan(host: Host, force: bool) -> Plan:
    """With `force`, it needs no controller."""
    plan = Plan("The instances are on their old bridges.")
    cloud = None if force else Cloud(host)
    taps = sorted(name for name, link in host.links.items() if link.came_from)
    for tap in taps:
        home = host.homes[tap]
        if not home.is_hybrid and home.bridge not in host.links:
            plan.refusals.append(f"{home.bridge}, where {tap} was, is gone.")
    if cloud and cloud.gateways and any(not host.homes[tap].is_hybrid for tap in taps):
        plan.refusals.append(
            f"{cloud.gateways[0]} is a gateway node, so the other nodes no longer send to the old bridges. "
            "Add --force to go back all the same."
        )
    # On a Linux Bridge host, br-int has no tap but an instance's.
    others = sorted(each for each in host.plugged - set(taps) if host.network_bridges and each[:3] == "tap")
    if not force and (stranded := [each for each in others if each in host.links]):
        plan.refusals.append(
            f"{stranded[0]} has no old bridge to go back to: it is new, or --finish has begun. "
            "Run --finish, or add --force to cut it off."
        )
    if cloud:  # first, so that no network node takes a half-undone host for a moved one
        cloud.add_marks(plan, dict.fromkeys(host.homes))
    for tap in taps:
        plan.add(f"Put {tap} back on {host.homes[tap].bridge}", put_back, host, [tap])
    for tap in (each for each in others if each not in host.links):
        # Or the switch would take it from its bridge when the instance next starts.
        plan.add(f"Forget {tap}, whose instance has stopped", vsctl, f"del-port {tap}")
    libvirt.add_steps(plan, {tap: home.bridge for tap, home in host.homes.items()})
    joins.add_removal(plan, host)
    return plan


def put_back(host: Host, taps: list[str]) -> None:
    for tap in taps:
        home = host.homes[tap]
        if home.is_hybrid:
            _make_hybrid_plug(host, tap)
        join = f"link set dev {tap} master {home.bridge}"
        # The userspace datapath may write back an old `up` as it lets go, but allows a bridge beside it.
        ip(f"link set dev {tap} down", *([join] if host.is_userspace else []))
        vsctl(f"--if-exists del-port {tap}")
        ip(join, f"link set dev {tap} {home.state}", f'link set dev {tap} alias ""')


def _make_hybrid_plug(host: Host, tap: str) -> None:
    """As os-vif makes it."""
    bridge, inner, outer = (prefix + tap[3:] for prefix in ("qbr", "qvb", "qvo"))
    mtu = host.links[tap].mtu
    if bridge not in host.links:
        ip(f"link add {bridge} mtu {mtu} type bridge ageing_time 0 forward_delay 0")
    ip(f"link set dev {bridge} addrgenmode none", f"link set dev {bridge} up")
    host.make_veth(bridge, inner, outer, mtu)
    ip(f"link set dev {outer} up")
    if outer not in host.plugged:
        vsctl(f"add-port {host.bridge} {outer}", f"set Interface {outer} {host.labels(tap)}")
