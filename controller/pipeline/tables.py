"""The tables at which features meet. Each feature declares the others, in its own `flows/tables.py`."""

from functools import partial

from controller.pipeline.drops import Reason
from controller.pipeline.table import Bridge, declare

_int = partial(declare, Bridge.INTEGRATION)
_tun = partial(declare, Bridge.TUNNEL)

# fmt: off
CLASSIFY = _int(
    0, "classify", "Name the network and the port that a frame came from",
    matches="in_port tunnel_src tunnel_dst vlan eth_src eth_dst eth_type ip_proto ipv4_dst ipv6_dst "
            "tcp_src tcp_dst",
    sets="network source from_uplink guest zone packet_in arrival_port",
    leads_to="to_controller port_security find_source snat_receive",
    miss=Reason.UNKNOWN_PORT)
PORT_SECURITY = _int(
    10, "port_security", "Look up each source that an instance's frame claims",
    matches="eth_type ipv4_src ipv4_dst ipv6_src ipv6_dst ip_proto udp_src udp_dst icmpv6_type icmpv6_code "
            "nd_sll nd_tll arp_spa",
    sets="mac family address", leads_to="allowed_source egress", miss=Reason.NOT_IP)
FIND_SOURCE = _int(
    30, "find_source", "Ask whether the sender's MAC is a port's",
    matches="network vlan eth_type ip_proto icmpv6_type icmpv6_code", sets="mac address",
    leads_to="watch_neighbour fdb learn_source")
LEARN_SOURCE = _int(
    31, "learn_source", "Learn where a MAC that is no port's lives",
    matches="network target", leads_to="metadata", miss="metadata")
METADATA = _int(
    32, "metadata", "Pass a metadata request only from its port's own fixed address",
    matches="network source from_uplink eth_type ipv4_src ipv4_dst", leads_to="metadata_server arp_responder",
    miss="arp_responder")
ARP_RESPONDER = _int(
    40, "arp_responder", "Look up the address that a local instance asks for",
    matches="network source from_uplink eth_dst eth_type arp_op arp_tpa ip_proto icmpv6_type icmpv6_code "
            "nd_target vlan",
    sets="mac address packet_in",
    leads_to="neighbour arp_reply nd_reply to_controller upstream_answers switch",
    miss="switch")
ARP_REPLY = _int(
    41, "arp_reply", "Turn the request into its reply if the address is known",
    matches="eth_type mac", sets="eth_src eth_dst arp_op arp_sha arp_tha arp_spa arp_tpa",
    leads_to="switch answer")
SWITCH = _int(
    50, "switch", "Find the port that owns the destination MAC",
    matches="eth_dst eth_src eth_type ipv4_src network from_uplink vlan",
    sets="mac target eth_dst from_uplink arrival_port stages",
    leads_to="learned_macs fdb deliver flood switch")
DELIVER = _int(
    51, "deliver", "Hand the frame to its port if that is here",
    matches="target from_uplink eth_type ip_proto tcp_src tcp_dst ipv4_src ipv6_src ipv4_dst ipv6_dst "
            "in_port source",
    sets="router from_outside guest outlet zone vlan", leads_to="router_in flood ingress", miss="uplink")
UPLINK = _int(
    60, "uplink", "Tag the frame with its local VLAN and pass it to br-tun or a provider bridge",
    matches="network from_uplink target borrowed_mac eth_src cleared",
    sets="vlan vlan_priority eth_src borrowed_mac mac",
    leads_to="uplink gateway_fence", miss=Reason.NO_UPLINK)

INGRESS = _int(
    75, "ingress", "Pass what every instance needs, and track the rest",
    matches="network zone eth_type ipv4_src ipv4_dst ipv6_src ipv6_dst ttl ip_proto udp_src udp_dst "
            "icmpv6_type guest",
    sets="arriving flooded fragment_check", leads_to="acl_verdict", miss=Reason.NOT_IP)
RULES = _int(
    81, "rules", "Security groups, as conjunctions of local ports, rules and the members of remotes",
    matches="conjunction guest eth_type ingress protocol service message_type headless address",
    leads_to="allowed", miss="denied")
