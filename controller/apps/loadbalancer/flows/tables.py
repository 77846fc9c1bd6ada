"""The tables that balance in flows.

The client's node chooses a member and remembers it, but translates nothing: conntrack cannot re-point a
translation, and a UDP stream must be able to leave its member. The member's node translates. Between the two,
a frame has a MAC that stands for the first node and one that stands for the member. Each node saves the MACs
that a connection came with, so a reply retraces the way whatever routes or floating IP its member has.

request   deliver ▶ track ▶ listener ▶ member ▶ choice ▶ link ┄┄ link ▶ deliver
reply     find_source ▶ reply ▶ untranslated ▶ link ┄┄ link ▶ return ▶ track ▶ listener ▶ switch
"""

from functools import partial

from controller.apps.loadbalancer.model import Listener, Pool
from controller.pipeline import tables as t
from controller.pipeline.actions import Copy, assign
from controller.pipeline.audience import users_of
from controller.pipeline.drops import DropReason, Reason
from controller.pipeline.fields import CT_ETH_DST, CT_ETH_SRC, ETH_DST, ETH_SRC
from controller.pipeline.stages import FROM_GUEST, TO_GUEST, stage
from controller.pipeline.table import Bridge, declare
from controller.pipeline.values import NO_PORT

# After every stage that holds a port to its rules.
_ORDER = 950
USERS = users_of("loadbalancer")


class Unserved(DropReason):
    CLIENT_NOT_ALLOWED = "its source is not among the allowed_cidrs of the load balancer's listener"
    BALANCER_DISABLED = "its load balancer, or the listener, pool or member that it uses, is disabled"
    NO_MEMBER = "its load balancer's listener has no member that takes connections"
    LISTENER_FULL = "its load balancer's listener has as many streams as its connection_limit allows"
    MEMBER_GONE = "it is a reply of a member or a connection that its load balancer no longer has"
    TOO_BIG_FOR_MEMBER = "it is larger than the MTU of its member's network"
    VIP_ELSEWHERE = "it is for a load balancer's VIP, and came to its port in a subnet of members"


# What a frame needs to set out anew, perhaps on another network and by the port that it came from.
AFRESH = assign(arrival_port=NO_PORT, from_uplink=False, borrowed_mac=False, router=0, stages=0)
TURN_ROUND = Copy(CT_ETH_SRC, ETH_DST), Copy(CT_ETH_DST, ETH_SRC)
_AFRESH = "arrival_port from_uplink borrowed_mac router stages"

_table = partial(declare, Bridge.INTEGRATION, plugin="loadbalancer")
_of_pool = partial(_table, borrows=("exit", Pool))
_of_listener = partial(_table, borrows=("exit", Listener))

# fmt: off
DIRECT = _table(
    183, "balancer_direct", "Keep a connection to a member's own address apart from its balanced ones",
    matches="target outlet zone eth_type ip_proto ipv4_dst ipv6_dst tcp_dst udp_dst ct_state fragment "
            "fragment_check",
    sets="router tcp_dst udp_dst zone fragment_check", leads_to="check_zone balancer_direct deliver")
STREAMS = _of_listener(
    188, "balancer_streams", "Look-up, filled by the switch: the UDP streams of a listener that has a limit")
LIMIT = _of_listener(
    189, "balancer_limit", "Pass a known stream, and a new one if its listener has room",
    matches="exit scope", sets="exit scope", leads_to="balancer_limit balancer_member",
    miss=Unserved.LISTENER_FULL)
TRACK = _table(
    191, "balancer_track", "Pass a packet of a VIP through its load balancer's conntrack zone",
    matches="target eth_type", sets="mac zone fragment_check", leads_to="balancer_listener",
    miss=Reason.PORT_CLOSED)
LISTENER = _table(
    192, "balancer_listener", "Lead an allowed client to its listener's pool, and a reply back to its client",
    matches="target arriving eth_type ip_proto ct_state ct_mark ct_proto ct_tp_dst ct_ipv4_src ct_ipv6_src "
            "zone fragment fragment_check",
    sets=f"exit eth_src eth_dst source address service scope fragment_check {_AFRESH}",
    leads_to="check_zone balancer_listener balancer_streams balancer_limit balancer_member deliver allowed "
             "find_source switch",
    miss=Unserved.MEMBER_GONE)
MEMBER = _of_pool(
    193, "balancer_member", "Keep a connection to its member while that serves, or else hash it",
    matches="exit eth_type fragment ct_mark", sets=f"network eth_src eth_dst address service scope {_AFRESH}",
    leads_to="balancer_link balancer_sessions balancer_choice", miss=Unserved.NO_MEMBER)
CHOICE = _of_pool(
    194, "balancer_choice", "Put a member's key into `scope` by the hash, and commit the connection to it",
    matches="exit eth_type service scope", sets=f"network eth_src eth_dst scope {_AFRESH}",
    leads_to="balancer_choice balancer_link", miss=Unserved.NO_MEMBER)
SESSIONS = _of_pool(
    195, "balancer_sessions", "Look-up, filled by the switch: the member that a client's address last had")
LINK = _table(
    196, "balancer_link", "Translate a request for a local member, or take a reply for this node",
    matches="network eth_dst eth_type ipv4_src ipv6_src too_big ct_state fragment fragment_check",
    sets="target eth_dst zone fragment_check stages",
    leads_to="check_zone balancer_link balancer_return deliver", miss="uplink")
RETURN = _table(
    197, "balancer_return", "Name the load balancer of the member that replies",
    matches="network eth_src", sets="network target arriving", leads_to="balancer_track",
    miss=Unserved.MEMBER_GONE)
REPLY = _table(
    198, "balancer_reply", "Pass what a member's service sends through that service's conntrack zone",
    matches="source eth_type ip_proto ipv4_src ipv6_src tcp_src udp_src ct_state ct_mark "
            "icmpv4_type icmpv6_type fragment fragment_check",
    sets="zone fragment_check", leads_to="check_zone balancer_reply balancer_untranslated find_source")
UNTRANSLATED = _table(
    199, "balancer_untranslated", "Send a balanced connection's reply to the node that chose the member",
    matches="source zone eth_type ip_proto ipv4_dst ipv6_dst ct_state ct_eth_src fragment fragment_check",
    sets="eth_src eth_dst tcp_src udp_src target zone fragment_check",
    leads_to="check_zone balancer_untranslated balancer_link find_source")
# fmt: on

TO_OPEN_VIP = stage(TRACK, before=TO_GUEST, order=_ORDER)
TO_FILTERED_VIP = stage(TRACK, before=t.ALLOWED, order=_ORDER)
FROM_OTHER_NODE = stage(LINK, before=t.FIND_SOURCE, order=0)
TO_MEMBER = stage(DIRECT, before=TO_GUEST, order=_ORDER)
FROM_MEMBER = stage(REPLY, before=FROM_GUEST, order=_ORDER)
