"""What is down, or about to run out, each with what to do."""

from collections.abc import Iterator

from controller.debug import supplies
from controller.engine.reports import EngineStatus
from controller.engine.window import Window
from controller.model.gateway import BfdReport
from controller.model.node import Node
from controller.model.resource import timestamp
from controller.model.shim import Shim
from controller.pipeline.health import is_down

# deploy/prometheus-rules.yml has it as well.
_LONGEST_LAG_SECONDS = 10


async def outages(window: Window, status: EngineStatus) -> list[str]:
    running_out = _running_out(window, await supplies.addresses(window))
    return [*_control_plane(window, status), *_nodes(window, status), *running_out, *window.outages]


def shims_connected(window: Window) -> dict[str, bool]:
    """By the node's name. The stored word would be stale while the database takes no write."""
    nodes = (window.view.get(Node, shim.node_id) for shim in window.every(Shim))
    return {node.name: node.id in window.shims.streams for node in nodes if node}


def _control_plane(window: Window, status: EngineStatus) -> Iterator[str]:
    if cause := window.store.write_failure:
        yield f"Writes fail, so nothing can change or fail over: {cause}. Check the database and its disk."
    for each in status.controllers:
        if not each.alive:
            yield f"The {each.role} at {each.rest} does not run. Start it, and read: journalctl -u baryon"


def _nodes(window: Window, status: EngineStatus) -> Iterator[str]:
    for each in status.nodes:
        if not each.connected:
            yield f"{each.name} is not connected, so it follows no change. See why with: baryon node list"
        elif each.lag_seconds > _LONGEST_LAG_SECONDS:
            yield (
                f"{each.name} has not confirmed a change for {each.lag_seconds:.0f} s. "
                "Check the load and the log of its ovs-vswitchd."
            )
    for name, is_connected in sorted(shims_connected(window).items()):
        if not is_connected:
            yield (
                f"{name}: its shim is not connected, so DHCP, metadata, load balancers and VPNs there "
                "follow no change. On it, run: systemctl status baryon-shim"
            )
    for node in window.nodes:
        if is_down(window.view, node.id):
            yield f"{node.name}: BFD has lost this gateway node. Check it, and its link to the underlay."
        elif report := window.view.get(BfdReport, node.id):
            peers = (window.view.get(Node, id_) for id_ in report.down if not is_down(window.view, id_))
            if lost := sorted(peer.name for peer in peers if peer):
                yield f"{node.name}: its BFD with {', '.join(lost)} is down. Check the underlay between them."


def _running_out(window: Window, addresses: list[supplies.Supply]) -> Iterator[str]:
    for each in (each for each in addresses if each.is_low):
        id_, name, version = each.labels
        yield (
            f"Network {name or id_} has {each.free} of {each.size} IPv{version} addresses free. "
            f"Add a subnet, or see who took them with: baryon audit --resource {id_}"
        )
    for each in (each for each in supplies.segments(window) if each.is_low):
        network_type, physical_network = each.labels
        place = f" on {physical_network}" if physical_network else ""
        yield (
            f"{each.free} of {each.size} {network_type} segment ids{place} are free. "
            f"Extend {network_type}_ranges, or see who took them with: baryon audit --resource network"
        )
    for each in (each for each in supplies.conntrack(window) if each.is_low):
        yield (
            f"{each.labels[0]}: conntrack has room for {each.free} of {each.size} connections, and drops new "
            "ones when it is full. Raise its limit, or see what fills it with: "
            "ovs-appctl dpctl/dump-conntrack"
        )
    for one in (*supplies.own_certificates(window.settings.tls), *supplies.node_certificates(window)):
        if one.days_left < supplies.LOW_DAYS:
            yield (
                f"The certificate {one.name} of a {one.holder} is valid until {timestamp(one.ends_at)}. "
                f"Renew it with `baryon pki {one.holder} --replace`, copy it there, and restart what uses it."
            )
