"""Four stages name a port and a direction, and share the look-ups that limit and mark."""

from functools import partial

from controller.pipeline import tables as t
from controller.pipeline.drops import DropReason
from controller.pipeline.fields import register
from controller.pipeline.stages import FROM_GUEST, FROM_ROUTER, TO_GUEST, Stage, stage
from controller.pipeline.table import Bridge, Table, declare

_ORDER = 200
# With `guest`, whose rules apply.
QOS_INGRESS = register("qos_ingress", 1)


class Stopped(DropReason):
    QOS_NO_METER = "its node has no meter left for its QoS policy"


_table = partial(declare, Bridge.INTEGRATION, plugin="qos")


def _stage(number: int, name: str, purpose: str, matches: str, before: Table) -> Stage:
    sets, leads_to = "guest qos_ingress", "qos_packets qos_bits qos_mark"
    table = _table(number, name, purpose, matches=matches, sets=sets, leads_to=leads_to, miss=before.name)
    return stage(table, before=before, order=_ORDER)


SENT = _stage(175, "qos_sent", "What an instance sends", "source", FROM_GUEST)
# After the security groups, so that what they refuse uses up nothing.
ADMITTED = _stage(176, "qos_admitted", "What a port's groups let in", "guest arriving flooded", t.ALLOWED)
DELIVERED = _stage(177, "qos_delivered", "What reaches a router or an open port", "target eth_type", TO_GUEST)
ROUTED_OUT = _stage(
    178, "qos_routed_out", "What a router sends outside", "exit eth_type ipv4_src", FROM_ROUTER
)

# One meter a flow: a switch that loses a meter deletes only the flows that begin with it.
PACKETS = _table(180, "qos_packets", "Look-up: limit the packet rate", matches="guest qos_ingress")
BITS = _table(181, "qos_bits", "Look-up: limit the bandwidth", matches="guest qos_ingress")
MARK = _table(
    182, "qos_mark", "Look-up: set the DSCP", matches="guest qos_ingress eth_type", sets="dscp marked"
)
