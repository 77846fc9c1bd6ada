"""A policy's rules as flows, in which an earlier rule has a higher priority.

A tracked packet is matched by its connection's first packet. So replies pass, and every packet is judged by
the rules as they are now.
"""

from collections.abc import Iterator
from typing import NamedTuple

from baryon_plugins.firewall.flows.tables import RULES, RuleAction
from baryon_plugins.firewall.model import ALLOW, MAX_RULES, FirewallPolicy, FirewallRule, port_bounds
from controller.model.protocols import ANY_PROTOCOL
from controller.pipeline.actions import Conjunction, assign
from controller.pipeline.audience import Audience, Parcel
from controller.pipeline.fields import Masked
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import View, app
from controller.pipeline.table import Priority
from controller.pipeline.traffic import ETH_TYPES, Kind
from controller.pipeline.values import LATER_FRAGMENT, NO_PORT, TCP, ct_state, port_blocks

FIRST_PRIORITY = Priority.NORMAL + MAX_RULES


class _Headers(NamedTuple):
    """The fields that a rule reads. Addresses and ports are stems, for `_src` and `_dst`."""

    state: Masked
    protocol: str
    address: str
    port: str


def enforcers(policy_id: str) -> Audience:
    """The nodes with a port that has the policy."""
    return Audience("firewall policy", policy_id)


@app(FirewallPolicy)
def list_rules(view: View, policy: FirewallPolicy) -> Iterator[Parcel]:
    for index, rule_id in enumerate(policy.firewall_rules):
        if not (rule := view.need(FirewallRule, rule_id)).enabled:
            continue
        address, port = f"ipv{rule.ip_version}", "tcp" if rule.ip_protocol == TCP else "udp"
        for headers in (
            _Headers(ct_state(tracked=True, invalid=False), "ct_proto", f"ct_{address}", "ct_tp"),
            _Headers(ct_state(tracked=False), "ip_proto", address, port),
        ):
            yield enforcers(policy.id).gets(*_flows(policy, rule, FIRST_PRIORITY - index, headers))


def _flows(policy: FirewallPolicy, rule: FirewallRule, priority: int, headers: _Headers) -> Iterator[Flow]:
    decide = assign(rule_action=RuleAction[rule.action.upper()], mac=rule.key)  # `mac` is idle here
    if rule.action != ALLOW:
        decide += assign(outlet=NO_PORT)  # which is all that a flood heeds
    ends: Kind = {"guest": policy.key, "eth_type": ETH_TYPES[rule.ip_version], "ct_state": headers.state}
    for end, address in (("src", rule.source_ip_address), ("dst", rule.destination_ip_address)):
        ends |= {f"{headers.address}_{end}": address} if address else {}
    service = ends | ({} if rule.ip_protocol == ANY_PROTOCOL else {headers.protocol: rule.ip_protocol})

    sources = _blocks(f"{headers.port}_src", rule.source_port)
    destinations = _blocks(f"{headers.port}_dst", rule.destination_port)
    if min(len(sources), len(destinations)) == 1:
        for ports in (source | destination for source in sources for destination in destinations):
            yield Flow(RULES, Match(**service, **ports), decide, priority=priority)
    else:
        # Two ranges take their sum of flows, and not their product.
        yield Flow(RULES, Match(**ends, conjunction=rule.key), decide, priority=priority)
        for clause, blocks in enumerate((sources, destinations)):
            meets = Conjunction(rule.key, clause, clauses=2)
            yield from (Flow(RULES, Match(**service, **ports), meets, priority=priority) for ports in blocks)

    # A later fragment shows no ports, and in IPv6 no protocol. It is useless alone.
    shown = service if rule.ip_version == 4 else ends
    if rule.action == ALLOW and (rule.source_port or rule.destination_port or shown != service):
        yield Flow(RULES, Match(**shown, fragment=LATER_FRAGMENT), decide, priority=priority)


def _blocks(field: str, ports: str | None) -> list[Kind]:
    return [{field: block} for block in port_blocks(*port_bounds(ports))] if ports else [{}]
