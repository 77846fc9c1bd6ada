"""The map of the pipeline."""

from functools import partial

from controller.pipeline.drops import Reason
from controller.pipeline.table import Bridge, declare

_int = partial(declare, Bridge.INTEGRATION)
_tun = partial(declare, Bridge.TUNNEL)

# fmt: off
CLASSIFY = _int(
    0, "classify", "Name the network and the port that a frame came from",
    matches="in_port vlan eth_src eth_type ip_proto ipv4_dst ipv6_dst tcp_src tcp_dst",
    sets="network source from_uplink guest zone packet_in",
    leads_to="to_controller port_security find_source",
    miss=Reason.UNKNOWN_PORT)
PORT_SECURITY = _int(
    10, "port_security", "Look up each source that a guest's frame claims",
    matches="eth_type ipv4_src ipv4_dst ipv6_src ipv6_dst ip_proto udp_src udp_dst icmpv6_type icmpv6_code "
            "nd_sll nd_tll arp_spa",
    sets="mac family address", leads_to="allowed_source egress", miss=Reason.NOT_IP)
EGRESS = _int(
    11, "egress", "Stop what is forged, pass what every guest needs, and track the rest if it is unicast",
    matches="forged network zone eth_dst eth_type ipv4_dst ipv6_dst ttl ip_proto udp_src udp_dst icmpv6_type",
    sets="fragment_check", leads_to="denied find_source acl_verdict", miss=Reason.NOT_IP)
FIND_SOURCE = _int(
    30, "find_source", "Ask whether the sender's MAC is a port's",
    matches="eth_type ip_proto icmpv6_type icmpv6_code", sets="mac address",
    leads_to="watch_neighbour fdb learn_source")
LEARN_SOURCE = _int(
    31, "learn_source", "Learn where a MAC that is no port's lives",
    matches="network target", leads_to="metadata", miss="metadata")
METADATA = _int(
    32, "metadata", "Pass a metadata request only from its port's own fixed address",
    matches="source from_uplink eth_type ipv4_src ipv4_dst", leads_to="metadata_server", miss="arp_responder")
METADATA_SERVER = _int(
    33, "metadata_server", "Address the request to one of its network's servers",
    matches="network eth_dst", sets="eth_dst", leads_to="switch", miss=Reason.NO_METADATA)
ARP_RESPONDER = _int(
    40, "arp_responder", "Look up the address that a local guest asks for",
    matches="network source from_uplink eth_dst eth_type arp_op arp_tpa ip_proto icmpv6_type icmpv6_code "
            "nd_target",
    sets="mac address packet_in", leads_to="neighbour arp_reply nd_reply to_controller switch",
    miss="switch")
ARP_REPLY = _int(
    41, "arp_reply", "Turn the request into its reply if the address is known",
    matches="eth_type mac", sets="eth_src eth_dst arp_op arp_sha arp_tha arp_spa arp_tpa",
    leads_to="switch answer")
SWITCH = _int(
    50, "switch", "Find the port that owns the destination MAC",
    matches="eth_dst", sets="mac target", leads_to="learned_macs fdb deliver flood")
DELIVER = _int(
    51, "deliver", "Hand the frame to its port if that is here",
    matches="target from_uplink eth_type ip_proto tcp_src tcp_dst ipv4_src ipv6_src",
    sets="router from_outside guest outlet zone", leads_to="router_in flood ingress", miss="uplink")
FLOOD = _int(
    52, "flood", "Copy the frame to local ports, and to the uplink unless it came from there",
    matches="from_uplink", sets="target flood_list", leads_to="flood_ports uplink")
FLOOD_PORTS = _int(
    53, "flood_ports", "A network's local ports without port security, in lists of bounded length",
    matches="network flood_list from_uplink", sets="flood_list", leads_to="flood_ports flood_secured")
