"""Tells a sender why its packet went no further."""

from controller.apps.routing.flows.ports import node_mac
from controller.apps.routing.flows.tables import ROUTE
from controller.apps.routing.workers import frames
from controller.apps.routing.workers.packet_out import send_from
from controller.datagrams import Datagram, destination_mac, is_unicast, source_mac
from controller.model.router_port import Role, RouterPort
from controller.pipeline import tables as t
from controller.pipeline.actions import Action, Output, Resubmit, assign
from controller.pipeline.filters import under_tag
from controller.pipeline.indexes import LIVE_PORTS_BY_KEY, NODES, PORTS_BY_KEY, PORTS_BY_NETWORK
from controller.pipeline.packet_ins import Discovery, PacketIn, PacketInReason, Reject
from controller.pipeline.program import Snapshot
from controller.pipeline.values import NO_PORT, TCP, UDP
from controller.workers import WorkerWindow

# The ICMP type and code, by IP version.
_PORT_UNREACHABLE = {4: (3, 3), 6: (1, 4)}
ERRORS: dict[PacketInReason, dict[int, tuple[int, int]]] = {
    Reject.EXPIRED: {4: (11, 0), 6: (3, 0)},
    Reject.NO_ROUTE: {4: (3, 0), 6: (1, 0)},
    Discovery.UNKNOWN_NEIGHBOUR: {4: (3, 1), 6: (1, 3)},
    Reject.NO_LISTENER: _PORT_UNREACHABLE,
    Reject.TOO_BIG: {4: (3, 4), 6: (2, 0)},
    Reject.REJECTED_BY_ROUTER: _PORT_UNREACHABLE,
}


def port_by_key(view: Snapshot, key: int) -> RouterPort | None:
    return next(iter(view.all(PORTS_BY_KEY, key)), None)


def send_error(window: WorkerWindow, packet: PacketIn) -> None:
    view, reason, about = window.view, packet.reason, Datagram.read(packet.frame)
    entry, way_out = port_by_key(view, packet["target"]), port_by_key(view, packet["exit"])
    if not (about and about.deserves_error and entry and (own := entry.address(about.version))):
        return
    macs = entry.mac_address, source_mac(packet.frame)
    if not is_unicast(macs[1]) or (reason is Reject.NO_LISTENER and about.protocol not in (TCP, UDP)):
        return
    kind, code = ERRORS[reason][about.version]
    mtu = way_out.mtu if way_out and reason is Reject.TOO_BIG else 0
    if packet["translated"] and reason is not Reject.NO_LISTENER:
        # It quotes the inside address. Sent as that address's own, NAT translates it like any other.
        about = about.posing_as_whole() if about.version == 4 else about
        registers = {name: packet[name] for name in ("router", "source", "target", "translated")}
        frame = frames.icmp_error(macs, about.destination, about, kind, code, mtu)
        window.send(packet.node_id, frame, ROUTE, registers)
    else:
        source = about.destination if reason is Reject.NO_LISTENER else own.ip_address
        send_from(window, entry, frames.icmp_error(macs, source, about, kind, code, mtu), packet.node_id)


def reject_at_port(window: WorkerWindow, packet: PacketIn) -> None:
    """The error seems to come from the packet's destination, and skips the filters of the port in `guest`."""
    view = window.view
    about, ports = Datagram.read(packet.frame), view.all(LIVE_PORTS_BY_KEY, packet["guest"])
    receiver, sender = destination_mac(packet.frame), source_mac(packet.frame)
    if not (about and about.deserves_error and ports and all(map(is_unicast, (receiver, sender)))):
        return
    onward: tuple[Action, ...]
    if packet["arriving"]:
        onward = *assign(network=packet["network"], source=packet["guest"]), Resubmit(t.SWITCH)
        interfaces = view.all(PORTS_BY_NETWORK, (ports[0].network_id, Role.INTERFACE))
        # On a provider's wire, a node's own MAC has stood in for the router's.
        if interfaces and sender in map(node_mac, view.find(NODES, None)):
            sender = interfaces[0].mac_address
    else:
        onward = under_tag(ports[0], Output(ports[0].ofport))
    about = about.posing_as_whole() if about.version == 4 else about
    kind, code = _PORT_UNREACHABLE[about.version]
    frame = frames.icmp_error((receiver, sender), about.destination, about, kind, code, 0)
    window.inject(packet.node_id, frame, (*assign(arrival_port=NO_PORT), *onward))
