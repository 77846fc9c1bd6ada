"""The BFD sessions between a lab's nodes, as their switches show them."""

from collections.abc import Iterable

from controller.lab.node import Node
from controller.lab.waiting import wait_until


def sessions(node: Node) -> list[str]:
    """The status of each."""
    found = node.ovs.vsctl("--bare", "--columns=bfd_status", "find", "Interface", "bfd:enable=true")
    return [line for line in found.splitlines() if line]


def is_armed(node: Node, peers: int) -> bool:
    """Whether all its sessions are up at their full pace, and it would fall silent without them."""
    shown = node.ovs.appctl("bfd/show")
    return (
        shown.count("Remote Session State: up") == shown.count("Forwarding: true") == peers
        and "TX Interval: Approx 1000ms" not in shown
        and "Remote Minimum TX Interval: 1000ms" not in shown
        and "bfd-pass" not in node.ovs.vsctl("list-ports", "br-int")
    )


def await_sessions(nodes: Iterable[Node], peers: int) -> None:
    waiting = list(nodes)
    wait_until(lambda: all(is_armed(node, peers) for node in waiting), "the BFD sessions to come up", 60)
