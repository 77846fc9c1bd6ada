"""An entry of the flow log, and how a tap's copy becomes one."""

from dataclasses import dataclass, replace

from controller.apps.flowlog.model import ACCEPT, Log
from controller.debug.copies import Headers, drop_in_words, rule_in_words
from controller.debug.names import Names
from controller.model.declaration import KINDS
from controller.model.port import Port
from controller.model.resource import Resource
from controller.model.router_port import Role, role_of
from controller.pipeline.indexes import PORTS_BY_NETWORK
from controller.pipeline.packet_ins import PacketIn
from controller.pipeline.program import Index, View
from controller.pipeline.taps import FILTERS, Filter

_LOGS = Index(Log, lambda log: [log.target_id or log.resource_id or log.project_id])
_PORTS_AT = Index(Port, lambda port: [(port.project_id, each.ip_address) for each in port.fixed_ips])


@dataclass(frozen=True, slots=True)
class Named:
    """A resource, with the name that it had then."""

    id: str
    name: str


@dataclass(frozen=True, slots=True, kw_only=True)
class FlowLogEntry:
    # It rises with time.
    id: int = 0
    time: str = ""
    # The port's.
    project_id: str
    # ACCEPT, DROP or LEFT_OUT.
    event: str
    # The packets of about a second that were alike. For LEFT_OUT, which has no more, those that got no entry.
    packets: int = 1
    resource_type: str | None = None
    port: Named | None = None
    # The packet's, as the port sees it: ingress or egress.
    direction: str | None = None
    protocol: str | None = None
    source: str | None = None
    source_port: int | None = None
    destination: str | None = None
    destination_port: int | None = None
    # Such as TCP's flags, or ICMP's type.
    detail: str | None = None
    # The project's own port at the other end.
    peer: Named | None = None
    # The group whose rule decided, or else all that were asked.
    groups: tuple[Named, ...] = ()
    rule_id: str | None = None
    # Of a drop.
    reason: str | None = None
    # The rule or the reason, in words.
    because: str | None = None


def make_entry(names: Names, packet: PacketIn, port: Port, event: str) -> FlowLogEntry | None:
    """None if no log asks for it: a switch cannot tell which of a port's groups allowed a packet."""
    view, by = names.view, FILTERS[packet["tap_filter"]]
    groups = by.groups(view, port)
    logged = _logged_groups(view, by, port, groups, event)
    if not logged:
        return None
    asked = groups if None in logged else [each for each in groups if each.id in logged]
    group, rule = next(
        ((each, rule) for each in asked if (rule := by.rule(view, packet, each))), (None, None)
    )
    reason = None
    if event != ACCEPT:
        reason, because = drop_in_words(names, by, packet, port)
    elif group and rule:
        because = rule_in_words(names, by, group, rule)
    elif len(asked) == len(groups):
        because = "a rule that has since changed"
    else:
        return None
    headers, arriving = Headers.read(packet.frame), bool(packet["arriving"])
    entry = FlowLogEntry(
        project_id=port.project_id,
        event=event,
        resource_type=KINDS[by.group].singular,
        port=Named(port.id, port.name or (names.of(port) if role_of(port.device_owner) else "")),
        direction="ingress" if arriving else "egress",
        protocol=headers.protocol,
        source=headers.source,
        source_port=headers.source_port,
        destination=headers.destination,
        destination_port=headers.destination_port,
        detail=headers.detail,
        peer=_peer(view, port, headers.source if arriving else headers.destination),
        groups=tuple(map(_named, names.visible([group] if group else groups))),
        reason=reason,
        because=because,
    )
    return replace(entry, rule_id=rule.id) if group and rule and names.sees(group) else entry


def _named(resource: Resource) -> Named:
    return Named(resource.id, getattr(resource, "name", ""))


def _logged_groups(view: View, by: Filter, port: Port, groups: list[Resource], event: str) -> set[str | None]:
    """Their ids, where None stands for all."""
    subjects = port.id, port.project_id, *(each.id for each in groups if each.project_id == port.project_id)
    logs = (log for subject in subjects for log in view.all(_LOGS, subject))
    kind = KINDS[by.group].singular
    return {log.resource_id for log in logs if log.resource_type == kind and event in log.events}


def _peer(view: View, port: Port, address: str) -> Named | None:
    """On its network, or else on one that shares a router with that. Others may have the same address."""

    def routers(network_id: str) -> set[str]:
        return {each.router_id for each in view.all(PORTS_BY_NETWORK, (network_id, Role.INTERFACE))}

    holders = view.all(_PORTS_AT, (port.project_id, address))
    near = [each for each in holders if each.network_id == port.network_id]
    near = near or [each for each in holders if routers(each.network_id) & routers(port.network_id)]
    return _named(near[0]) if len(near) == 1 else None
