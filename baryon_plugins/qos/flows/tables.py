"""Four stages name a port and a direction, and share the look-ups that limit and mark."""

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


def _stage(number: int, name: str, purpose: str, matches: str, before: Table) -> Stage:
    table = declare(
        Bridge.INTEGRATION,
        number,
        name,
        purpose,
        matches=matches,
        sets="guest qos_ingress",
        leads_to="qos_packets qos_bits qos_mark",
        miss=before.name,
        plugin="qos",
    )
    return stage(table, before=before, order=_ORDER)


def _look_up(number: int, name: str, purpose: str, matches: str, sets: str = "") -> Table:
    return declare(Bridge.INTEGRATION, number, name, purpose, matches=matches, sets=sets, plugin="qos")


SENT = _stage(175, "qos_sent", "What a guest sends", "source", FROM_GUEST)
# After the security groups, so that what they refuse uses up nothing.
ADMITTED = _stage(176, "qos_admitted", "What a port's groups let in", "guest arriving flooded", t.ALLOWED)
DELIVERED = _stage(177, "qos_delivered", "What reaches a router or an open port", "target eth_type", TO_GUEST)
ROUTED_OUT = _stage(
    178, "qos_routed_out", "What a router sends outside", "exit eth_type ipv4_src", FROM_ROUTER
)

# One meter a flow: a switch that loses a meter deletes only the flows that begin with it.
PACKETS = _look_up(180, "qos_packets", "Look-up: limit the packet rate", "guest qos_ingress")
BITS = _look_up(181, "qos_bits", "Look-up: limit the bandwidth", "guest qos_ingress")
MARK = _look_up(182, "qos_mark", "Look-up: set the DSCP", "guest qos_ingress eth_type", sets="dscp marked")