UPLINK = _int(
    60, "uplink", "Tag the frame with its local VLAN and pass it to br-tun or a provider bridge",
    matches="network from_uplink target borrowed_mac eth_src cleared",
    sets="vlan vlan_priority eth_src borrowed_mac mac",
    leads_to="uplink gateway_fence", miss=Reason.NO_UPLINK)
GATEWAY_FENCE = _int(
    61, "gateway_fence", "Keep a router's frames off the wire while its gateway node sees none of its peers",
    matches="mac", sets="cleared", leads_to="uplink")

FLOOD_SECURED = _int(
    70, "flood_secured", "Choose how a flood reaches the ports with port security",
    matches="network eth_dst eth_type ipv4_dst ipv6_src ipv6_dst ttl ip_proto udp_src udp_dst icmpv6_type",
    sets="flood_list arriving flooded target",
    leads_to="flood_always read_peer read_service flood_by_rules deliver")
FLOOD_ALWAYS = _int(
    71, "flood_always", "Copy ARP, neighbour discovery, MLD and DHCP replies to each of those ports",
    matches="network flood_list", sets="flood_list", leads_to="flood_always")
FLOOD_BY_RULES = _int(
    72, "flood_by_rules", "Ask the rules of each of those ports",
    matches="network flood_list", sets="flood_list guest outlet", leads_to="rules flood_by_rules")
INGRESS = _int(
    75, "ingress", "Pass what every guest needs, and track the rest",
    matches="network zone eth_type ipv4_src ipv4_dst ipv6_src ipv6_dst ttl ip_proto udp_src udp_dst "
            "icmpv6_type",
    sets="arriving flooded fragment_check", leads_to="acl_verdict", miss=Reason.NOT_IP)
ACL_VERDICT = _int(
    80, "acl_verdict", "In both directions: drop what conntrack finds invalid, and put the rest to the rules",
    matches="ct_state eth_type ip_proto fragment fragment_check source guest",
    sets="packet_in fragment_check",
    leads_to="check_zone acl_verdict read_peer read_service rules to_controller")
RULES = _int(
    81, "rules", "Security groups, as conjunctions of local ports, rules and the members of remotes",
    matches="conjunction guest eth_type ingress protocol service message_type headless address",
    leads_to="allowed", miss="denied")
ALLOWED = _int(
    82, "allowed", "Commit a new connection, then switch the packet or hand it to the guest",
    matches="arriving flooded eth_type fragment ct_state", sets="outlet fragment_check",
    leads_to="find_source committed")
DENIED = _int(
    83, "denied", "Drop the packet, and count it for its port",
    matches="guest forged ingress flooded", sets="outlet", miss=Reason.PORT_CLOSED)
COMMITTED = _int(
    84, "committed", "Hand the guest a datagram whose every fragment was allowed",
    matches="ct_state eth_type fragment fragment_check", sets="fragment_check",
    leads_to="check_zone committed", miss=Reason.INVALID_CONNECTION)

ROUTER_IN = _int(
    100, "router_in", "Take ARP and ND replies, note the address scope, and undo NAT",
    matches="target eth_type arp_op ip_proto icmpv6_type icmpv6_code ipv4_dst",
    sets="scope packet_in zone fragment_check",
    leads_to="route after_nat_in forward_port to_controller", miss=Reason.NOT_ROUTABLE)
FORWARD_PORT = _int(
    101, "forward_port", "Lead a new connection to its forwarding's guest, and keep old ones to theirs",
    matches="target eth_type ip_proto ct_state ct_mark ct_proto ct_tp_dst fragment fragment_check",
    sets="guest arriving flooded outlet service fragment_check",
    leads_to="check_zone forward_port read_peer read_service rules open_nat after_nat_in router_self",
    miss=Reason.FORWARDING_CHANGED)
AFTER_NAT_IN = _int(
    102, "after_nat_in", "Lead a floating IP's new connection to its guest, and drop what is invalid",
    matches="target ct_state eth_type ipv4_dst fragment fragment_check",
    sets="guest arriving flooded outlet translated fragment_check",
    leads_to="check_zone after_nat_in read_peer read_service rules open_nat route")