ALLOWED = _int(
    82, "allowed", "Commit a new connection, then switch the packet or hand it to the instance",
    matches="arriving flooded eth_type fragment ct_state in_port source guest",
    sets="outlet fragment_check",
    leads_to="find_source committed")

ROUTER_IN = _int(
    100, "router_in", "Take ARP and ND replies, note the address scope, and undo NAT",
    matches="target vlan eth_type arp_op ip_proto icmpv6_type icmpv6_code ipv4_dst",
    sets="scope packet_in zone fragment_check eth_src eth_dst from_uplink arrival_port stages",
    leads_to="route after_nat_in forward_port to_controller switch", miss=Reason.NOT_ROUTABLE)
NEXT_HOP = _int(
    130, "next_hop", "Move to the exit's network, and look the next hop up there",
    matches="exit", sets="network mac", leads_to="learned_neighbour neighbour nat_out",
    miss=Reason.NO_GATEWAY)
NAT_OUT = _int(
    131, "nat_out", "Ask for an unknown next hop, or translate the source",
    matches="mac exit eth_type to_translate ipv4_src", sets="packet_in zone fragment_check",
    leads_to="after_nat_out to_controller",
    miss="router_out")
ROUTER_OUT = _int(
    140, "router_out", "Give the frame the exit's MAC",
    matches="exit", sets="eth_src borrowed_mac", leads_to="forward", miss=Reason.NO_GATEWAY)
FORWARD = _int(
    141, "forward", "Lower the TTL, address the frame to the next hop, and switch it",
    matches="network eth_type ip_proto ipv4_src udp_src udp_dst",
    sets="ttl eth_dst arrival_port from_uplink translated to_translate scope stages",
    leads_to="switch")
ANSWER = _int(
    151, "answer", "Send a reply back the way that its request came",
    matches="from_uplink source", sets="from_uplink arrival_port vlan", leads_to="uplink")

FDB = _int(
    200, "fdb", "Look-up: a MAC's port",
    matches="network mac", sets="target")
NEIGHBOUR = _int(
    202, "neighbour", "Look-up: a fixed address's MAC",
    matches="network address", sets="mac")
LEARNED_NEIGHBOUR = _int(
    203, "learned_neighbour", "Look-up, for routers: the MAC of an address that no port owns for good",
    matches="network address", sets="mac")
TO_CONTROLLER = _int(
    205, "to_controller", "Copy the packet to the controller, through its sender's meter",
    matches="source")
FLOW_LOG = _int(
    206, "flow_log", "Look-up: of the taps' copies, choose drops and the packets that start a connection",
    matches="tap_event flooded ct_state eth_type ip_proto tcp_flags fragment", leads_to="logged_ports")
CAPTURE = _int(
    207, "capture", "Look-up: send the controller a captured port's copies, through that port's meter",
    matches="tap_event guest source arriving eth_dst", sets="packet_in")
READ_PEER = _int(
    211, "read_peer", "Look-up: the direction of the packet's connection, and the address at its far end",
    matches="eth_type arriving ct_state", sets="ingress address")
READ_SERVICE = _int(
    212, "read_service", "Look-up: the protocol of the packet's connection, and its port or ICMP type",
    matches="eth_type ip_proto fragment ct_state ct_proto", sets="protocol service message_type headless")
CHECK_ZONE = _int(
    213, "check_zone", "Look-up: whether a fragment was tracked in the zone that it has just left",
    matches="zone ct_zone", sets="fragment_check")
DIGEST = _int(
    219, "digest", "No packet comes here. The cookie of its one flow sums up the bridge's other flows")

TO_ENDPOINT = _tun(
    21, "to_endpoint", "Send the frame to that node",
    matches="target", sets="tunnel_dst", leads_to="flood_endpoints")
TUNNEL_FDB = _tun(
    200, "tunnel_fdb", "Look-up: a MAC's node",
    matches="network mac", sets="target")
_tun(
    DIGEST.number, "tunnel_digest", DIGEST.purpose)
# fmt: on
