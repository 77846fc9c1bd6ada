"""A flow as a line for `ovs-ofctl -O OpenFlow15 add-flows`."""

from os_ken.ofproto import ofproto_v1_5 as ofp

from controller.debug.installed_flows import FlowState, InstalledFlow
from controller.pipeline import actions as a
from controller.pipeline import fields as f
from controller.pipeline.fields import Field, Masked
from controller.pipeline.table import Priority
from controller.southbound.openflow import cookies, decoder
from controller.southbound.openflow.decoder import Foreign

RESERVED_PORTS: dict[int, str] = {
    ofp.OFPP_IN_PORT: "in_port",
    ofp.OFPP_TABLE: "table",
    ofp.OFPP_NORMAL: "normal",
    ofp.OFPP_FLOOD: "flood",
    ofp.OFPP_ALL: "all",
    ofp.OFPP_CONTROLLER: "controller",
    ofp.OFPP_LOCAL: "local",
}
_RENAMED = {
    "ipv4_src": "ip_src",
    "ipv4_dst": "ip_dst",
    "icmpv4_type": "icmp_type",
    "icmpv4_code": "icmp_code",
    "ipv6_nd_target": "nd_target",
    "ipv6_nd_sll": "nd_sll",
    "ipv6_nd_tll": "nd_tll",
    "ipv6_flabel": "ipv6_label",
    "tun_ipv4_src": "tun_src",
    "tun_ipv4_dst": "tun_dst",
    "in_port_nxm": "in_port",
}
_FRAGMENTS = {(0, 1): "no", (0, 3): "no", (1, 1): "yes", (1, 3): "first", (0, 2): "not_later"}
_VLAN_BITS = 0x1FFF


def raw_line(flow: InstalledFlow) -> str:
    """A flow with an action that cannot be written comes as a comment."""
    words = [f"cookie={flow.cookie:#x}", f"table={flow.table.number}", f"priority={flow.priority}"]
    if flow.standing is FlowState.LEARNED:
        words.append(f"hard_timeout={a.LEARNED_SECONDS}")
    words += [_condition(oxm, masked) for oxm, masked in decoder.read_match(flow.key).items()]
    actions = [text for action in flow.actions if (text := syntax(action))]
    unwritable = any(isinstance(action, Foreign) and not action.syntax for action in flow.actions)
    return f"{'# ' * unwritable}{','.join(words)} actions={','.join(actions) or 'drop'}"


def _condition(oxm: str, masked: Masked) -> str:
    if oxm == f.VLAN.oxm:
        return f"vlan_tci={masked.value:#x}/{masked.mask & _VLAN_BITS:#x}"
    if oxm == f.FRAGMENT.oxm:
        return f"ip_frag={_FRAGMENTS.get((masked.value, masked.mask & 3), 'later')}"
    if oxm == f.IN_PORT.oxm:
        return f"in_port={RESERVED_PORTS.get(masked.value, masked.value)}"
    return f"{_RENAMED.get(oxm, oxm)}={masked_text(oxm, masked)}"


def masked_text(oxm: str, masked: Masked) -> str:
    value, mask = (decoder.as_text(oxm, part) or f"{part:#x}" for part in masked)
    return value if masked.mask == (1 << decoder.width(oxm)) - 1 else f"{value}/{mask}"


def _bits(field: Field, count: int = 0) -> str:
    return f"{_RENAMED.get(field.oxm, field.oxm)}[{field.offset}..{field.offset + (count or field.bits) - 1}]"


def syntax(action: a.Action) -> str:
    match action:
        case a.Set(f.ARRIVAL_PORT, value):
            return f"load:{value:#x}->in_port[]"
        case a.Set(field, value):
            masked = Masked(value << field.offset, (1 << field.bits) - 1 << field.offset)
            return f"set_field:{masked_text(field.oxm, masked)}->{_RENAMED.get(field.oxm, field.oxm)}"
        case a.Copy(source, destination):
            count = min(source.bits, destination.bits)
            return f"move:{_bits(source, count)}->{_bits(destination, count)}"
        case a.Resubmit(table):
            return f"resubmit(,{table.number})"
        case a.Output(ofport):
            return RESERVED_PORTS.get(ofport, f"output:{ofport}")
        case a.OutputTo(field):
            return f"output:{_bits(field)}"
        case a.PushVlan():
            return "push_vlan:0x8100"
        case a.PopVlan():
            return "pop_vlan"
        case a.DecrementTtl():
            return "dec_ttl"
        case a.CtClear():
            return "ct_clear"
        case a.Conjunction(number, clause, clauses):
            return f"conjunction({number},{clause + 1}/{clauses})"
        case a.CheckSize(size, result):
            return f"check_pkt_larger({size})->{result.oxm}[{result.offset}]"
        case a.FindLive(ofports, result):
            members = ",".join(map(str, ofports))
            return f"bundle_load(eth_src,0,active_backup,ofport,{_bits(result)},members:{members})"
        case a.Hash(count, result, source_only):
            fields = "nw_src" if source_only else "symmetric_l3l4+udp"
            return f"multipath({fields},0,modulo_n,{count},0,{_bits(result)})"
        case a.Clone(actions):
            return f"clone({','.join(map(syntax, actions))})"
        case a.ToController(meter):
            return f"controller(meter_id={meter})"
        case a.Learn():
            return _learn(action)
        case a.Ct(on_copy=True):
            return f"clone({_track(action)})"
        case a.Ct():
            return _track(action)
        case a.Police(meter):
            return f"meter:{meter}"
        case a.Drop():
            return ""
        case Foreign(name, text):
            return text or f"<{name}>"
    raise TypeError(f"{action!r} has no syntax")


def _learn(action: a.Learn) -> str:
    matches = ",".join(f"{_bits(each.destination)}={_bits(each.source)}" for each in action.matches)
    timeout = "idle_timeout" if action.while_used else "hard_timeout"
    result = f"result_dst={_bits(action.succeeded)}," if action.succeeded else ""
    return (
        f"learn(table={action.table.number},{timeout}={action.seconds},priority={Priority.NORMAL:d},"
        f"delete_learned,cookie={cookies.learned(action.owner_key):#x},limit={action.limit},"
        f"{result}{matches},load:{_bits(action.value)}->{_bits(action.result)})"
    )


def nat_syntax(nat: a.Nat) -> str:
    if nat == a.NULL_SNAT:
        return "nat(src)"
    if not (nat.source or nat.destination):
        return "nat"
    address = nat.source or nat.destination
    if nat.port is not None:
        address = f"[{address}]:{nat.port}" if ":" in address else f"{address}:{nat.port}"
    return f"nat({'src' if nat.source else 'dst'}={address})"


def _track(action: a.Ct) -> str:
    saved = [] if action.mark is None else [f"set_field:{action.mark:#x}->ct_mark"]
    saved += map(syntax, a.SAVE_MACS if action.save_macs else ())
    words = (
        action.commit and "commit",
        action.force and "force",
        action.table and f"table={action.table.number}",
        f"zone={_bits(action.zone) if isinstance(action.zone, Field) else action.zone}",
        action.nat and nat_syntax(action.nat),
        saved and f"exec({','.join(saved)})",
    )
    return f"ct({','.join(word for word in words if isinstance(word, str))})"
