"""The routers' own tables, and why they drop a packet."""

from functools import partial

from controller.pipeline.drops import DropReason, Reason
from controller.pipeline.table import Bridge, declare


class RouterReason(DropReason):
    NO_ROUTE = "the router has no route to its destination"
    EXPIRED = "its TTL ran out"
    OTHER_SCOPE = "its destination is in another address scope, or behind NAT"
    FENCED = "its gateway node sees none of its peers, and so is silent on provider networks"
    NOT_TRANSLATABLE = "conntrack found it invalid, so NAT cannot translate it"
    FORWARDING_CHANGED = "the port forwarding that its connection used has changed or gone"
    NO_LISTENER = "it is for the router's own address, which answers only ping"


_int = partial(declare, Bridge.INTEGRATION)

# fmt: off
GATEWAY_FENCE = _int(
    61, "gateway_fence", "Keep a router off physical networks while its gateway node sees none of its peers",
    matches="mac", sets="cleared", leads_to="uplink")
FORWARD_PORT = _int(
    101, "forward_port", "Lead a new connection to its forwarding's instance, and keep old ones to theirs",
    matches="target eth_type ip_proto ct_state ct_mark ct_proto ct_tp_dst fragment fragment_check",
    sets="guest arriving flooded outlet service zone fragment_check packet_in",
    leads_to="check_zone forward_port read_peer read_service rules open_nat after_nat_in router_self "
             "to_controller",
    miss=RouterReason.FORWARDING_CHANGED)
AFTER_NAT_IN = _int(
    102, "after_nat_in", "Lead a floating IP's new connection to its instance, and drop what is invalid",
    matches="target ct_state ct_proto ct_tp_dst eth_type ipv4_dst translated fragment fragment_check",
    sets="guest arriving flooded outlet translated scope fragment_check",
    leads_to="check_zone after_nat_in read_peer read_service rules open_nat snat_sync route")
OPEN_NAT = _int(
    103, "open_nat", "Translate a new connection, and commit it if security groups will allow it",
    matches="target outlet eth_type ipv4_dst ip_proto fragment ct_state ct_proto ct_tp_dst",
    sets="ipv4_dst tcp_dst udp_dst translated scope zone fragment_check", leads_to="route after_nat_in",
    miss=RouterReason.NOT_TRANSLATABLE)
ROUTE = _int(
    110, "route", "Choose the exit and the next hop, by the longest prefix",
    matches="router from_outside eth_type ipv4_dst ipv6_dst fragment ip_proto icmpv4_type",
    sets="exit to_outside address packet_in mac service",
    leads_to="check_ttl choose_hop router_self to_controller")
ROUTER_SELF = _int(
    111, "router_self", "Answer a ping for the router's own address",
    matches="eth_type ip_proto icmpv4_type icmpv6_type fragment",
    sets="eth_src eth_dst ipv4_src ipv4_dst ipv6_src ipv6_dst icmpv4_type icmpv6_type ttl mac address "
         "arrival_port from_uplink translated scope packet_in",
    leads_to="switch to_controller")
CHECK_TTL = _int(
    112, "check_ttl", "Stop a packet that may go no further",
    matches="eth_type ttl ipv6_src", sets="packet_in", leads_to="to_controller", miss="check_size")
CHECK_SIZE = _int(
    113, "check_size", "Measure a packet from a larger external network, or note the MTU of its own",
    matches="exit target from_outside", sets="too_big service", leads_to="too_big compare_mtu",
    miss="choose_path")
TOO_BIG = _int(
    114, "too_big", "Hand the controller a packet that is too large, to refuse or fragment",
    matches="too_big", sets="packet_in", leads_to="to_controller", miss="choose_path")
CHOOSE_PATH = _int(
    115, "choose_path", "Choose the way out: from here, or by a floating IP, source NAT or the gateway node",
    matches="exit from_outside to_outside eth_type scope ipv4_src ipv4_dst",
    sets="exit to_translate network eth_src eth_dst from_uplink arrival_port stages",
    leads_to="check_scope next_hop to_gateway switch", miss="check_scope")
TO_GATEWAY = _int(
    116, "to_gateway", "Pass the frame, unrouted, to the gateway node",
    matches="from_uplink", leads_to="uplink", miss=Reason.NO_GATEWAY)
CHECK_SCOPE = _int(
    117, "check_scope", "Keep the packet in its address scope",
    matches="exit eth_type scope translated", leads_to="next_hop", miss=RouterReason.OTHER_SCOPE)
COMPARE_MTU = _int(
    118, "compare_mtu", "Measure the packet if the exit's MTU is below the one that was noted",
    matches="exit service", sets="too_big", leads_to="too_big", miss="choose_path")
CHOOSE_HOP = _int(
    119, "choose_hop", "Of a route's several next hops, take the one that has the connection's bucket",
    matches="router mac service", sets="exit to_outside address", leads_to="check_ttl")
AFTER_NAT_OUT = _int(
    132, "after_nat_out", "Drop what NAT could not translate",
    matches="ct_state exit to_translate eth_type ipv4_src fragment fragment_check", sets="fragment_check",
    leads_to="check_zone after_nat_out snat_sync router_out")
SNAT_SYNC = _int(
    133, "snat_sync", "Look-up: choose the packets of source NAT that the router's standbys get a copy of",
    matches="to_translate eth_type fragment ip_proto tcp_flags ct_state ct_mark",
    sets="address eth_dst ipv4_src udp_src", leads_to="snat_check_port snat_sample snat_send snat_report")
ND_REPLY = _int(
    150, "nd_reply", "Turn a solicitation for a router's address into its advertisement",
    matches="eth_type ip_proto icmpv6_type icmpv6_code nd_sll",
    sets="eth_src eth_dst ipv6_src ipv6_dst nd_tll nd_option nd_flags icmpv6_type packet_in",
    leads_to="nd_reply answer to_controller")
WATCH_NEIGHBOUR = _int(
    204, "watch_neighbour", "Tell the controller when another MAC claims such an address",
    matches="network source address mac", sets="packet_in", leads_to="to_controller")
# fmt: on