OPEN_NAT = _int(
    103, "open_nat", "Translate a new connection, and commit it if its guest's security groups will allow it",
    matches="target outlet eth_type ip_proto fragment ct_state ct_proto ct_tp_dst",
    sets="ipv4_dst tcp_dst udp_dst translated zone fragment_check", leads_to="route after_nat_in",
    miss=Reason.NOT_TRANSLATABLE)
ROUTE = _int(
    110, "route", "Choose the exit and the next hop, by the longest prefix",
    matches="router from_outside eth_type ipv4_dst ipv6_dst fragment ip_proto icmpv4_type",
    sets="exit to_outside address packet_in", leads_to="check_ttl router_self to_controller")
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
    113, "check_size", "Measure the packet against the exit's MTU",
    matches="exit", sets="too_big", leads_to="too_big", miss="choose_path")
TOO_BIG = _int(
    114, "too_big", "Stop a packet that is too large",
    matches="too_big", sets="packet_in", leads_to="to_controller", miss="choose_path")
CHOOSE_PATH = _int(
    115, "choose_path", "Choose the way out: from here, or by a floating IP, source NAT or the gateway node",
    matches="exit from_outside to_outside eth_type scope ipv4_src ipv4_dst", sets="exit to_translate",
    leads_to="check_scope next_hop to_gateway", miss="check_scope")
TO_GATEWAY = _int(
    116, "to_gateway", "Pass the frame, unrouted, to the gateway node",
    matches="from_uplink", leads_to="uplink", miss=Reason.NO_GATEWAY)
CHECK_SCOPE = _int(
    117, "check_scope", "Keep the packet in its address scope",
    matches="exit eth_type scope translated", leads_to="next_hop", miss=Reason.OTHER_SCOPE)
NEXT_HOP = _int(
    130, "next_hop", "Move to the exit's network, and look the next hop up there",
    matches="exit", sets="network mac", leads_to="learned_neighbour neighbour nat_out",
    miss=Reason.NO_GATEWAY)
NAT_OUT = _int(
    131, "nat_out", "Ask for an unknown next hop, or translate the source",
    matches="mac exit eth_type to_translate ipv4_src", sets="packet_in zone fragment_check",
    leads_to="after_nat_out to_controller",
    miss="router_out")
AFTER_NAT_OUT = _int(
    132, "after_nat_out", "Drop what NAT could not translate",
    matches="ct_state exit to_translate eth_type ipv4_src fragment fragment_check", sets="fragment_check",
    leads_to="check_zone after_nat_out router_out")
ROUTER_OUT = _int(
    140, "router_out", "Give the frame the exit's MAC",
    matches="exit", sets="eth_src borrowed_mac", leads_to="forward", miss=Reason.NO_GATEWAY)
FORWARD = _int(
    141, "forward", "Lower the TTL, address the frame to the next hop, and switch it",
    matches="network eth_type ip_proto ipv4_src udp_src udp_dst",
    sets="ttl eth_dst arrival_port from_uplink translated to_translate scope stages",
    leads_to="switch")
ND_REPLY = _int(
    150, "nd_reply", "Turn a solicitation for a router's address into its advertisement",
    matches="eth_type ip_proto icmpv6_type icmpv6_code nd_sll",
    sets="eth_src eth_dst ipv6_src ipv6_dst nd_tll nd_option nd_flags icmpv6_type packet_in",
    leads_to="nd_reply answer to_controller")
ANSWER = _int(
    151, "answer", "Send a reply back the way that its request came",
    matches="from_uplink", sets="from_uplink arrival_port", leads_to="uplink")

FDB = _int(
    200, "fdb", "Look-up: a MAC's port",
    matches="network mac", sets="target")
