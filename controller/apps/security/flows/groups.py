"""Security groups as conjunctions, so that flows grow as ports + rules + members.

A group has one conjunction, (its local ports) x (its rules), for the rules that name a prefix or no remote.
For each group or address group that its rules name, it has another: (ports) x (rules) x (members).
Their ids come from keys, which are never reused.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from controller.model.derived import LivePort
from controller.model.port import Port
from controller.model.protocols import ANY_PROTOCOL, ICMP_PROTOCOLS, protocol_number
from controller.model.record import Record
from controller.model.security_group import INGRESS, AddressGroup, SecurityGroup, SecurityGroupRule
from controller.pipeline import tables as t
from controller.pipeline.actions import MAX_CONJUNCTIONS, Conjunction, Resubmit
from controller.pipeline.audience import Audience, Item, Parcel, node
from controller.pipeline.fields import Value
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import Index, View, app, rule
from controller.pipeline.traffic import ETH_TYPES
from controller.pipeline.values import port_blocks

_PORTS, _RULES, _MEMBERS = range(3)
# The planner can pause only between parcels.
_ADDRESSES_A_PARCEL = 100


@dataclass(frozen=True, slots=True, kw_only=True)
class Remotes(Record):
    """The groups and address groups that a security group's rules name. The id is the group's."""

    # By remote, the key of the oldest rule that names it.
    first_rule_keys: dict[str, int]


@dataclass(frozen=True, slots=True, kw_only=True)
class Reference(Record):
    """A security group names a remote. The id and the key are those of its oldest rule that does."""

    key: int
    remote_id: str


_RULES_WITH_REMOTES = Index(
    SecurityGroupRule, lambda each: [each.security_group_id] if each.remote_id else []
)
_REFERENCES_TO = Index(Reference, lambda reference: [reference.remote_id])


def _enforcers(group_id: str) -> Audience:
    """The nodes with a port in the group, and those that translate for one."""
    return Audience("security group", group_id)


def _referrers(remote_id: str) -> Audience:
    """The nodes that enforce a rule which names this group or address group."""
    return Audience("remote", remote_id)


def _own(group: SecurityGroup, clause: int) -> Conjunction:
    return Conjunction(2 * group.key, clause, clauses=2)


def _with_remote(first_rule_key: int, clause: int) -> Conjunction:
    return Conjunction(2 * first_rule_key + 1, clause, clauses=3)


def _allow(conjunction: Conjunction) -> Flow:
    return Flow(t.RULES, Match(conjunction=conjunction.number), Resubmit(t.ALLOWED))


def _first_rule_keys(view: View, permit: SecurityGroupRule) -> dict[str, int]:
    return view.need(Remotes, permit.security_group_id).first_rule_keys


@rule(Remotes, SecurityGroup)
def gather_remotes(view: View, group_id: str) -> Remotes:
    view.need(SecurityGroup, group_id)
    newest_first = sorted(view.all(_RULES_WITH_REMOTES, group_id), key=lambda each: -each.key)
    return Remotes(id=group_id, first_rule_keys={each.remote_id: each.key for each in newest_first})


@rule(Reference, SecurityGroupRule)
def refer(view: View, rule_id: str) -> Reference | None:
    """Members read these and not the rules, so that another rule costs them nothing."""
    permit = view.need(SecurityGroupRule, rule_id)
    if permit.remote_id and _first_rule_keys(view, permit).get(permit.remote_id) == permit.key:
        return Reference(id=rule_id, key=permit.key, remote_id=permit.remote_id)
    return None


@app(SecurityGroup)
def allow(view: View, group: SecurityGroup) -> Iterator[Parcel]:
    yield _enforcers(group.id).gets(_allow(_own(group, _RULES)))
    for remote_id, key in view.need(Remotes, group.id).first_rule_keys.items():
        yield _enforcers(group.id).gets(_allow(_with_remote(key, _RULES)), _referrers(remote_id))


@app(LivePort)
def list_guest(view: View, live: LivePort) -> Iterator[Parcel]:
    port = view.need(Port, live.id)
    if port.filtered and port.security_groups:
        yield node(live.node_id).gets(*rules_of(view, port))


def rules_of(view: View, port: Port) -> tuple[Item, ...]:
    """What a node needs to put a packet to the port's groups."""
    clauses = []
    for group_id in port.security_groups:
        clauses.append(_own(view.need(SecurityGroup, group_id), _PORTS))
        clauses += [
            _with_remote(key, _PORTS) for key in view.need(Remotes, group_id).first_rule_keys.values()
        ]
    return *map(_enforcers, port.security_groups), *_clause(Match(guest=port.key), clauses)


