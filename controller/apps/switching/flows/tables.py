"""The tables that flood, and those of br-tun and the provider bridges."""

from functools import partial

from controller.pipeline.drops import Reason
from controller.pipeline.table import Bridge, declare

_int = partial(declare, Bridge.INTEGRATION)
_tun = partial(declare, Bridge.TUNNEL)

# fmt: off
FLOOD = _int(
    52, "flood", "Copy the frame to local ports, and to the uplink unless it came from there",
    matches="from_uplink", sets="target flood_list", leads_to="flood_ports uplink")
FLOOD_PORTS = _int(
    53, "flood_ports", "A network's local ports without port security, in lists of bounded length",
    matches="network flood_list from_uplink", sets="flood_list guest",
    leads_to="flood_ports flood_secured flood_shared")
FLOOD_SHARED = _int(
    54, "flood_shared", "Copy the frame to a port that shares its interface, unless that port sent it",
    matches="guest in_port source", sets="vlan")
FLOOD_SECURED = _int(
    70, "flood_secured", "Choose how a flood reaches the ports with port security",
    matches="network eth_dst eth_type ipv4_dst ipv6_src ipv6_dst ttl ip_proto udp_src udp_dst icmpv6_type",
    sets="flood_list arriving flooded target",
    leads_to="flood_always read_peer read_service flood_by_rules deliver")
FLOOD_ALWAYS = _int(
    71, "flood_always", "Copy ARP, neighbour discovery, MLD and DHCP replies to each of those ports",
    matches="network flood_list", sets="flood_list guest", leads_to="flood_always flood_shared")
FLOOD_BY_RULES = _int(
    72, "flood_by_rules", "Ask the rules of each of those ports",
    matches="network flood_list", sets="flood_list guest outlet vlan", leads_to="rules flood_by_rules")
LEARNED_MACS = _int(
    201, "learned_macs", "Look-up, filled by the switch: where a MAC was last seen")
TUNNEL_CLASSIFY = _tun(
    0, "tunnel_classify", "Tell frames of br-int from those of a tunnel, and name the former's network",
    matches="in_port vlan", sets="network source tunnel_key marked", leads_to="find_endpoint check_peer",
    miss=Reason.UNKNOWN_VLAN)
CHECK_PEER = _tun(
    10, "check_peer", "Accept tunnel packets from nodes only",
    matches="tunnel_src", leads_to="tunnel_key", miss=Reason.UNKNOWN_PEER)
TUNNEL_KEY = _tun(
    11, "tunnel_key", "Turn a tunnel key into its network and local VLAN",
    matches="in_port vlan tunnel_key eth_type", sets="network vlan mac",
    leads_to="tunnel_fdb learn_endpoint to_integration", miss=Reason.UNKNOWN_TUNNEL_KEY)
LEARN_ENDPOINT = _tun(
    12, "learn_endpoint", "Learn the node behind a MAC that is no port's",
    matches="network target tunnel_src", leads_to="to_integration", miss="to_integration")
TO_INTEGRATION = _tun(
    13, "to_integration", "Pass the frame to br-int")
FIND_ENDPOINT = _tun(
    20, "find_endpoint", "Find the node that owns the destination MAC",
    matches="eth_dst source marked", sets="mac source marked",
    leads_to="find_endpoint learned_endpoints tunnel_fdb to_endpoint flood_endpoints")
FLOOD_ENDPOINTS = _tun(
    22, "flood_endpoints", "Copy the frame to each other node with a port on the network",
    matches="network eth_dst flood_list", sets="tunnel_dst flood_list", leads_to="flood_endpoints",
    miss=Reason.NO_PEERS)
LEARNED_ENDPOINTS = _tun(
    201, "learned_endpoints", "Look-up, filled by the switch: the node where a MAC was last seen")
PROVIDER = declare(
    Bridge.PROVIDER, 0, "provider", "Turn a local VLAN into the provider's, then switch as the bridge does",
    matches="in_port vlan", sets="vlan")
# fmt: on
