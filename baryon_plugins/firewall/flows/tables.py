"""The firewall's tables, registers and reasons.

guest    allowed ─────────────────▶ gate ⇄ rules ▶ outcome ▶ allowed
router   next_hop ▶ track ▶ entry's gate ⇄ rules ▶ outcome ▶ exit's gate ⇄ rules ▶ outcome ▶ commit ▶ next_hop
"""

from enum import IntEnum
from functools import partial

from baryon_plugins.firewall.model import FirewallPolicy
from controller.pipeline import tables as t
from controller.pipeline.drops import DropReason, Reason
from controller.pipeline.fields import register
from controller.pipeline.stages import ROUTED, stage
from controller.pipeline.table import Bridge, declare

_ORDER = 100


class Stopped(DropReason):
    FIREWALL_DENIED = "a rule of its port's firewall group denies its connection"
    FIREWALL_REJECTED = "a rule of its port's firewall group rejects its connection"
    FIREWALL_NO_RULE = "no rule of its port's firewall group matches its connection"
    FIREWALL_DISABLED = "its port's firewall group is disabled, and so blocks everything"
    FIREWALL_NO_ZONE = "its router's node has no conntrack zone left for the firewall"


class RuleAction(IntEnum):
    """In `rule_action`: the action of the first rule that matched."""

    NONE = 0
    ALLOW = 1
    DENY = 2
    REJECT = 3


register("rule_action", 2)
register("at_router", 1)  # `guest` is a router's port, and `arriving` tells its exit from its entry
register("vetted", 1)  # its router's firewall has tracked it, and found it valid

_table = partial(declare, Bridge.INTEGRATION, plugin="firewall")

# fmt: off
TRACK = _table(
    160, "firewall_track", "Pass a router's packet through the router's conntrack zone",
    matches="eth_type zone translated from_outside", sets="guest arriving at_router fragment_check",
    leads_to="firewall_gate next_hop", miss=Reason.NOT_ROUTABLE)
GATE = _table(
    161, "firewall_gate", "Choose the port's policy for the direction of the connection",
    matches="guest arriving ct_state zone at_router eth_dst eth_type ip_proto fragment fragment_check",
    sets="guest ingress rule_action zone fragment_check",
    leads_to="check_zone firewall_gate firewall_rules firewall_outcome",
    miss=Reason.PORT_CLOSED)
RULES = _table(
    162, "firewall_rules", "Look-up: the first rule of the policy in `guest` that matches",
    matches="guest conjunction eth_type fragment ct_state ip_proto ipv4_src ipv4_dst ipv6_src ipv6_dst "
            "tcp_src tcp_dst udp_src udp_dst ct_proto ct_ipv4_src ct_ipv4_dst ct_ipv6_src ct_ipv6_dst "
            "ct_tp_src ct_tp_dst",
    sets="rule_action outlet mac", borrows=("guest", FirewallPolicy))
OUTCOME = _table(
    163, "firewall_outcome", "Let the packet go on, or drop it and count it for its port",
    matches="guest rule_action at_router arriving ct_state", sets="guest arriving packet_in",
    leads_to="allowed firewall_gate firewall_commit to_controller", miss=Reason.PORT_CLOSED)
COMMIT = _table(
    164, "firewall_commit", "Commit a router's new connection",
    matches="eth_type fragment ct_state", sets="at_router vetted", leads_to="next_hop")
FLOOD_OUTCOME = _table(
    165, "firewall_flood_outcome", "Look-up: tell a capture what became of a flood at its port",
    matches="rule_action")
NAT_OUT = _table(
    166, "firewall_nat_out", "Translate the source without a recirculation, since NAT here comes next",
    matches=t.NAT_OUT.matches, leads_to="after_nat_out", miss="nat_out")
# fmt: on

# One mark would let a packet that has passed its sender's firewall by its receiver's.
LEAVING_GUEST = stage(GATE, before=t.ALLOWED, order=_ORDER)
REACHING_GUEST = stage(GATE, before=t.ALLOWED, order=_ORDER)
ROUTING = stage(TRACK, before=ROUTED, order=_ORDER)
TRANSLATING = stage(NAT_OUT, before=t.NAT_OUT, order=_ORDER)
