"""A flow in the user's words: each number appears as the network, port, router or node that it stands for."""

from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import IPv4Address
from itertools import zip_longest

from controller.debug import ofctl
from controller.debug.installed_flows import FlowState, InstalledFlow
from controller.debug.names import Names, label
from controller.engine.nodes.bridges import port_names
from controller.model.network import Network
from controller.model.port import Port
from controller.model.reports import Switch
from controller.model.resource import Resource
from controller.model.router_port import role_of
from controller.pipeline import actions as a
from controller.pipeline import fields as f
from controller.pipeline import values as v
from controller.pipeline.addresses import address_text
from controller.pipeline.audience import LEASED_METERS, Pool, resource_of
from controller.pipeline.fields import FIELDS, Field, Masked
from controller.pipeline.indexes import INTERFACE_AT, NETWORKS_BY_SEGMENT_ID, NODE_AT
from controller.pipeline.packet_ins import REASONS
from controller.pipeline.table import Bridge, Table
from controller.planner.leases import LEASE_AT
from controller.southbound.openflow import decoder

_PROTOCOLS = {v.ICMPV4: "icmp", v.TCP: "tcp", v.UDP: "udp", v.ICMPV6: "icmpv6", v.SCTP: "sctp"}
_WORDS: dict[Field, dict[int, str]] = {
    f.ETH_TYPE: {v.ARP: "arp", v.IPV4: "ipv4", v.IPV6: "ipv6"},
    f.ARP_OP: {v.ARP_REQUEST: "request", v.ARP_REPLY: "reply"},
    f.IP_PROTO: _PROTOCOLS,
    f.CT_PROTO: _PROTOCOLS,
    f.PROTOCOL: _PROTOCOLS,
    f.ARRIVAL_PORT: {v.NO_PORT: "none", v.SHARED_PORT: "shared"},
    f.IN_PORT: {v.SHARED_PORT: "shared"},
    f.SCOPE: {v.BEHIND_NAT: "behind_nat"},
    f.MAC: {v.UNKNOWN: "unknown"},
    f.ADDRESS: {f.IPV4_MAPPED.value: "ipv4"},
    f.VLAN: {v.UNTAGGED: "none"},
}
_MOST_OWNERS = 3


@dataclass(frozen=True, slots=True)
class FlowLine:
    bridge: str
    table: str
    table_number: int
    table_purpose: str
    priority: int
    match: str
    actions: str
    standing: FlowState
    app: str
    resource: str
    resource_ids: list[str]
    packets: int
    bytes: int
    raw: str


def describe(names: Names, flow: InstalledFlow, bridge: str) -> FlowLine:
    words = _Wording(names, flow)
    origins = sorted({(each.origin.resource_id, each.origin.app.name) for each in flow.sources})
    ids = list(dict.fromkeys(resource_id for resource_id, _ in origins))
    owners = [names.of(owner) for each in ids[:_MOST_OWNERS] if (owner := names.by_id(each))]
    return FlowLine(
        bridge,
        flow.table.name,
        flow.table.number,
        flow.table.purpose,
        flow.priority,
        " ".join(words.conditions()) or "any",
        ", ".join(words.actions()) or ("drop" if flow.standing is FlowState.FOREIGN else "nothing"),
        flow.standing,
        ", ".join(dict.fromkeys(app for _, app in origins)),
        ", ".join(owners) + (f" and {len(ids) - _MOST_OWNERS} more" if len(ids) > _MOST_OWNERS else ""),
        ids,
        *(decoder.read_counters(flow.statistics) if flow.statistics else (0, 0)),
        ofctl.raw_line(flow),
    )


