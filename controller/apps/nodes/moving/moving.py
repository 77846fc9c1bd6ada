"""From the old bridges to br-int.

A tap is down whenever it is on neither, so its frames always meet the old filters or Baryon's.
"""

import time

import typer

from controller.apps.nodes.moving import joins, libvirt, undoing
from controller.apps.nodes.moving.cloud import Cloud
from controller.apps.nodes.moving.host import Host, Link, ip, labels, ofports, vsctl
from controller.apps.nodes.moving.plan import Plan
from controller.cli.output import Exit, fail, warn
from controller.model.port import COMPUTE_OWNER_PREFIX

# Few, because each waits for the flows of all.
_TAPS_AT_ONCE = 8
_POLL_SECONDS = 0.05


def plan(host: Host, force: bool, timeout: float) -> Plan:
    cloud = Cloud(host)
    plan = Plan(f"The instances of {cloud.node['name']} are on {host.bridge}.")
    cloud.check_node(plan)
    taps, plan.left = movable_taps(host, cloud)
    pending = [tap for tap in taps if not host.is_moved(tap)]
    bridges = sorted({host.homes[tap].bridge for tap in taps if not host.homes[tap].is_hybrid})
    if cloud.gateways and not force and any(not host.homes[tap].is_hybrid for tap in pending):
        plan.refusals.append(
            f"{cloud.gateways[0]} is a gateway node, so moved instances would not reach unmoved hosts or "
            "Neutron's routers. If those still serve, run: baryon node set NAME --no-gateway --force. "
            "If not, add --force."
        )
    for device in (each for bridge in bridges for each in host.members(bridge)):
        if device.kind == "vxlan" and device.udp_port == host.udp_port:
            plan.refusals.append(
                f"{device.name} has UDP port {host.udp_port}. Give Baryon another vxlan_port."
            )
            break
    for bridge in bridges:
        if not joins.is_whole(host, bridge):
            plan.add(f"Join {bridge} to {host.bridge}", _join, host, cloud, bridge, timeout)
    libvirt.add_steps(plan, dict.fromkeys(taps))
    for start in range(0, len(pending), _TAPS_AT_ONCE):
        batch = pending[start : start + _TAPS_AT_ONCE]
        named = ", ".join(f"{tap} from {host.homes[tap].bridge}" for tap in batch)
        plan.add(f"Move {named}", _move, plan, host, cloud, batch, pending[start:], timeout)
    cloud.add_marks(plan, {tap: host.homes[tap].bridge for tap in taps})
    return plan


def movable_taps(host: Host, cloud: Cloud) -> tuple[list[str], list[str]]:
    """The instances' taps that can move or have, and why each other one cannot."""
    taps, left = [], []
    for link in sorted(host.links.values(), key=lambda each: each.name):
        is_instances = link.name in cloud.ports or (link.home and link.kind == "tun")
        if not is_instances or not (link.home or (link.master and link.name not in host.plugged)):
            continue
        if reason := _obstacle(host, cloud, link):
            left.append(f"{link.name} stays on {link.master or 'no bridge'}: {reason}.")
            cloud.staying.add(link.name)
        else:
            taps.append(link.name)
    return taps, left


def _obstacle(host: Host, cloud: Cloud, link: Link) -> str | None:
    port, name = cloud.ports.get(link.name), cloud.node["name"]
    if port is None:
        return f"Baryon has no such port bound to {name}. See the import's report"
    if link.home is None:
        return "that is no bridge of Neutron's or Nova's making"
    if link.kind == "vlan" or any(
        each.kind == "vlan" and each.parent == link.name for each in host.links.values()
    ):
        return "it is in a trunk. Hard-reboot its instance after --finish --force"
    network = cloud.network_of(port)
    if (wire := network["provider:physical_network"]) and wire not in cloud.mappings:
        return f"{name} does not map {wire!r}. See: baryon node set {name} --bridge-mapping"
    if not link.home.is_hybrid and cloud.networks.get(link.home.bridge) is not network:
        return f"its port is on another network, {network['id']}"
    if not link.home.is_hybrid and link.home.bridge not in host.links:
        return f"{link.home.bridge} is gone"
    return None


