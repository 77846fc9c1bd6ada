"""What can run out: addresses, segment ids, conntrack entries, and the time of certificates."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from controller.engine.window import Window
from controller.ipam.layout import number_of, span_of
from controller.model.network import HIGHEST_SEGMENT_ID, Network
from controller.model.port import Port
from controller.model.rbac_policy import EVERY_PROJECT, RbacPolicy
from controller.model.subnet import Subnet
from controller.pipeline.indexes import SUBNETS_BY_NETWORK
from controller.tls import CA, CERTIFICATE, PEER_CA
from controller.turns import in_parts

# deploy/prometheus-rules.yml has these two as well.
LOW_SHARE, LOW_DAYS = 0.1, 30
# So many are reported, those nearest their end first.
_MOST_NETWORKS, _MOST_NODE_CERTIFICATES = 100, 10


@dataclass(frozen=True, slots=True)
class Supply:
    labels: tuple[str, ...]
    size: int
    free: int

    @property
    def is_low(self) -> bool:
        return self.free < self.size * LOW_SHARE


@dataclass(frozen=True, slots=True)
class Certificate:
    # Whose it is: a file of the controller's, or a node.
    holder: str
    name: str
    ends_at: float

    @property
    def days_left(self) -> float:
        return (self.ends_at - time.time()) / 86400


async def addresses(window: Window) -> list[Supply]:
    """By id, name and IP version, of the networks that an admin offers. A tenant's own are its business."""
    offered = {each.object_id for each in window.every(RbacPolicy) if each.target_tenant == EVERY_PROJECT}
    networks = {
        each.id: each
        for each in window.every(Network)
        if each.id in offered or (each.external and each.physical_network)
    }
    subnets = {each.id: each for id_ in networks for each in window.view.all(SUBNETS_BY_NETWORK, id_)}
    spans = {id_: list(map(span_of, each.allocation_pools)) for id_, each in subnets.items()}
    sizes, taken = Counter[tuple[str, int]](), Counter[tuple[str, int]]()
    for id_, subnet in subnets.items():
        sizes[_family_of(subnet)] += sum(last - first + 1 for first, last in spans[id_])
    async for ports in in_parts(window.every(Port) if networks else ()):
        for fixed in [each for port in ports if port.network_id in networks for each in port.fixed_ips]:
            number = number_of(fixed.ip_address)
            if any(first <= number <= last for first, last in spans.get(fixed.subnet_id, ())):
                taken[_family_of(subnets[fixed.subnet_id])] += 1
    supplies = [
        Supply((id_, networks[id_].name, str(version)), size, size - taken[id_, version])
        for (id_, version), size in sizes.items()
        if size
    ]
    return sorted(supplies, key=lambda each: each.free / each.size)[:_MOST_NETWORKS]


def _family_of(subnet: Subnet) -> tuple[str, int]:
    return subnet.network_id, subnet.ip_version


def segments(window: Window) -> list[Supply]:
    """By type and physical network, of the ranges in the settings."""
    spans: dict[tuple[str, str], list[range]] = {}
    for network_type in HIGHEST_SEGMENT_ID:
        for each in window.settings.segment_ranges(network_type):
            key = network_type, each.physical_network or ""
            spans.setdefault(key, []).append(range(each.first, each.last + 1))
    taken = Counter(
        key
        for network in window.every(Network)
        if (key := (network.network_type, network.physical_network or "")) in spans
        if any((network.segmentation_id or 0) in span for span in spans[key])
    )
    sizes = {key: _size_of(ranges) for key, ranges in spans.items()}
    return [Supply(key, size, size - taken[key]) for key, size in sizes.items()]


def _size_of(ranges: list[range]) -> int:
    """They may overlap."""
    size = reached = 0
    for each in sorted(ranges, key=lambda span: span.start):
        size, reached = size + max(0, each.stop - max(each.start, reached)), max(reached, each.stop)
    return size


def conntrack(window: Window) -> Iterator[Supply]:
    """By node. Only a shim can read it."""
    for node in window.nodes:
        if (use := window.shims.conntrack(node.id)) and use.limit:
            yield Supply((node.name,), use.limit, max(0, use.limit - use.entries))


@cache
def own_certificates(folder: Path | None) -> list[Certificate]:
    """As they were when this process started, since those are the ones that it uses."""
    if folder is None:
        return []
    from cryptography import x509  # slow to load

    files = (folder / name for name in (CERTIFICATE, CA, PEER_CA) if (folder / name).exists())
    chains = {file.name: x509.load_pem_x509_certificates(file.read_bytes()) for file in files}
    return [
        Certificate("controller", name, min(each.not_valid_after_utc.timestamp() for each in chain))
        for name, chain in chains.items()
    ]


def node_certificates(window: Window) -> list[Certificate]:
    """Those that connected switches have shown."""
    found = [
        Certificate("node", node.node.name, ends_at)
        for node in (window.managed_nodes.values() if window.settings.tls else ())
        for link in list(node.links.values())[:1]
        if (ends_at := link.connection.certificate_ends_at)
    ]
    return sorted(found, key=lambda each: each.ends_at)[:_MOST_NODE_CERTIFICATES]
