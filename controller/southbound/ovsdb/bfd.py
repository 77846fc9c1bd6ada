"""The ports that carry a node's BFD sessions, and what the switch says of them."""

from dataclasses import dataclass
from ipaddress import IPv4Address

from controller.pipeline.values import BFD_PORTS
from controller.southbound.ovsdb.replica import Replica

# A port without BFD, so always live. While a gateway has it, its fence lets everything through.
PASS_NAME = "bfd-pass"
_MISSED_PACKETS = 4


@dataclass(frozen=True, slots=True)
class BfdConfig:
    # Their tunnel addresses.
    peers: tuple[str, ...] = ()
    survivor: bool = False


def port_name(peer: str) -> str:
    return f"bfd-{int(IPv4Address(peer)):08x}"


def timers(timeout: float) -> dict[str, str]:
    interval = str(round(timeout * 1000 / _MISSED_PACKETS))
    return {"enable": "true", "min_tx": interval, "min_rx": interval, "mult": str(_MISSED_PACKETS)}


def port_numbers(replica: Replica, peers: tuple[str, ...]) -> dict[str, int]:
    """By peer. A session keeps its number, because a new one would start it afresh."""
    rows = {peer: replica.interfaces.get(port_name(peer)) for peer in peers}
    kept = {peer: n for peer, row in rows.items() if row for n in row.ofport_request if n in BFD_PORTS}
    free = (number for number in BFD_PORTS if number not in kept.values())
    return {peer: kept.get(peer) or next(free) for peer in peers}


def sessions(replica: Replica, peers: tuple[str, ...]) -> dict[str, bool]:
    """Whether each peer is up, leaving out those that have not been since the switch started."""
    statuses = {peer: row.bfd_status for peer in peers if (row := replica.interfaces.get(port_name(peer)))}
    return {
        peer: status.get("forwarding") == "true"
        for peer, status in statuses.items()
        if status.get("flap_count", "0") != "0"
    }
