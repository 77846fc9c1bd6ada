"""What `trace` says of the firewall. The rule that it names is the one whose flow the switch chose."""

from ipaddress import ip_network

from baryon_plugins.firewall.flows.policies import FIRST_PRIORITY
from baryon_plugins.firewall.flows.tables import RULES, Stopped
from baryon_plugins.firewall.model import ALLOW, FirewallGroup, FirewallPolicy, FirewallRule, Guard
from controller.debug.names import Names
from controller.debug.trace.causes import Why
from controller.debug.trace.reasons import Explainers, Scene
from controller.debug.trace.tables import Visit
from controller.model.port import Port
from controller.pipeline import fields as f
from controller.pipeline.program import Absent
from controller.pipeline.table import Priority
from controller.pipeline.values import ct_state

_COMMAND = "openstack firewall group"


def _matched_rule(names: Names, visit: Visit) -> tuple[FirewallPolicy, FirewallRule] | None:
    flow = visit.flow
    if visit.table is not RULES or not flow or flow.is_drift or flow.priority == Priority.MISS:
        return None
    policy, index = names.by_key(FirewallPolicy, visit.packet[f.GUEST]), FIRST_PRIORITY - flow.priority
    if policy is None or index >= len(policy.firewall_rules):
        raise Absent
    return policy, names.view.need(FirewallRule, policy.firewall_rules[index])


def _describe(rule: FirewallRule) -> str:
    def end(address: str | None, ports: str | None) -> str:
        return (address or "anywhere") + (f" port {ports}" if ports else "")

    source = end(rule.source_ip_address, rule.source_port)
    destination = end(rule.destination_ip_address, rule.destination_port)
    return f"{rule.protocol or 'all'} from {source} to {destination}"


def narrate(names: Names, visit: Visit) -> str:
    if (matched := _matched_rule(names, visit)) is None:
        return ""
    policy, rule = matched
    if rule.action != ALLOW or not names.sees(policy):
        return ""
    if visit.packet[f.CT_STATE] & ct_state(reply=True).mask:
        return f"{names.of(policy)} lets it pass as a reply"
    return f"{names.of(policy)} lets it pass by {names.of(rule)} ({_describe(rule)})"


def _guarded_port(scene: Scene) -> tuple[FirewallGroup, Port, str]:
    """The group that stopped the packet, its port, and the direction of the connection there."""
    if (port := scene.port(f.GUEST)) is None:
        raise Absent
    view = scene.names.view
    group = view.need(FirewallGroup, view.need(Guard, port.id).group_id)
    return group, port, "ingress" if scene.packet[f.INGRESS] else "egress"


def _discreetly(scene: Scene) -> Why:
    return Why(scene.say("the firewall of {guest} does not allow it"))


def _connection(scene: Scene) -> tuple[str, str, str, int | None]:
    """Its protocol, source, destination and port."""
    packet = scene.packet
    tracked = packet[f.CT_STATE] & ct_state(tracked=True).mask
    ends = (f.CT_IPV6_SRC, f.CT_IPV6_DST, f.CT_TP_DST) if tracked else (f.IPV6_SRC, f.IPV6_DST, f.TCP_DST)
    protocol = "icmp" if packet.is_icmp else packet.protocol
    number = packet[ends[2]] if protocol in ("tcp", "udp") else None
    return protocol, packet.address(ends[0]), packet.address(ends[1]), number


def _allow_it(scene: Scene, policy: FirewallPolicy) -> str:
    protocol, source, destination, number = _connection(scene)
    options = [
        f"--action allow --ip-version {scene.packet.version} --protocol {protocol}",
        f"--source-ip-address {ip_network(source)} --destination-ip-address {ip_network(destination)}",
        *([] if number is None else [f"--destination-port {number}"]),
    ]
    rule = f"$({_COMMAND} rule create {' '.join(options)} -f value -c ID)"
    return f"{_COMMAND} policy add rule {scene.names.word(policy)} {rule}"


def _by_rule(scene: Scene) -> Why:
    names, (group, port, direction) = scene.names, _guarded_port(scene)
    last = next(visit for visit in reversed(scene.earlier) if visit.table is RULES)
    if (matched := _matched_rule(names, last)) is None or not names.sees(group):
        return _discreetly(scene)
    policy, rule = matched
    place = f"number {policy.firewall_rules.index(rule.id) + 1} of {names.of(policy)}"
    return Why(
        f"{names.of(rule)} ({_describe(rule)}) {'denies' if rule.action == 'deny' else 'rejects'} it: "
        f"it is {place}, the {direction} policy of {names.of(group)} on {names.of(port)}",
        f"{_allow_it(scene, policy)} --insert-before {names.word(rule)}",
    )


def _by_default(scene: Scene) -> Why:
    names, packet, (group, port, direction) = scene.names, scene.packet, _guarded_port(scene)
    if not names.sees(group):
        return _discreetly(scene)
    where = f"{names.of(group)} on {names.of(port)}"
    policy = names.view.get(FirewallPolicy, group.policy_id(ingress=bool(packet[f.INGRESS])) or "")
    if policy is None:
        fix = f"{_COMMAND} set --{direction}-firewall-policy POLICY {names.word(group)}"
        return Why(f"{where} has no {direction} policy, and the default is deny", fix)
    protocol, source, destination, number = _connection(scene)
    traffic = protocol if number is None else f"{protocol}/{number}"
    return Why(
        f"no rule of {names.of(policy)}, the {direction} policy of {where}, "
        f"matches {traffic} from {source} to {destination}",
        _allow_it(scene, policy),
    )


def _disabled(scene: Scene) -> Why:
    names, (group, port, _) = scene.names, _guarded_port(scene)
    if not names.sees(group):
        return _discreetly(scene)
    because = f"{names.of(group)} on {names.of(port)} is disabled, and so blocks everything"
    return Why(because, f"{_COMMAND} set --enable {names.word(group)}")


EXPLAINERS: Explainers = {
    Stopped.FIREWALL_DENIED: _by_rule,
    Stopped.FIREWALL_REJECTED: _by_rule,
    Stopped.FIREWALL_NO_RULE: _by_default,
    Stopped.FIREWALL_DISABLED: _disabled,
}