class _Wording:
    def __init__(self, names: Names, flow: InstalledFlow) -> None:
        self._names, self._view, self._flow = names, names.view, flow

    def conditions(self) -> list[str]:
        wire, found = decoder.read_match(self._flow.key), []
        high, low = wire.pop("xreg6", Masked(0, 0)), wire.pop("xreg7", Masked(0, 0))
        wire[f.ADDRESS.oxm] = Masked(high.value << 64 | low.value, high.mask << 64 | low.mask)
        for field in FIELDS.values():
            value, mask = wire.get(field.oxm, (0, 0))
            whole = (1 << field.bits) - 1
            if part := mask >> field.offset & whole:
                wire[field.oxm] = Masked(value & ~(whole << field.offset), mask & ~(whole << field.offset))
                value = value >> field.offset & whole
                text = self._borrowed(self._flow.table, field, value) or (
                    self._value(field, value) if part == whole else _partly(field, Masked(value, part))
                )
                found.append(f"{field.name}={text}")
        return found + [f"{oxm}={ofctl.masked_text(oxm, rest)}" for oxm, rest in wire.items() if rest.mask]

    def actions(self) -> Iterator[str]:
        for action, following in zip_longest(self._flow.actions, self._flow.actions[1:]):
            yield self._action(action, following.table if isinstance(following, a.Resubmit) else None)

    def _borrowed(self, table: Table | None, field: Field, value: int) -> str:
        name, model = table.borrows if table and table.borrows else ("", Resource)
        return self._short(self._names.by_key(model, value)) if name == field.name else ""

    def _action(self, action: a.Action, next_table: Table | None) -> str:
        match action:
            case a.Set(field, value):
                text = self._borrowed(next_table, field, value) or self._value(field, int(value))
                return f"{field.name}:={text}"
            case a.Copy(source, destination):
                return f"{destination.name}:=[{source.name}]"
            case a.Resubmit(table):
                return f"-> {table.name}"
            case a.Output(ofport):
                return f"output {self._ofport(ofport)}"
            case a.OutputTo(field):
                return f"output [{field.name}]"
            case a.Drop(reason):
                return f"drop ({reason.name.lower()})"
            case a.Police(meter) if LEASED_METERS < meter < 2 * LEASED_METERS:
                return f"meter {meter}({self._leaseholder(Pool.METER, meter - LEASED_METERS)})"
            case a.Learn(table):
                return f"learn into {table.name}"
            case a.FindLive(_, result):
                return f"{result.name}:=a live BFD port"
            case a.Hash(count, result, source_only):
                return f"{result.name}:=hash of the {'source' if source_only else 'connection'} mod {count}"
            case a.Clone(actions):
                return f"on a copy ({', '.join(self._action(each, None) for each in actions)})"
            case a.CheckSize(size, result):
                return f"{result.name}:=longer than {size}"
            case a.Ct(zone, table, commit, nat, mark):
                words = (
                    f"zone=[{zone.name}]" if isinstance(zone, Field) else f"zone={self._value(f.ZONE, zone)}",
                    *(["commit"] if commit else ()),
                    *([ofctl.nat_syntax(nat)] if nat else ()),
                    *([f"mark={mark:#x}"] if mark else ()),
                )
                return f"ct({' '.join(words)})" + (f" -> {table.name}" if table else "")
        return ofctl.syntax(action)

    def _value(self, field: Field, value: int) -> str:
        if field is f.PACKET_IN and value in REASONS:
            return REASONS[value].name.lower()
        if word := _WORDS.get(field, {}).get(value):
            return word
        if self._flow.role == Bridge.TUNNEL and field in (f.SOURCE, f.TARGET) and value:
            return self._ofport(value) if field is f.SOURCE else self._endpoint(value)
        if field in (f.SOURCE, f.TARGET) and value & v.UPLINK_BIT:
            return f"uplink({self._leaseholder(Pool.VLAN, value ^ v.UPLINK_BIT)})"
        if model := field.key_of:
            return self._short(self._names.by_key(model, value)) or (f"#{value}" if value else "none")
        match field:
            case f.IN_PORT | f.OUTLET:
                return self._ofport(value)
            case f.TUNNEL_SRC | f.TUNNEL_DST:
                return self._endpoint(value)
            case f.VLAN | f.TUNNEL_KEY:
                return self._segment(field, value)
            case f.ZONE:
                return self._leaseholder(Pool.ZONE, value) if value else "none"
            case f.ADDRESS:
                return address_text(value)
            case f.MAC:
                return value.to_bytes(6).hex(":")
        return (decoder.as_text(field.oxm, value) if not field.is_register else None) or str(value)

    def _short(self, resource: Resource | None) -> str:
        if isinstance(resource, Port) and not resource.name and (role := role_of(resource.device_owner)):
            address = resource.fixed_ips[0].ip_address if resource.fixed_ips else label(resource)
            return f"{self._short(self._names.by_id(resource.device_id))}/{role.name.lower()}({address})"
        return label(resource) if resource else ""

    def _ofport(self, ofport: int) -> str:
        node, role = self._flow.node, self._flow.role
        if role == Bridge.INTEGRATION:
            for interface in self._view.all(INTERFACE_AT, (node.id, ofport)):
                return self._short(self._view.get(Port, interface.port_id)) or interface.name
        switch = self._view.get(Switch, node.id)
        return (ofctl.RESERVED_PORTS | (port_names(switch, role) if switch else {})).get(ofport, str(ofport))

    def _endpoint(self, value: int) -> str:
        address = str(IPv4Address(value))
        named = (node.name for node in self._view.all(NODE_AT, address))
        return "nowhere" if value == v.NOWHERE else next(named, address)

    def _leaseholder(self, pool: Pool, number: int) -> str:
        for lease in self._view.all(LEASE_AT, (self._flow.node.id, pool, number)):
            return self._short(self._names.by_id(resource_of(lease.owner))) or str(number)
        return str(number)

    def _segment(self, field: Field, value: int) -> str:
        """A tag can be a provider's or a local one, and only the flow's own network tells which."""
        number = value & ~v.tagged(0) if field is f.VLAN else value
        owners = (self._view.get(Network, each.origin.resource_id) for each in self._flow.sources)
        name = self._short(next(filter(None, owners), None))
        if not name and field is f.VLAN:
            name = self._leaseholder(Pool.VLAN, number)
        elif not name:
            name = "|".join(map(label, self._view.all(NETWORKS_BY_SEGMENT_ID, number)))
        return f"{number}({name})" if name and name != str(number) else str(number)


def _partly(field: Field, masked: Masked) -> str:
    value, mask = masked
    if field is f.CT_STATE:
        return "".join(
            "-+"[value >> bit & 1] + name for bit, name in enumerate(v.CT_FLAGS) if mask >> bit & 1
        )
    if field is f.ETH_DST and masked == v.MULTICAST:
        return "multicast"
    free = ~mask & (1 << field.bits) - 1
    if free & free + 1 == 0 and field.bits != f.MAC_BITS:
        text = address_text(value) if field is f.ADDRESS else decoder.as_text(field.oxm, value)
        if text is None:
            return f"{value}..{value + free}"
        return f"{text}/{(f.IPV6_BITS if ':' in text else 32) - free.bit_length()}"
    return f"{value:#x}/{mask:#x}" if field.is_register else ofctl.masked_text(field.oxm, masked)