LEARNED_MACS = _int(
    201, "learned_macs", "Look-up, filled by the switch: where a MAC was last seen")
NEIGHBOUR = _int(
    202, "neighbour", "Look-up: a fixed address's MAC",
    matches="network address", sets="mac")
LEARNED_NEIGHBOUR = _int(
    203, "learned_neighbour", "Look-up, for routers: the MAC of an address that no port owns for good",
    matches="network address", sets="mac")
WATCH_NEIGHBOUR = _int(
    204, "watch_neighbour", "Tell the controller when another MAC claims such an address",
    matches="network address mac", sets="packet_in", leads_to="to_controller")
TO_CONTROLLER = _int(
    205, "to_controller", "Copy the packet to the controller, through its sender's meter",
    matches="source")
ALLOWED_SOURCE = _int(
    210, "allowed_source", "Look-up: the sources that a guest may claim. Any other sets `forged`",
    matches="guest mac family address", sets="forged mac")
READ_PEER = _int(
    211, "read_peer", "Look-up: the direction of the packet's connection, and the address at its far end",
    matches="eth_type arriving ct_state", sets="ingress address")
READ_SERVICE = _int(
    212, "read_service", "Look-up: the protocol of the packet's connection, and its port or ICMP type",
    matches="eth_type ip_proto fragment ct_state ct_proto", sets="protocol service message_type headless")
CHECK_ZONE = _int(
    213, "check_zone", "Look-up: whether a fragment was tracked in the zone that it has just left",
    matches="zone ct_zone", sets="fragment_check")

TUNNEL_CLASSIFY = _tun(
    0, "tunnel_classify", "Tell frames of br-int from those of a tunnel, and name the former's network",
    matches="in_port vlan", sets="network source tunnel_key marked", leads_to="find_endpoint check_peer",
    miss=Reason.UNKNOWN_VLAN)
CHECK_PEER = _tun(
    10, "check_peer", "Accept tunnel packets from nodes only",
    matches="tunnel_src", leads_to="tunnel_key", miss=Reason.UNKNOWN_PEER)
TUNNEL_KEY = _tun(
    11, "tunnel_key", "Turn a tunnel key into its network and local VLAN",
    matches="in_port vlan tunnel_key", sets="network vlan mac", leads_to="tunnel_fdb learn_endpoint",
    miss=Reason.UNKNOWN_TUNNEL_KEY)
LEARN_ENDPOINT = _tun(
    12, "learn_endpoint", "Learn the node behind a MAC that is no port's",
    matches="network target tunnel_src", leads_to="to_integration", miss="to_integration")
TO_INTEGRATION = _tun(
    13, "to_integration", "Pass the frame to br-int")
FIND_ENDPOINT = _tun(
    20, "find_endpoint", "Find the node that owns the destination MAC",
    matches="eth_dst source marked", sets="mac source marked",
    leads_to="find_endpoint learned_endpoints tunnel_fdb to_endpoint flood_endpoints")
TO_ENDPOINT = _tun(
    21, "to_endpoint", "Send the frame to that node",
    matches="target", sets="tunnel_dst", leads_to="flood_endpoints")
FLOOD_ENDPOINTS = _tun(
    22, "flood_endpoints", "Copy the frame to each other node with a port on the network",
    matches="network eth_dst flood_list", sets="tunnel_dst flood_list", leads_to="flood_endpoints",
    miss=Reason.NO_PEERS)
TUNNEL_FDB = _tun(
    200, "tunnel_fdb", "Look-up: a MAC's node",
    matches="network mac", sets="target")
LEARNED_ENDPOINTS = _tun(
    201, "learned_endpoints", "Look-up, filled by the switch: the node where a MAC was last seen")

PROVIDER = declare(
    Bridge.PROVIDER, 0, "provider", "Turn a local VLAN into the provider's, then switch as the bridge does",
    matches="in_port vlan", sets="vlan")
# fmt: on