def _join(host: Host, cloud: Cloud, bridge: str, timeout: float) -> None:
    """Its link comes up last, when Baryon's routers have fallen silent and the network's flows are here."""
    outer = joins.ends(bridge)[1]
    joins.make(host, bridge, cloud.networks[bridge]["id"])
    if _await_flows(host, [outer], timeout):
        fail(
            f"{outer} got no flows in {timeout:g} s. No further tap was moved. See: baryon status",
            Exit.FAILED,
        )
    ip(f"link set dev {outer} up")


def _move(plan: Plan, host: Host, cloud: Cloud, taps: list[str], pending: list[str], timeout: float) -> None:
    """`pending` are these taps and those of later steps."""
    try:
        # No tap goes down while the controller is away, or has a backlog that it can clear.
        cloud.converge(timeout)
        late = _plug(host, cloud, taps, timeout)
        if late == taps:
            fail(f"{late[0]} got no flows in {timeout:g} s. See: baryon status", Exit.FAILED)
    except typer.Exit:
        _take_back(host, taps, pending)
        warn("The last step was undone. Run this again.")
        raise
    if late:
        _take_back(host, late, late)
        cloud.staying.update(late)
    for tap in late:
        plan.left.append(
            f"{tap} got no flows in {timeout:g} s, and did not move. "
            f"See: openstack port show {cloud.ports[tap]['id']}"
        )
    # While a qbr exists, os-vif unplugs that and not the tap.
    hybrid = [tap[3:] for tap in taps if host.homes[tap].is_hybrid and tap not in late]
    remains = (name for each in hybrid for name in (f"qvo{each}", f"qbr{each}"))
    ip(*(f"link delete {name}" for name in remains if name in host.links))


def _take_back(host: Host, taps: list[str], pending: list[str]) -> None:
    """Any of them may be untouched, or gone with an instance that has stopped."""
    now = Host()
    undoing.put_back(now, [tap for tap in taps if tap in now.links and now.links[tap].came_from])
    vsctl(*(f"--if-exists del-port {tap}" for tap in taps if tap not in now.links))
    libvirt.correct({tap: host.homes[tap].bridge for tap in pending})


def _plug(host: Host, cloud: Cloud, taps: list[str], timeout: float) -> list[str]:
    """Returns those that got no flows."""
    plug = []
    for tap in taps:
        port = cloud.ports[tap]
        server = port["device_id"] if port["device_owner"].startswith(COMPUTE_OWNER_PREFIX) else ""
        settings = labels(port["id"], port["mac_address"], server if _is_word(server) else "")
        plug += [f"--may-exist add-port {host.bridge} {tap}", f"set Interface {tap} {settings}"]
    ip(
        *(f"link set dev {tap} alias {host.homes[tap].alias}" for tap in taps),
        *(f"link set dev {tap} down" for tap in taps),
        *(f"link set dev {tap} nomaster" for tap in taps if host.links[tap].master == host.homes[tap].bridge),
    )
    vsctl(*plug)
    ip(*(f"link set dev {tap} up" for tap in ofports(taps)))
    # A step later, so that the port is never unplugged and keeps its connections.
    hybrid = [tap[3:] for tap in taps if host.homes[tap].is_hybrid]
    vsctl(*(f"--if-exists del-port qvo{each}" for each in hybrid))
    enabled = [
        tap
        for tap in taps
        if cloud.ports[tap]["admin_state_up"] and cloud.network_of(cloud.ports[tap])["admin_state_up"]
    ]
    return _await_flows(host, enabled, timeout)


def _is_word(text: str) -> bool:
    return text.isascii() and text.replace("-", "").isalnum()


def _await_flows(host: Host, interfaces: list[str], timeout: float) -> list[str]:
    """Returns those that got none."""
    deadline = time.monotonic() + timeout
    while (late := host.lacks_flows(interfaces)) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    return late
