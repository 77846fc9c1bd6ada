"""The connections that a traced packet makes, so that its reply finds them. Real ones are not consulted."""

from collections import defaultdict
from dataclasses import dataclass
from ipaddress import ip_address
from typing import NamedTuple

from controller.debug.trace.packet import DESTINATION, DESTINATION_PORT, SOURCE, SOURCE_PORT, Packet
from controller.pipeline import fields as f
from controller.pipeline.actions import NULL_SNAT, Ct, Nat
from controller.pipeline.values import TCP, ct_state


class _Ends(NamedTuple):
    source: int
    destination: int
    source_port: int
    destination_port: int

    @classmethod
    def of(cls, packet: Packet) -> "_Ends":
        ports = (packet[SOURCE_PORT], packet[DESTINATION_PORT]) if packet.has_ports else (0, 0)
        return cls(packet[SOURCE], packet[DESTINATION], *ports)

    def turned(self) -> "_Ends":
        return _Ends(self.destination, self.source, self.destination_port, self.source_port)

    def through(self, nat: Nat | None) -> "_Ends":
        if nat and nat.source and nat != NULL_SNAT:
            return self._replace(source=int(ip_address(nat.source)), source_port=nat.port or self.source_port)
        if nat and nat.destination:
            port = nat.port or self.destination_port
            return self._replace(destination=int(ip_address(nat.destination)), destination_port=port)
        return self

    def put_on(self, packet: Packet) -> None:
        packet[SOURCE], packet[DESTINATION] = self.source, self.destination
        if packet.has_ports:
            packet[SOURCE_PORT], packet[DESTINATION_PORT] = self.source_port, self.destination_port


@dataclass(slots=True)
class _Connection:
    first: Packet
    # The ends of that packet after NAT.
    translated: _Ends
    mark: int = 0
    macs: tuple[int, int] = (0, 0)


class Conntrack:
    def __init__(self) -> None:
        self._zones: dict[tuple[str, int], list[_Connection]] = defaultdict(list)

    def track(self, node_id: str, packet: Packet, action: Ct) -> Packet:
        """The packet as it comes out of conntrack."""
        zone = self._zones[node_id, action.zone if isinstance(action.zone, int) else packet[action.zone]]
        ends, tracked = _Ends.of(packet), packet.copy()
        tracked.untrack()
        is_reply = packet.is_reply or packet.is_echo_reply
        # Without ports, a packet that NAT has given its own destination as a source answers itself.
        may_answer = is_reply or not (packet.has_ports or packet.is_icmp)
        answered = next((each for each in zone if may_answer and each.translated.turned() == ends), None)
        connection = answered or next((each for each in zone if _Ends.of(each.first) == ends), None)
        if connection is None:
            # Neither a SYN-ACK nor an echo reply starts a connection.
            if is_reply and (packet.is_icmp or packet[f.IP_PROTO] == TCP):
                tracked[f.CT_STATE] = ct_state(tracked=True, invalid=True).value
                return tracked
            connection = _Connection(packet.copy(), ends.through(action.nat if action.commit else None))
            if action.commit:
                zone.append(connection)
        if action.mark is not None:
            connection.mark = action.mark
        if action.save_macs:
            connection.macs = packet[f.ETH_SRC], packet[f.ETH_DST]
        tracked[f.CT_ETH_SRC], tracked[f.CT_ETH_DST] = connection.macs
        first = connection.first
        if action.nat:
            (_Ends.of(first).turned() if answered else connection.translated).put_on(tracked)
        state = ct_state(
            tracked=True,
            new=not answered,
            established=bool(answered),
            reply=bool(answered),
            source_nat=tracked[SOURCE] != packet[SOURCE],
            destination_nat=tracked[DESTINATION] != packet[DESTINATION],
        )
        tracked[f.CT_STATE], tracked[f.CT_MARK] = state.value, connection.mark
        tracked[f.CT_PROTO] = first[f.IP_PROTO]
        tracked[f.CT_IPV6_SRC], tracked[f.CT_IPV6_DST] = first[SOURCE], first[DESTINATION]
        tracked[f.CT_TP_SRC], tracked[f.CT_TP_DST] = first[SOURCE_PORT], first[DESTINATION_PORT]
        return tracked
