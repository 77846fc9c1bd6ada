"""What is known of the physical networks. Only gateways and their witnesses have BFD sessions."""

import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product

from controller.model.gateway import BfdReport, UpstreamSilence
from controller.model.network import ENCAPSULATION_BYTES, Network
from controller.model.node import Node
from controller.model.reports import Link, LinkMtus
from controller.pipeline.program import View


@dataclass(frozen=True, slots=True)
class SmallLink:
    node: Node
    link: Link
    # None is the underlay.
    physical_network: str | None
    needed: int

    def describe(self) -> str:
        wire = f"the physical network {self.physical_network}" if self.physical_network else "the underlay"
        interface = f"the interface {self.link.name} of {self.node.name}"
        return f"{wire} needs an MTU of {self.needed}, but {interface} has {self.link.mtu}"

    @property
    def fix(self) -> str:
        return shlex.join(
            ["ssh", self.node.name, "ip", "link", "set", self.link.name, "mtu", str(self.needed)]
        )


def _on_the_wire(network: Network, size: int) -> int:
    return size + ENCAPSULATION_BYTES.get(network.network_type, 0)


def _below(view: View, node: Node, physical_network: str | None, mtu: int) -> Link | None:
    links = view.get(LinkMtus, node.id)
    link = links.smallest.get(physical_network) if links else None
    return link if link and link.mtu < mtu else None


def small_link(view: View, network: Network, size: int, *nodes: Node) -> SmallLink | None:
    """The first of their interfaces that a network's packet of that size does not fit."""
    for node in nodes:
        if link := _below(view, node, network.physical_network, _on_the_wire(network, size)):
            return SmallLink(
                node, link, network.physical_network, _on_the_wire(network, max(size, network.mtu))
            )
    return None


def small_links(
    view: View, nodes: Iterable[Node], networks: Iterable[Network], underlay_mtu: int
) -> Iterator[str]:
    """Those that lose the largest packets of a network that there is, or of the next one."""
    needs: dict[str | None, int] = {None: underlay_mtu}
    for network in (each for each in networks if each.network_type != "local"):
        wire = network.physical_network
        needs[wire] = max(_on_the_wire(network, network.mtu), needs.get(wire, 0))
    for node, (wire, needed) in product(nodes, needs.items()):
        if link := _below(view, node, wire, needed):
            small = SmallLink(node, link, wire, needed)
            lower = "its networks' MTUs" if wire else "underlay_mtu and the networks' MTUs"
            advice = f"Lower {lower}, or run: {small.fix}"
            yield f"{node.name}: {small.describe()}, so large packets are lost. {advice}"


def is_cut(view: View, one: Node, other: Node) -> bool:
    """Both answer the controller, and each misses the other. A dead node is not the underlay's fault."""
    ours, theirs = view.get(BfdReport, one.id), view.get(BfdReport, other.id)
    return bool(ours and theirs and other.id in ours.down and one.id in theirs.down)


def describe_cut(one: Node, other: Node) -> str:
    return (
        f"the underlay carries no BFD between {one.name} ({one.tunnel_ip}) "
        f"and {other.name} ({other.tunnel_ip})"
    )


def describe_silence(silence: UpstreamSilence) -> str:
    return f"the upstream router {', '.join(silence.addresses)} answers no gateway node"
