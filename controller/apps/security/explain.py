"""What a trace says of security groups and port security."""

from ipaddress import ip_network

from controller.apps.security.flows.tables import FilterReason
from controller.debug.names import Names, label
from controller.debug.trace.causes import Why
from controller.debug.trace.packet import SOURCE
from controller.debug.trace.reasons import Explainers, Scene, saying
from controller.debug.trace.tables import Visit
from controller.model.security_group import INGRESS, SecurityGroup, SecurityGroupRule
from controller.pipeline import fields as f
from controller.pipeline.addresses import address_text
from controller.pipeline.drops import Reason
from controller.pipeline.filters import PREVIEWING
from controller.pipeline.values import ct_state


def _no_rule(scene: Scene) -> Why:
    names, packet, port = scene.names, scene.packet, scene.port(f.GUEST)
    direction, way = ("ingress", "from") if packet[f.INGRESS] else ("egress", "to")
    peer, number = address_text(packet[f.ADDRESS]), packet[f.SERVICE]
    traffic = (
        f"{packet.protocol}/{number}" if packet.has_ports else "icmp" if packet.is_icmp else packet.protocol
    )
    traffic = f"protocol {traffic}" if traffic.isdecimal() else traffic
    if port is None or not names.sees(port):
        return Why(scene.say("the security groups of {guest} do not allow it"))
    groups = [names.view.need(SecurityGroup, each) for each in port.security_groups]
    if not groups:
        fix = f"openstack port set --security-group GROUP {names.word(port)}"
        return Why(f"{names.of(port)} has port security and no security group", fix)
    options = [f"--{direction}", f"--protocol {packet.protocol}"]
    options += [f"--dst-port {number}"] if packet.has_ports else []
    options += ["--ethertype IPv6"] if packet.version == 6 else []
    options += [f"--remote-ip {ip_network(peer)}"]
    if packet.is_reply and not any(group.stateful for group in groups) and packet.has_ports:
        # A stateless group sees the reply go to whichever port the client chose.
        options.remove(f"--dst-port {number}")
    owners = f"{' or '.join(map(names.of, groups))} on {names.of(port)}"
    return Why(
        f"no {direction} rule of {owners} allows {traffic} {way} {peer}",
        f"openstack security group rule create {' '.join(options)} {names.word(groups[0])}",
    )


def _forged(scene: Scene) -> Why:
    port = scene.port(f.GUEST)
    fix = f"openstack port set --allowed-address ip-address={scene.packet.address(SOURCE)} "
    return Why(
        scene.say("{guest} may not use the source {source}"), fix + scene.names.word(port) if port else ""
    )


def _rogue(scene: Scene) -> Why:
    port = scene.port(f.GUEST)
    because = scene.say("{guest} has port security, so it may not act as a DHCP server or a router")
    fix = "openstack port set --no-security-group --disable-port-security "
    return Why(because, fix + scene.names.word(port) if port else "")


_REPLY = ct_state(reply=True).mask


def narrate(names: Names, visit: Visit) -> str:
    if all(visit.packet[f.FIELDS[name]] == value for name, value in PREVIEWING.items()):
        return ""
    rules = (names.view.get(SecurityGroupRule, each.origin.record_id) for each in visit.grounds)
    if (rule := next(filter(None, rules), None)) is None:
        return ""
    group = names.view.need(SecurityGroup, rule.security_group_id)
    if not names.sees(group):
        return ""
    way = "in" if visit.packet[f.ARRIVING] else "out"
    if visit.packet[f.CT_STATE] & _REPLY:
        return f"{names.of(group)} lets it {way} as a reply"
    low, high = rule.port_range_min, rule.port_range_max
    ports = "" if low is None else f"/{low}" if high in (None, low) else f"/{low}-{high}"
    remote = names.of(names.by_id(rule.remote_id)) if rule.remote_id else rule.normalized_cidr or "anywhere"
    peer = f"{'from' if rule.direction == INGRESS else 'to'} {remote}"
    return f"{names.of(group)} lets it {way} by rule {label(rule)} ({rule.protocol or 'all'}{ports} {peer})"


EXPLAINERS: Explainers = {
    FilterReason.NO_INGRESS_RULE: _no_rule,
    FilterReason.NO_EGRESS_RULE: _no_rule,
    FilterReason.FORGED_SOURCE: _forged,
    FilterReason.ROGUE_SERVER: _rogue,
    Reason.INVALID_CONNECTION: saying(
        "{guest} has seen no connection between {source} and {destination} start"
    ),
}
