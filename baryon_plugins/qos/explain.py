"""What `trace` says of a limit or a mark."""

from baryon_plugins.qos.flows import tables as q
from baryon_plugins.qos.flows.limits import limits_of, mark_of
from baryon_plugins.qos.model import EGRESS, INGRESS, EffectivePolicy, QosPolicy
from controller.debug.names import Names
from controller.debug.trace.tables import Visit
from controller.model.port import Port
from controller.model.router_port import role_of
from controller.pipeline.fields import GUEST


def narrate(names: Names, visit: Visit) -> str:
    if visit.table not in (q.PACKETS, q.BITS, q.MARK) or not visit.flow:
        return ""
    port = names.by_key(Port, visit.packet[GUEST])
    if not port or not (effective := names.view.get(EffectivePolicy, port.id)):
        return ""
    owner = names.by_id(port.device_id) if role_of(port.device_owner) else port
    if not (owner and names.sees(owner)):
        return ""
    policy = names.of(names.view.get(QosPolicy, effective.policy_id))
    if visit.table is q.MARK:
        mark = mark_of(names.view, effective)
        return "" if mark is None else f"{policy} marks it with DSCP {mark}"
    direction, verb = (INGRESS, "receives") if visit.packet[q.QOS_INGRESS] else (EGRESS, "sends")
    for limit in limits_of(names.view, effective):
        if (limit.table, limit.direction) == (visit.table, direction):
            return f"{policy} holds what {names.of(port)} {verb} to {limit.meter(0).rate_text}"
    return ""