@app(SecurityGroupRule)
def list_rule(view: View, permit: SecurityGroupRule) -> Iterator[Parcel]:
    yield _for_rule(view, permit, _services(permit))


@app(SecurityGroupRule, about=lambda permit: permit.security_group_id)
def pass_fragments(view: View, permit: SecurityGroupRule) -> Iterator[Parcel]:
    """A later fragment shows no ports, and in IPv6 no protocol. It is useless alone.

    Many rules share this flow. It is their group's, so that one more of them does not change its cookie.
    """
    if (protocol := protocol_number(permit.protocol)) != ANY_PROTOCOL:
        yield _for_rule(
            view, permit, [{"headless": True} | ({"protocol": protocol} if permit.ip_version == 4 else {})]
        )


def _for_rule(view: View, permit: SecurityGroupRule, services: Iterable[Mapping[str, Value]]) -> Parcel:
    if permit.remote_id:
        clause = _with_remote(_first_rule_keys(view, permit)[permit.remote_id], _RULES)
    else:
        clause = _own(view.need(SecurityGroup, permit.security_group_id), _RULES)
    common: dict[str, Value] = {
        "eth_type": ETH_TYPES[permit.ip_version],
        "ingress": permit.direction == INGRESS,
    }
    if permit.normalized_cidr and not permit.normalized_cidr.endswith("/0"):
        common["address"] = permit.normalized_cidr
    flows = (Flow(t.RULES, Match(**common, **service), clause) for service in services)
    return _enforcers(permit.security_group_id).gets(*flows)


@app(Port)
def list_member(view: View, port: Port) -> Iterator[Parcel]:
    addresses = [each.ip_address for each in port.fixed_ips]
    addresses += [each.ip_address for each in port.allowed_address_pairs]
    for group_id in port.security_groups:
        yield _list_addresses(view, group_id, addresses)


@app(AddressGroup)
def list_address_group(view: View, group: AddressGroup) -> Iterator[Parcel]:
    if view.find(_REFERENCES_TO, group.id):
        for start in range(0, len(group.addresses), _ADDRESSES_A_PARCEL):
            yield _list_addresses(view, group.id, group.addresses[start : start + _ADDRESSES_A_PARCEL])


def _list_addresses(view: View, remote_id: str, addresses: Iterable[str]) -> Parcel:
    clauses = [_with_remote(each.key, _MEMBERS) for each in view.all(_REFERENCES_TO, remote_id)]
    matches = (Match(eth_type=ETH_TYPES[6 if ":" in each else 4], address=each) for each in addresses)
    return _referrers(remote_id).gets(*(flow for match in matches for flow in _clause(match, clauses)))


def _clause(match: Match, conjunctions: list[Conjunction]) -> list[Flow]:
    """The engine joins the flows that have one match, and shares out what one message cannot hold."""
    ordered = sorted(conjunctions, key=lambda each: each.number)
    starts = range(0, len(ordered), MAX_CONJUNCTIONS)
    return [Flow(t.RULES, match, ordered[start : start + MAX_CONJUNCTIONS]) for start in starts]


def _services(permit: SecurityGroupRule) -> Iterator[dict[str, Value]]:
    protocol, low, high = protocol_number(permit.protocol), permit.port_range_min, permit.port_range_max
    if protocol == ANY_PROTOCOL:
        yield {}
    elif low is None:
        yield {"protocol": protocol}
    elif high is None:
        yield {"protocol": protocol, "message_type": low}
    elif protocol in ICMP_PROTOCOLS:
        yield {"protocol": protocol, "message_type": low, "service": high}
    else:
        for block in port_blocks(low, high):
            yield {"protocol": protocol, "service": block}
